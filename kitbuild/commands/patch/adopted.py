"""Finds the patches whose headers name a commit that the new upstream has gained."""

from __future__ import annotations

import re
from collections.abc import Sequence

from kitbuild.commands.patch import dep3
from kitbuild.commands.patch.descriptions import header_texts
from kitbuild.commands.patch.git_history import GitHistory
from kitbuild.core.errors import SourceError
from kitbuild.engine.job import Job
from kitbuild.patching import Patch
from kitbuild.sources.git import GitOrigin


def adopted_commits(patches: Sequence[Patch], source: str, old: Job, new: Job) -> dict[str, str]:
    """By patch, the commit. If a patch has several, upstream must have them all."""
    named = {patch.name: [dep3.commit_ids(text) for text in header_texts(patch.content)] for patch in patches}
    if not any(map(all, named.values())):
        return {}
    gained, found = _gained(source, old, new), {}

    def whole(ids: list[str]) -> list[str]:
        matching = [next((each for each in gained if each.startswith(id)), "") for id in ids]
        return matching if all(matching) else []

    for name, headers in named.items():
        commits = [next(filter(None, map(whole, fields)), None) for fields in headers]
        if all(commits) and commits[-1]:
            found[name] = commits[-1][-1]
    return found


def _gained(source: str, old: Job, new: Job) -> list[str]:
    """A patch was needed in spite of the old upstream's commits, and is needed again after a revert."""
    if not all(isinstance(job.sources.origins.get(source), GitOrigin) for job in (old, new)):
        return []
    ends = [job.sources.subset([source]).records()[0].commit for job in (old, new)]
    try:
        messages = GitHistory.fetched(new, new.sources.origins[source].location, *ends).messages()
    except SourceError as error:
        new.reporter.warn(f"cannot tell which patches upstream has adopted: {error.message}")
        return []
    reverted: set[str] = set()
    for commit, message in messages.items():  # the newest first, so a revert that was reverted does not count
        if commit not in reverted:
            reverted.update(re.findall(r"This reverts commit ([0-9a-f]{40})", message))
    return [commit for commit in messages if commit not in reverted]
