"""Rewrites a series file and keeps its comments."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from kitbuild.patching.series import SeriesLine


def updated_lines(
    lines: Sequence[SeriesLine], names: Sequence[str], rewritten: Collection[str], strip: int
) -> list[str]:
    """The lines for `names`. Comments move with the patch below them; those at the top and the end stay.

    `rewritten` patches are -p1, whatever their old level; `strip` is the level of a line without -pN.
    """
    top: list[str] = []
    blocks: dict[str, list[str]] = {}
    pending: list[str] = []
    first = next((line.number for line in lines if line.name), len(lines) + 1)
    for line in lines:
        if not line.name:
            (top if line.number < first else pending).append(line.text)
        elif line.name in names:
            level = strip if line.strip is None else line.strip
            text = line.text
            if line.name in rewritten and level != 1:
                comment = re.search(r"\s+#.*", text)
                text = _entry(line.name, strip) + (comment[0] if comment else "")
            blocks[line.name], pending = [*pending, text], []
    return [*top, *(text for name in names for text in blocks.get(name, [_entry(name, strip)])), *pending]


def _entry(name: str, strip: int) -> str:
    return name if strip == 1 else f"{name} -p1"
