"""Finds the patches whose headers name a commit that the new upstream has gained."""

from __future__ import annotations

import re
from collections.abc import Sequence

from kitbuild.commands.patch import dep3
from kitbuild.commands.patch.descriptions import header_texts
from kitbuild.commands.patch.edit import Base
from kitbuild.commands.patch.git_history import GitHistory
from kitbuild.core.errors import PatchError, SourceError
from kitbuild.engine.job import Job
from kitbuild.patching import Patch
from kitbuild.patching.application import preview
from kitbuild.sources.git import GitOrigin


def adopted_commits(patches: Sequence[Patch], old: Job, new: Base) -> dict[str, str]:
    """By patch, the commit. If a patch has several, upstream must have them all."""
    named = {patch.name: [dep3.commit_ids(text) for text in header_texts(patch.content)] for patch in patches}
    source = new.directory.partition("/")[0]
    if not any(map(all, named.values())) or not (history := _history(source, old, new.job)):
        return {}
    gained, found = _gained(history), {}

    def is_undone(commit: str) -> bool:
        """Whatever the messages say, upstream lacks a change that can be made again."""
        try:
            preview(new.tree, source, Patch(commit, history.diff(f"{commit}^", commit)))
        except (PatchError, SourceError):
            return False
        return True

    def whole(ids: list[str]) -> list[str]:
        matching = [next((each for each in gained if each.startswith(id)), "") for id in ids]
        return matching if all(matching) and not any(map(is_undone, matching)) else []

    for name, headers in named.items():
        commits = [next(filter(None, map(whole, fields)), None) for fields in headers]
        if all(commits) and commits[-1]:
            found[name] = commits[-1][-1]
    return found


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
        ids = tuple(re.findall(r"This reverts commit ([0-9a-f]{7,40})", message))
        if ids and commit not in reverted:
            for each in (each for each in messages if each.startswith(ids)):
                reverted.update(history.messages(f"{each}^", each))
    return [commit for commit in messages if commit not in reverted]
