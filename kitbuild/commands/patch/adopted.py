"""Finds the patches whose headers name a commit that the new upstream has gained."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from posixpath import basename
from typing import NamedTuple

from kitbuild.commands.patch import dep3
from kitbuild.commands.patch.descriptions import header_texts
from kitbuild.commands.patch.edit import Base
from kitbuild.commands.patch.git_history import GitHistory
from kitbuild.core.errors import PatchError, SourceError
from kitbuild.core.report import abbreviated
from kitbuild.engine.job import Job
from kitbuild.patching import Patch
from kitbuild.patching.application import preview
from kitbuild.patching.sections import files_of, not_excluded, sections
from kitbuild.sources.git import GitOrigin
from kitbuild.trees.index import join


class _Section(NamedTuple):
    """What an upstream commit did to one file."""

    commit: str
    path: str
    creates: bool
    text: bytes


def adopted_commits(patches: Sequence[Patch], old: Job, new: Base) -> dict[str, str]:
    """By patch, the commit. If a patch has several, upstream must have them all."""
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
        if all(headers) and _is_replaced(patch, list(chain(*headers)), history, new):
            found[patch.name] = headers[-1][-1]
    return found


def _is_replaced(patch: Patch, commits: list[str], history: GitHistory, new: Base) -> bool:
    """Whatever the messages say, upstream lacks a change that can be made again."""
    # Files are compared by base name, because upstream may have moved them.
    own = {basename(name) for change in not_excluded(patch) for name in files_of(change, patch.strip)}
    theirs = [
        _Section(commit, files_of(change, 1)[0], change.creates, text)
        for commit in commits
        if (diff := history.diff(f"{commit}^", commit))
        for change, text in sections(diff)
    ]
    shared = [each for each in theirs if basename(each.path) in own]
    about = f"{patch.name} names the commit {commits[-1][:12]}"
    for each in [each for each in shared if not each.creates] or shared:
        if _is_undone(each, history, new):
            new.job.reporter.warn(
                f"{about}, but is not dropped: upstream has undone its change to {each.path}"
            )
            return False
    if more := sorted(own - {basename(each.path) for each in theirs}):
        new.job.reporter.warn(f"{about} and is dropped, but that commit does not change {abbreviated(more)}")
    return True


def _is_undone(section: _Section, history: GitHistory, new: Base) -> bool:
    """Whether the section, or one of its hunks, applies to the file where it is now."""
    source, path = new.directory.partition("/")[0], section.path
    if join(source, path) not in new.tree.nodes:
        path = dict(history.renames(section.commit, history.end)).get(path, path)
    header = os.fsencode(f"--- a/{path}\t\n+++ b/{path}\t\n")
    hunks = [] if section.creates else re.split(rb"(?m)^(?=@@ )", section.text)[1:]
    whole = section.text if path == section.path else header + b"".join(hunks)
    # With more fuzz, one hunk could fit anywhere.
    for attempt in (Patch(path, whole, fuzz=2), *(Patch(path, header + each, fuzz=1) for each in hunks)):
        with suppress(PatchError):
            preview(new.tree, source, attempt)
            return True
    return False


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
