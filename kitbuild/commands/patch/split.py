"""`kitbuild patch split`: cuts a patch by paths. The sections keep their bytes."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from kitbuild import patching
from kitbuild.commands.patch.descriptions import HeaderText, describe, header_texts
from kitbuild.commands.patch.headers import edited_header
from kitbuild.commands.patch.project_series import require_name, write_series
from kitbuild.commands.patch.selection import SelectedSeries, located, named
from kitbuild.commands.patch.series_file import listing_of, with_names
from kitbuild.commands.patch.transaction import exclusive
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import FlagError, PatchError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report, abbreviated
from kitbuild.engine.prepare import Operation, Preparer
from kitbuild.engine.request import Request
from kitbuild.patching import Patch
from kitbuild.patching.application import preview
from kitbuild.patching.diff import Change
from kitbuild.patching.sections import changes_only_mode, files_of, is_selected, sections
from kitbuild.recipe.model import AnyPreparation, Copy, PatchFile, Series
from kitbuild.recipe.variables import for_display
from kitbuild.trees.index import inside, join
from kitbuild.trees.patterns import unmatched
from kitbuild.trees.tree import Tree

MODES = ("keep", "apart", "drop")
_MODES_PART = "modes"
_REST, _DROPPED = "", "/dropped"  # no part can have these names

Section = tuple[Change, bytes]


class Cuts(NamedTuple):
    """Where the sections go. `drop` counts first, then `modes`, then the parts in their order."""

    parts: Mapping[str, Sequence[str]]  # the patterns of each
    drop: Sequence[str] = ()
    modes: str = "keep"  # for the sections that change only a mode

    def part_of(self, change: Change, strip: int) -> str:
        if is_selected(change, strip, self.drop):
            return _DROPPED
        if self.modes != "keep" and changes_only_mode(change):
            return _MODES_PART
        return next((name for name in self.parts if is_selected(change, strip, self.parts[name])), _REST)


class _Part(NamedTuple):
    patch: Patch
    files: list[str]


def split(
    request: Request,
    reporter: Reporter,
    wanted: str,
    cuts: Cuts,
    series: str | None = None,
    within: str | None = None,
) -> Report:
    _require_valid(cuts)
    upstream = Upstream.of(request, reporter)
    step, name, selected = _select(upstream, wanted, series, within)
    with exclusive(selected.series_dir):
        with reporter.task(f"split {name}") as task:
            for other in _other_uses(upstream, step):
                if isinstance(other, Series):  # it gets the parts too
                    _cut(upstream, other, name, cuts)
            parts, dropped = _cut(upstream, step, name, cuts)
            task.outcome = f"the parts give the same tree{', but for what is dropped' * bool(dropped)}"
        written = write_series(selected, upstream.job.project, reporter, _new_files(selected, name, parts))
    return {
        **written,
        "patch": name,
        "patches": [{"name": each.patch.name, "files": each.files} for each in parts],
        "dropped": dropped,
    }


def _cut(
    upstream: Upstream, step: Series | PatchFile, name: str, cuts: Cuts
) -> tuple[list[_Part], list[str]]:
    """The parts and the dropped files. Raises unless they fit where `step` applies."""
    with upstream.job.cache.in_use(), upstream.job.cache.scratch() as scratch:
        preparer, tree = upstream.open(upstream.recipe.prepare, [step.directory], scratch)
        operations = preparer.operations
        at = next(at for at, each in enumerate(operations) if each.entry is step and _name(each) == name)
        for earlier in operations[:at]:
            preparer.apply(tree, earlier)
        patch, directory = preparer.patch_of(tree, operations[at]), preparer.patch_dir(tree, step)
        try:
            expected = preview(tree, directory, patch._replace(exclude=[*patch.exclude, *cuts.drop]))[1]
        except PatchError as error:
            error.hint += " Or --drop takes a section that a later one needs." * bool(cuts.drop)
            raise
        found = sections(patch.content)
        groups, headers = _grouped(patch, found, cuts), _headers(patch, found)
        dropped = groups.pop(_DROPPED, [])
        parts = {each: _part(patch, each, groups[each], headers, isinstance(step, Series)) for each in groups}
        _prove(tree, directory, list(parts.values()), {**tree.index(), **expected})
        if cuts.modes == "drop" and _MODES_PART in parts:
            del parts[_MODES_PART]
            dropped += groups[_MODES_PART]
        _require_unneeded(preparer, tree, operations[at + 1 :], _files(dropped, patch, directory))
    return [_Part(part, _files(groups[each], patch)) for each, part in parts.items()], _files(dropped, patch)


def _other_uses(upstream: Upstream, step: Series | PatchFile) -> list[AnyPreparation]:
    """The other entries that apply the same series or file."""
    others = (each for each in upstream.recipe.prepare if each is not step)
    return [each for each in others if getattr(each, step.kind, None) == getattr(step, step.kind)]


def _require_valid(cuts: Cuts) -> None:
    if cuts.modes not in MODES:
        raise FlagError("--modes", f"'{cuts.modes}' is not keep, apart or drop", "Choose one of them.")
    if not cuts.parts and not cuts.drop and cuts.modes == "keep":
        raise UsageError("there is nothing to split by", "Give --part NAME=PATTERN, --drop or --modes.")
    if cuts.modes != "keep" and _MODES_PART in cuts.parts:
        raise FlagError("--part", f"--modes needs the name '{_MODES_PART}'", "Choose another.")
    for name in cuts.parts:
        require_name(name)


def _select(
    upstream: Upstream, wanted: str, series: str | None, within: str | None
) -> tuple[Series | PatchFile, str, SelectedSeries]:
    """The patch's entry and name, and the series that gets the parts. A `patch` entry gets a new one."""
    job, steps, found = upstream.job, upstream.recipe.prepare, []
    for at, step in enumerate(steps):
        if isinstance(step, Copy) or (within is not None and inside(within) != inside(step.directory)):
            continue
        if isinstance(step, PatchFile):
            found.append((for_display(step.patch), at))
        elif series in (None, step.series):
            found += [(each.name, at) for each in located(job, step, [], step.base, "").patches()]
    if not found and within is not None:
        raise FlagError(
            "--in", f"no patch applies in {within}", "`kitbuild patch list` shows where each does."
        )
    name = named(wanted, list(dict(found)))
    at, *more = (at for each, at in found if each == name)
    if more:
        places = " and ".join(getattr(steps[each], "directory", "") or "." for each in (at, *more))
        raise UsageError(f"'{wanted}' names patches in {places}", "Choose one with --in or --series.")
    step = steps[at]
    assert not isinstance(step, Copy)
    if isinstance(step, Series):
        return step, name, located(job, step, steps[:at], step.base, "")
    series = series or re.sub(r"^\d+[-_]", "", posixpath.splitext(posixpath.basename(name))[0])
    reminder = _replacement(job.plan.written_prepare[at].plain(), series, not _other_uses(upstream, step))
    new = Series(series=series, directory=step.directory, **step.patch_options())
    selected = located(job, new, steps[:at], job.plan.loaded.file.parent, reminder)
    if selected.origin:
        raise UsageError(f"the series {series} exists already", "Name a new one with --series.")
    return step, name, selected


