"""Reads a range of commits from somebody else's repository: a fork's, or upstream's."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from kitbuild.commands.patch.descriptions import PatchHeader
from kitbuild.core import git
from kitbuild.core.errors import SourceError
from kitbuild.engine.job import Job
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.repository import Repository


class Step(NamedTuple):
    """A commit, and the parent from which a line of history reaches it."""

    parent: str
    commit: str
    is_merge: bool


class GitHistory:
    """The commits `start`..`end`. It uses only plumbing, whose output no setting of the user's changes."""

    def __init__(self, directory: Path, start: str, end: str) -> None:
        self._directory = directory
        self.start, self.end = (self._resolve(each) for each in (start, end))

    @classmethod
    def fetched(cls, job: Job, address: str, start: str, end: str) -> GitHistory:
        """Through the cache, with the user's mirrors and logins."""
        fetch = Fetch("the history", job.cache, job.reporter, offline=job.sources.options.offline)
        repository = Repository(address, fetch)
        with fetch.running():
            ends = [
                ref if re.fullmatch("[0-9a-f]{40}", ref) else repository.resolve_ref(ref)
                for ref in (start, end)
            ]
            for commit, ref in zip(ends, (start, end)):
                repository.ensure_commit(commit, ref)
            repository.deepen(*ends)
        return cls(repository.directory, *ends)

    def messages(self, start: str, end: str) -> dict[str, str]:
        """By commit, the newest first."""
        listed = self._text("rev-list", "--topo-order", "--format=%B%x00", f"{start}..{end}")
        return dict(re.findall(r"(?s)commit ([0-9a-f]{40})\n(.*?)\0", listed))

    def line(self) -> list[Step]:
        """One path from where the ends part to the last commit. Its diffs add up to that commit's tree."""
        start = self._text("merge-base", self.start, self.end).strip()
        listed = self._text("rev-list", "--ancestry-path", "--parents", f"{start}..{self.end}")
        parents = {commit: others for commit, *others in map(str.split, listed.splitlines())}
        steps, commit = [], self.end
        while commit != start:
            parent = next(each for each in parents[commit] if each == start or each in parents)
            steps.append(Step(parent, commit, len(parents[commit]) > 1))
            commit = parent
        return steps[::-1]

    def description(self, commit: str) -> PatchHeader:
        form = ("--encoding=UTF-8", "--date=raw", "--format=%an <%ae>%n%ad%n%B")
        _, author, date, message = self._text("rev-list", "-1", *form, commit).split("\n", 3)
        return PatchHeader(author, date, message.strip() or f"Commit {commit[:12]}")

    def diff(self, parent: str, commit: str) -> bytes:
        """A rename is a deletion and a new file, because the series may reach only one of them."""
        return self._run("diff-tree", "--patch", "--binary", parent, commit)

    def file(self, commit: str, path: str) -> bytes:
        """Empty for a submodule."""
        answer = git.run(("cat-file", "blob", f"{commit}:{path}"), self._directory)
        return b"" if answer.status else answer.stdout

    def renames(self, parent: str, commit: str) -> list[tuple[str, str]]:
        flags = ("-r", "-z", "--find-renames", "-l50000", "--diff-filter=R", "--name-status")
        fields = self._text("diff-tree", *flags, parent, commit).split("\0")
        return list(zip(fields[1::3], fields[2::3]))

    def _resolve(self, ref: str) -> str:
        try:
            return self._text("rev-parse", "--verify", f"{ref}^{{commit}}").strip()
        except SourceError as error:
            if "single revision" in error.message:
                error.message = f"{self._directory} has no commit {ref}"
            raise

    def _text(self, *arguments: str) -> str:
        return self._run(*arguments).decode(errors="surrogateescape")

    def _run(self, *arguments: str) -> bytes:
        done = git.run(arguments, self._directory, env={"GIT_DIFF_OPTS": ""})
        if done.status:
            said = os.fsdecode(done.stderr).strip() or "the two ends have no common history"
            raise SourceError(f"cannot read {self._directory}: {said}", "Give the commits with --range A..B.")
        return done.stdout
