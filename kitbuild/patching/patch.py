"""The types for a patch and for the result of applying it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Patch(NamedTuple):
    """A patch file's content and the options for applying it."""

    name: str
    content: bytes
    strip: int = 1
    fuzz: int = 0
    keep_modes: bool = False  # executable files stay executable
    path: Path | None = None
    exclude: Sequence[str] = ()  # patterns of the files whose changes are left out


class PatchResult(NamedTuple):
    """The result of applying a patch."""

    files: list[str]  # paths in the tree, including deleted files
    offset: bool
    fuzz: int
    notes: list[str]  # one line per hunk that moved or needed fuzz
    hunks: tuple[dict[str, Any], ...] = ()  # the same hunks as data
    excluded: Sequence[str] = ()  # below the patch's directory