class _TextDumper(yaml.SafeDumper):
    """Every value in a recipe is read as text, so `true` needs no quotes."""


_TextDumper.yaml_implicit_resolvers = {}


def _replacement(written: dict[str, Any], series: str, is_only_use: bool) -> str:
    """An extending recipe would replace every use of the patch."""
    entry = {"name": written.pop("patch"), "series": series, **written}
    text = yaml.dump(
        entry, Dumper=_TextDumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=999
    )
    where = f"in place of the patch{', or in an extending recipe' * is_only_use}"
    return f"Put this in `prepare` {where}:\n  - {text.strip()}"


def _name(operation: Operation) -> str:
    entry = operation.entry
    return for_display(entry.patch) if isinstance(entry, PatchFile) else operation.input.name


def _grouped(patch: Patch, found: list[Section], cuts: Cuts) -> dict[str, list[Section]]:
    """In the order of the new series. The modes come last, so that the rest can do without them."""
    groups: dict[str, list[Section]] = {name: [] for name in (*cuts.parts, _REST, _MODES_PART, _DROPPED)}
    for change, text in found:
        groups[cuts.part_of(change, patch.strip)].append((change, text))
    for name, patterns in (*cuts.parts.items(), (_DROPPED, cuts.drop)):
        if useless := unmatched(patterns, _files(groups[name], patch)):
            raise UsageError(
                f"'{useless[0]}' matches no file of {patch.name} that an earlier flag has not taken",
                "`kitbuild patch list RECIPE --files` shows the files.",
            )
    return {name: own for name, own in groups.items() if own}


