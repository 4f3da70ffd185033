"""Drives `git bisect` in a private repository that has no work tree."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from kitbuild.core import git
from kitbuild.core.errors import HostError

Verdict = Literal["good", "bad", "skip"]


class GitBisect:
    """With `objects_of`, it reads the commits of that repository, and never writes there."""

    def __init__(self, directory: Path, objects_of: Path | None = None) -> None:
        self._directory = directory
        directory.mkdir()
        self.git("init", "--quiet", "--bare", "--template=")
        if objects_of:
            (directory / "objects/info/alternates").write_bytes(os.fsencode(objects_of / "objects"))
            if (objects_of / "shallow").exists():
                shutil.copy(objects_of / "shallow", directory)
        self._walk: list[str] = []
        self._tested: set[str] = set()

    def git(self, *arguments: str, stdin: bytes = b"") -> str:
        return git.check(["--git-dir=.", *arguments], self._directory, stdin).decode(errors="replace").strip()

    def start(self, good: str, bad: str, *, first_parent: bool) -> None:
        self._walk = ["--first-parent"] if first_parent else []
        self.git("update-ref", "--no-deref", "HEAD", bad)
        self._tested = {good, bad}
        self.git("bisect", "start", "--no-checkout", *self._walk, bad, good, "--")

    def commits(self) -> Iterator[str]:
        """The commits to test. Call `mark` for each. When git is done, it stays at a tested commit."""
        while (commit := self.git("rev-parse", "BISECT_HEAD")) not in self._tested:
            self._tested.add(commit)
            yield commit

    def mark(self, commit: str, verdict: Verdict) -> None:
        # Git also fails when only skipped commits are left, or when a merge base is bad. Both end the search.
        with suppress(HostError):
            self.git("bisect", verdict, commit)

    def suspects(self) -> list[str]:
        """The commits that may be the first bad one, the oldest first."""
        excluded = ["--not", "--glob=refs/bisect/good-*"]
        return self.git("rev-list", "--reverse", *self._walk, "refs/bisect/bad", *excluded).split()
