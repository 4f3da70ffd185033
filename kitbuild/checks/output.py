"""Reads and searches a program's output in constant memory, however long the output is."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from kitbuild.core import process
from kitbuild.core.errors import HostError

_MATCHER = Path(__file__).with_name("matcher.py")
_LONGEST_LINE = 1 << 16
_MIN_SECONDS = 2.0  # so that the output of a program that used all its time is still explained


class Search(NamedTuple):
    """A regular expression, and the match that is wanted. With `line`, each line is searched separately."""

    expression: str
    which: Literal["first", "last", "line"] = "first"


class Found(NamedTuple):
    """A match, which is `text[start:end]`."""

    text: str
    start: int
    end: int
    group: str  # the first group, or else the whole match


class OutOfTime(Exception):
    """The deadline passed. The message says what was being done."""


class Output(NamedTuple):
    """The part of a file from offset `start` on.

    Bytes that are not UTF-8 are read as U+FFFD, and a carriage return ends a line.
    """

    path: Path
    start: int = 0
    descriptors: Sequence[int] = ()  # what another process needs in order to open `path`

    @classmethod
    def from_end(cls, log: Path) -> Output:
        """The output that is appended to `log` after this call."""
        return cls(log, log.stat().st_size if log.exists() else 0)

    @classmethod
    @contextmanager
    def temporary(cls, directory: Path) -> Iterator[Output]:
        """An empty file that has no name, so that secrets in it do not stay on disk even after a kill."""
        with tempfile.TemporaryFile(dir=directory) as file:
            yield cls(Path(f"/proc/self/fd/{file.fileno()}"), 0, [file.fileno()])

    def lines(self, deadline: float | None = None) -> Iterator[str]:
        deadline = _extended(deadline)
        with open(self.path, encoding="utf-8", errors="replace") as file:
            file.seek(self.start)
            while line := file.readline(_LONGEST_LINE):
                if deadline and time.monotonic() > deadline:
                    raise OutOfTime("reading the output")
                yield line.rstrip("\n")

    def search(self, searches: Sequence[Search], deadline: float | None) -> dict[Search, Found | None]:
        if not searches:
            return {}
        deadline = _extended(deadline)
        query = {"path": str(self.path), "start": self.start, "searches": searches, "parent": os.getpid()}
        done = process.capture(
            [sys.executable, "-I", "-S", _MATCHER],
            stdin=json.dumps(query).encode(),
            timeout=deadline and deadline - time.monotonic(),
            descriptors=self.descriptors,
        )
        answers = [json.loads(line) for line in done.stdout.split(b"\n")[:-1]]
        if len(answers) < len(searches):
            doing = f"matching '{searches[len(answers)].expression}'"
            if done.timed_out:
                raise OutOfTime(doing)
            cause = "".join(done.stderr.decode(errors="replace").splitlines()[-1:])
            raise HostError(f"{doing} {process.ExitStatus(done.status)}", cause or "Memory may have run out.")
        return {search: answer and Found(*answer) for search, answer in zip(searches, answers)}


def _extended(deadline: float | None) -> float | None:
    return deadline and max(deadline, time.monotonic() + _MIN_SECONDS)