def _headers(patch: Patch, found: list[Section]) -> dict[int, str]:
    return dict(zip(dict.fromkeys(change.commit for change, _ in found), header_texts(patch.content)))


def _part(patch: Patch, part: str, own: list[Section], headers: dict[int, str], is_listed: bool) -> Patch:
    """A part has the patch's directory and number, and the header of each commit that it has sections of."""
    unwritten, content = dict(headers), b""
    for change, text in own:
        if (header := unwritten.pop(change.commit, None)) is not None:
            header = HeaderText.parse(header).without_diffstat().text
            header = _with_part_in_subject(patch, header, part) if part and not content else header
            content += header.encode(errors="surrogateescape")
        content += text
    directory, file = posixpath.split(patch.name)
    if part:
        number = re.match(r"\d+[-_]" if not part[0].isdigit() else "$", file)
        file = f"{number[0] if number else ''}{part}{'' if part.endswith(('.patch', '.diff')) else '.patch'}"
    return patch._replace(name=join(directory * is_listed, file), content=content)


def _with_part_in_subject(patch: Patch, header: str, part: str) -> str:
    old = HeaderText.parse(header).read()
    subject = f"{old.subject or describe(patch).subject} ({part})"
    new = old._replace(message="\n\n".join([subject, *old.message.split("\n\n")[1:]]))
    return edited_header(header, old, new) or f"{header}Subject: {subject}\n\n"


def _prove(tree: Tree, directory: str, parts: list[Patch], expected: Mapping[str, object]) -> None:
    """Applies the parts. In `expected`, a deleted file is None."""
    hint = "Nothing was written. Put the files that it renames or copies in one part with those it makes."
    for part in parts:
        try:
            patching.apply(tree, directory, part)
        except PatchError as error:
            error.hint = hint
            raise
    made = tree.index()
    if wrong := sorted(path for path in {*made, *expected} if made.get(path) != expected.get(path)):
        raise PatchError(f"the parts would not give the same {abbreviated(wrong)} as the patch", hint)


def _require_unneeded(preparer: Preparer, tree: Tree, later: list[Operation], dropped: list[str]) -> None:
    for operation in later if dropped else ():
        try:
            preparer.apply(tree, operation)
        except PatchError as error:
            file = join(getattr(operation.entry, "directory", ""), error.details.get("file") or "")
            if file in dropped:
                error.hint = f"Nothing was written: it needs the change to {file}, which would be dropped."
                raise
            preparer.job.reporter.warn(f"the later patches were not all tried: {error.message}")
            return


def _new_files(selected: SelectedSeries, old: str, parts: list[_Part]) -> dict[str, bytes | None]:
    names = [each.patch.name for each in parts]
    if not names:
        raise UsageError(
            f"nothing would be left of {old}", "Remove it from the series or the recipe instead."
        )
    every = [*names, *(each.name for each in selected.patches() if each.name != old)]
    if taken := next((name for name in names if every.count(name) > 1), None):
        raise FlagError("--part", f"two patches would be named {taken}", "Choose another name.")
    files = {each.patch.name: each.patch.content for each in parts}
    if not selected.origin:
        return {**files, "series": listing_of(names)}
    return {old: None, **files, "series": with_names((selected.origin / "series").read_bytes(), {old: names})}


def _files(found: list[Section], patch: Patch, directory: str = "") -> list[str]:
    return sorted({join(directory, name) for change, _ in found for name in files_of(change, patch.strip)})
