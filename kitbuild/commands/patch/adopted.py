"""Finds the patches whose headers name a commit that the new upstream has gained."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from posixpath import basename
from typing import NamedTuple

from kitbuild import patching
from kitbuild.commands.patch import dep3
from kitbuild.commands.patch.descriptions import header_texts
from kitbuild.commands.patch.edit import Base
from kitbuild.commands.patch.git_history import GitHistory
from kitbuild.core.errors import PatchError, SourceError
from kitbuild.core.report import abbreviated
from kitbuild.engine.job import Job
from kitbuild.patching import Patch
from kitbuild.patching.application import preview
from kitbuild.patching.diff import Change
from kitbuild.patching.hunks import split_lines
from kitbuild.patching.matching import find_matches
from kitbuild.patching.sections import files_of, not_excluded, sections
from kitbuild.sources.git import GitOrigin
from kitbuild.trees.index import join


class _Section(NamedTuple):
    """What an upstream commit did to one file."""

    path: str  # in the new upstream
    change: Change
    text: bytes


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
            with suppress(PatchError):
                patching.apply(new.tree, new.directory, patch._replace(fuzz=2))
    return adopted


class _Adoption:
    """The upstream commits that a patch names. A change that fits again counts as undone."""

    def __init__(self, patch: Patch, commits: list[str], history: GitHistory, new: Base) -> None:
        self.commit, self._name = commits[-1], patch.name
        self._tree, self._source, self._reporter = new.tree, new.directory.partition("/")[0], new.job.reporter
        # Files are compared by base name, because upstream may have moved them.
        own = {basename(name) for change in not_excluded(patch) for name in files_of(change, patch.strip)}
        self._unchanged, shared = set(own), []
        for commit in commits:
            diff, moved = history.diff(f"{commit}^", commit), None
            for change, text in sections(diff) if diff else ():
                if basename(path := files_of(change, 1)[0]) in own:
                    self._unchanged.discard(basename(path))
                    if join(self._source, path) not in new.tree.nodes and not change.deletes:
                        moved = dict(history.renames(commit, history.end)) if moved is None else moved
                        path = moved.get(path, path)
                    shared.append(_Section(path, change, text))
        self._sections = [each for each in shared if not each.change.creates] or shared
        self._undone_upstream = self._undone()

    def stands(self) -> bool:
        about = f"{self._name} names the commit {self.commit[:12]}"
        if path := self._undone_upstream or self._undone():
            self._reporter.warn(f"{about}, but is not dropped: upstream has undone its change to {path}")
            return False
        if names := abbreviated(sorted(self._unchanged)):
            self._reporter.warn(f"{about} and is dropped, but that commit does not change {names}")
        if names := abbreviated([each.path for each in self._sections if self._is_gone(each)]):
            self._reporter.warn(
                f"{about} and is dropped, but upstream has rewritten or removed that in {names}"
            )
        return True

    def _undone(self) -> str:
        return next((each.path for each in self._sections if self._applies(each) or self._fits(each)), "")

    def _applies(self, section: _Section) -> bool:
        path, change, text = section
        if change.hunks and path != files_of(change, 1)[0]:
            text = os.fsencode(f"--- a/{path}\t\n+++ b/{path}\t") + text[text.index(b"\n@@ ") :]
        try:
            preview(self._tree, self._source, Patch(path, text, fuzz=2))
        except PatchError:
            return False
        return True

    def _fits(self, section: _Section) -> bool:
        """Whether the file has some hunk's old lines and not its new ones, whatever their spaces."""
        lines = _without_spaces(self._lines(section))
        return any(
            find_matches(lines, _without_spaces(hunk.old))
            and not find_matches(lines, _without_spaces(hunk.new))
            for hunk in section.change.hunks
        )

    def _is_gone(self, section: _Section) -> bool:
        """Whether the file lacks most of what the change brought. It was either improved or given up."""
        hunks = section.change.hunks
        brought = {each for hunk in hunks for each in _traces(hunk.new)}
        brought -= {each for hunk in hunks for each in _traces(hunk.old)}
        return len(brought - _traces(self._lines(section))) * 2 > len(brought)

    def _lines(self, section: _Section) -> list[bytes]:
        file = join(self._source, section.path)
        return split_lines(self._tree.read(file)) if file in self._tree.nodes else []


def _without_spaces(lines: list[bytes]) -> list[bytes]:
    return [b"".join(line.split()) for line in lines]


def _traces(lines: list[bytes]) -> set[tuple[bytes, ...]]:
    """Each line, and each pair of neighbours: moving or deleting lines makes only new pairs."""
    kept = list(filter(None, _without_spaces(lines)))
    return {*zip(kept), *zip(kept, kept[1:])}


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
