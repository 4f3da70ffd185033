"""Applies one patch completely or not at all, and rejects one that is already applied."""

from __future__ import annotations

from typing import Any

from kitbuild.core.errors import PatchError, spelling_hint
from kitbuild.patching import diagnosis
from kitbuild.patching.attempt import attempted
from kitbuild.patching.diff import SUBMODULE, Change, parse
from kitbuild.patching.edits import Edit, locate
from kitbuild.patching.hunks import MalformedPatch, split_lines
from kitbuild.patching.matching import find_matches
from kitbuild.patching.patch import Patch, PatchResult
from kitbuild.patching.repeats import reject_repeats
from kitbuild.patching.sections import files_of, is_selected
from kitbuild.trees.index import IndexEntry, join
from kitbuild.trees.tree import Tree


def apply_atomically(tree: Tree, directory: str, patch: Patch) -> PatchResult:
    return _apply(tree, directory, patch, keep=True)[0]


def preview(tree: Tree, directory: str, patch: Patch) -> tuple[PatchResult, dict[str, IndexEntry | None]]:
    """A dry run. Also returns the index entries that would change; None for a deleted file."""
    return _apply(tree, directory, patch, keep=False)


def paths_of(tree: Tree, directory: str, patch: Patch) -> set[str]:
    """The paths in the tree that a patch refers to, whether it applies or not."""
    try:
        changes = parse(patch.content)
    except MalformedPatch:
        return set()
    return {path for change in changes for path in locate(tree, directory, change, patch.strip).candidates}


def _apply(
    tree: Tree, directory: str, patch: Patch, keep: bool
) -> tuple[PatchResult, dict[str, IndexEntry | None]]:
    directory = _real_dir(tree, directory, patch)
    changes, submodules, excluded = _read(patch)
    _reject_ambiguous_strip(tree, directory, patch, changes)
    with attempted(tree, directory, patch, changes) as attempt:
        for edit in attempt.edits:
            reject_repeats(edit)
        attempt.kept = keep and not attempt.failed
        differences = attempt.differences()
    if attempt.failed:
        raise diagnosis.explain(tree, directory, patch, changes, attempt.edits)
    hunks = tuple(hunk for edit in attempt.edits for hunk in _inexact_hunks(edit))
    paths = {edit.target for edit in attempt.edits} | {edit.source for edit in attempt.edits if edit.removes}
    applied = PatchResult(
        sorted(paths - {""}),
        offset=any(hunk["offset"] for hunk in hunks),
        fuzz=max((hunk["fuzz"] for hunk in hunks), default=0),
        notes=[
            *map(_note, hunks),
            *(f"{name}: a submodule's commit is left as it is" for name in submodules),
        ],
        hunks=hunks,
        excluded=excluded,
    )
    return applied, differences


def _real_dir(tree: Tree, directory: str, patch: Patch) -> str:
    real = tree.resolve(directory)
    if real is None or not tree.is_dir(real):
        parent = directory.rpartition("/")[0]
        siblings = {join(parent, path.split("/")[0]) for path in tree.below(parent) if "/" in path}
        raise PatchError(
            f"{patch.name} applies in '{directory}', which is not a directory of the prepared tree",
            spelling_hint(directory, siblings),
            patch=patch.name,
            file=None,
            hunk=None,
            cause="folder",
        )
    return real


def _read(patch: Patch) -> tuple[list[Change], list[str], list[str]]:
    """The changes to make, the submodules, whose commits `git apply` also skips, and the excluded files."""
    files, submodules, excluded = [], [], []
    try:
        for change in parse(patch.content):
            if is_selected(change, patch.strip, patch.exclude):
                excluded += files_of(change, patch.strip)
            elif problem := change.problem:
                name = files_of(change, patch.strip)[-1]
                problem.hint += f" Or leave out this file with `exclude: [{name}]`."
                raise problem
            elif SUBMODULE in (change.old_mode, change.new_mode):
                submodules.append(change.new)
            else:
                files.append(change)
        if not files and not excluded:
            raise MalformedPatch(
                "it only changes a submodule's commit", "Add that commit as a separate source."
            )
    except MalformedPatch as error:
        raise PatchError(
            f"{patch.name}{f':{error.line}' if error.line else ''}: {error.problem}",
            error.hint,
            patch=patch.name,
            file=None,
            hunk=None,
            cause="malformed",
            line=error.line or None,
        ) from None
    return files, submodules, sorted(set(excluded))


def _reject_ambiguous_strip(tree: Tree, directory: str, patch: Patch, changes: list[Change]) -> None:
    """A -p0 patch for `s/f` may fit `f` too, and the default of -p1 would then edit the wrong file."""
    named = [change for change in changes if not change.move]  # a rename's names never have a prefix
    if patch.strip != 1 or not named:
        return
    for change in named:
        tops = {name.split("/")[0] for name in (change.old, change.new) if name}
        if len(tops) != 1 or tops & {"", ".", "a", "b"} or not tree.is_dir(join(directory, *tops)):
            return
    if all(diagnosis.applies(tree, directory, patch._replace(strip=level), changes) for level in (0, 1)):
        name = named[0].new or named[0].old
        raise PatchError(
            f"{patch.name} seems to need strip level 0: it names {name}, "
            f"but level 1 would change {name.partition('/')[2]}",
            f"{diagnosis.strip_hint(0)} If level 1 is meant, start the patch's names with a/ and b/.",
            patch=patch.name,
            file=name,
            hunk=None,
            cause="strip",
            strip=0,
        )


def _inexact_hunks(edit: Edit) -> list[dict[str, Any]]:
    lines = split_lines(edit.before) if edit.placements else []
    return [
        {
            "file": edit.name,
            "hunk": each.number,
            "line": edit.hunks[each.number - 1].old_at + each.offset + 1,
            "offset": each.offset,
            "fuzz": each.fuzz,
            "matches": len(find_matches(lines, edit.hunks[each.number - 1].old)),
        }
        for each in edit.placements
        if each.offset or each.fuzz
    ]


def _note(hunk: dict[str, Any]) -> str:
    remarks = [f"offset {hunk['offset']:+d}"] * bool(hunk["offset"]) + [f"fuzz {hunk['fuzz']}"] * bool(
        hunk["fuzz"]
    )
    if hunk["matches"] > 1:
        remarks.append(f"the nearest of {hunk['matches']} places that match")
    return f"{hunk['file']}: hunk {hunk['hunk']} applied at line {hunk['line']} ({', '.join(remarks)})"
