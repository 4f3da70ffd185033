"""Reads a program's output from its log in constant memory, however long the output is."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

WINDOW = 1 << 20
LONGEST_MATCH = 1 << 18  # a longer match is found only when it lies within one window
_LONGEST_LINE = 1 << 16


class Output(NamedTuple):
    """The part of a log from offset `start` on.

    Bytes that are not UTF-8 are read as U+FFFD, and a carriage return ends a line.
    """

    log: Path
    start: int

    @classmethod
    def from_end(cls, log: Path) -> Output:
        """The output that is appended to `log` after this call."""
        return cls(log, log.stat().st_size if log.exists() else 0)

    def lines(self) -> Iterator[str]:
        with self._open() as file:
            while line := file.readline(_LONGEST_LINE):
                yield line.rstrip("\n")

    def matches(self, expression: str) -> Iterator[re.Match[str]]:
        pattern = re.compile(expression, re.MULTILINE)
        with self._open() as file:
            text, position = file.read(WINDOW), 0
            while more := file.read(WINDOW):
                # A match that starts later may continue in the next window, so it is handled there.
                settled = len(text) - LONGEST_MATCH
                for match in pattern.finditer(text, position):
                    if match.start() >= settled:
                        break
                    position = match.end()
                    yield match
                # Text from before the next search's start is kept, for ^ and look-behinds.
                dropped = settled - LONGEST_MATCH
                text, position = text[dropped:] + more, max(position, settled) - dropped
            yield from pattern.finditer(text, position)

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with open(self.log, encoding="utf-8", errors="replace") as file:
            file.seek(self.start)
            yield file
