"""Finds the patches whose headers name a commit that the new upstream has gained."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from posixpath import basename

from kitbuild import patching
from kitbuild.commands.patch import dep3
from kitbuild.commands.patch.descriptions import header_texts
from kitbuild.commands.patch.edit import Base
from kitbuild.commands.patch.git_history import GitHistory
from kitbuild.commands.patch.upstream_change import UpstreamChange, fits, lines_of, without_spaces
from kitbuild.core.errors import PatchError, SourceError
from kitbuild.core.report import abbreviated
from kitbuild.engine.job import Job
from kitbuild.patching import Patch
from kitbuild.patching.diff import Change
from kitbuild.patching.sections import files_of, not_excluded, sections
from kitbuild.sources.git import GitOrigin
from kitbuild.trees.index import join


def adopted_commits(patches: Sequence[Patch], old: Job, new: Base) -> dict[str, str]:
    """By patch, the commit. If a patch has several, upstream must have them all. Changes the new tree."""
    named = {patch.name: [dep3.commit_ids(text) for text in header_texts(patch.content)] for patch in patches}
    source = new.directory.partition("/")[0]
    if not any(map(all, named.values())) or not (history := _history(source, old, new.job)):
        return {}
    gained, found = _gained(history), {}

    def whole(ids: list[str]) -> list[str]:
        matching = [next((each for each in gained if each.startswith(id)), "") for id in ids]
        return matching if all(matching) else []

    for patch in patches:
        headers = [next(filter(None, map(whole, fields)), []) for fields in named[patch.name]]
        if all(headers):
            found[patch.name] = _Adoption(patch, list(chain(*headers)), history, new)
    # A commit's context may come from an earlier one that was undone too. So the kept patches are applied.
    adopted = {}
    for patch in patches:
        if (adoption := found.pop(patch.name, None)) and adoption.stands():
            adopted[patch.name] = adoption.commit
        elif found:
            _apply_what_fits(patch, {name for each in found.values() for name in each.files}, new)
    return adopted


class _Adoption:
    """The upstream commits that a patch names. Files go by base name, because upstream may move them."""

    def __init__(self, patch: Patch, commits: list[str], history: GitHistory, new: Base) -> None:
        self.commit, self._name, self._reporter = commits[-1], patch.name, new.job.reporter
        own = not_excluded(patch)
        self.files = {basename(name) for change in own for name in files_of(change, patch.strip)}
        self._changes = [each for commit in commits for each in self._read(commit, history, new)]
        extra = _edits(own, patch.strip) - _edits((each.change for each in self._changes), 1)
        self._files_with_more = sorted({*(edit[0] for edit in extra), *_still_fitting(own, patch.strip, new)})
        self._undone_upstream = self._undone()

    def stands(self) -> bool:
        about, warn = f"{self._name} names the commit {self.commit[:12]}", self._reporter.warn
        if path := self._undone_upstream or self._undone():
            who = "upstream" if self._undone_upstream else "upstream or an earlier patch"
            warn(f"{about}, but is not dropped: {who} has undone or moved its change to {path}")
            return False
        if names := abbreviated(self._files_with_more):
            warn(f"{about} and is dropped, but that commit lacks some of its changes to {names}")
        if names := abbreviated([each.path for each in self._changes if each.is_gone()]):
            warn(f"{about} and is dropped, but upstream has rewritten or removed that in {names}")
        return True

    def _read(self, commit: str, history: GitHistory, new: Base) -> Iterator[UpstreamChange]:
        source, diff, moved = new.directory.partition("/")[0], history.diff(f"{commit}^", commit), None
        for change, text in sections(diff) if diff else ():
            if basename(path := files_of(change, 1)[0]) in self.files:
                before = history.file(f"{commit}^", path) if change.hunks and not change.creates else b""
                after = (
                    history.file(commit, files_of(change, 1)[-1]) if before and not change.deletes else b""
                )
                if join(source, path) not in new.tree.nodes and not change.deletes:
                    moved = dict(history.renames(commit, history.end)) if moved is None else moved
                    path = moved.get(path, path)
                yield UpstreamChange(change, text, before, after, new.tree, source, path)

    def _undone(self) -> str:
        # A new file is missing too if upstream merged it into another, so the other changes decide.
        deciding = [each for each in self._changes if not each.change.creates] or self._changes
        return next((each.path for each in deciding if each.is_undone()), "")


def _edits(changes: Iterable[Change], strip: int) -> Counter[tuple[str, bytes]]:
    """By file, each added or removed line, and the start of a binary result's id."""
    edits: Counter[tuple[str, bytes]] = Counter()
    for change in changes:
        name = basename(files_of(change, strip)[-1])
        rows = [(sign, without_spaces(text)) for hunk in change.hunks for sign, text in hunk.rows]
        edits.update((name, sign + text) for sign, text in rows if sign != b" " and text)
        edits[name, change.new_id[:7].encode() if change.binary else b""] = 1
    return edits


def _still_fitting(changes: Iterable[Change], strip: int, new: Base) -> Iterator[str]:
    """The files in which a hunk is still to be made: the commit may have its lines in another place."""
    for change in changes:
        lines = lines_of(new.tree, join(new.directory, name := files_of(change, strip)[0]))
        # A block at an end of the file always fits.
        if any(all(hunk.context) and fits(hunk, lines) for hunk in change.hunks):
            yield basename(name)


def _apply_what_fits(patch: Patch, files: set[str], new: Base) -> None:
    """Hunk by hunk, because a rebase also keeps the hunks that upstream lacks and skips the others."""
    for change, text in sections(patch.content):
        if files & set(map(basename, files_of(change, patch.strip))):
            header, *hunks = re.split(rb"(?m)^(?=@@ )", text)
            for hunk in hunks or [b""]:
                with suppress(PatchError):
                    patching.apply(new.tree, new.directory, patch._replace(content=header + hunk, fuzz=2))


def _history(source: str, old: Job, new: Job) -> GitHistory | None:
    """Without the old upstream's commits: a patch was needed in spite of those."""
    if not all(isinstance(job.sources.origins.get(source), GitOrigin) for job in (old, new)):
        return None
    ends = [job.sources.subset([source]).records()[0].commit for job in (old, new)]
    try:
        return GitHistory.fetched(new, new.sources.origins[source].location, *ends)
    except SourceError as error:
        new.reporter.warn(f"cannot tell which patches upstream has adopted: {error.message}")
        return None


def _gained(history: GitHistory) -> list[str]:
    """The revert of a merge undoes all that it brought."""
    messages, reverted = history.messages(history.start, history.end), set[str]()
    for commit, message in messages.items():  # the newest first, so a revert that was reverted does not count
        ids = tuple(re.findall(r"This reverts (?:commit )?([0-9a-f]{7,40})", message))
        if ids and commit not in reverted:
            for each in (each for each in messages if each.startswith(ids)):
                reverted.update(history.messages(f"{each}^", each))
    return [commit for commit in messages if commit not in reverted]
