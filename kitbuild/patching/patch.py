"""A patch, and what applying it did."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple


class Patch(NamedTuple):
    name: str
    content: bytes
    strip: int = 1
    fuzz: int = 0
    keep_modes: bool = False  # files that were executable stay so
    path: Path | None = None


class Applied(NamedTuple):
    files: list[str]  # by their paths in the tree, deleted ones too
    offset: bool
    fuzz: int
    notes: list[str]  # one line per hunk that moved or needed fuzz
    hunks: tuple[dict[str, Any], ...] = ()  # the same hunks as data
