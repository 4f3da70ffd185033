"""Rewrites a series file and keeps its comments."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile

from kitbuild.patching.series import SeriesLine

_DISABLED_PATCH = re.compile(r"\s*#\s*\S+\.(patch|diff)(\s+-p\s*\d+)?\s*(#.*)?$")


def updated_lines(
    lines: Sequence[SeriesLine], names: Sequence[str], rewritten: Collection[str], strip: int
) -> list[str]:
    """The lines for `names`. A comment moves with the patch below it, and is removed with it.

    `rewritten` patches are -p1, whatever their old level; `strip` is the level of a line without -pN.
    """
    top = [line.text for line in takewhile(lambda line: not line.name, lines)]
    if not has_title(lines) and len(top) < len(lines):
        top = _without_own_comment(top)
    blocks: dict[str, list[str]] = {}
    inherited: list[str] = []  # headings and disabled patches above patches that are removed
    pending: list[str] = []
    for line in lines[len(top) :]:
        if not line.name:
            pending.append(line.text)
        elif line.name in names:
            level = strip if line.strip is None else line.strip
            text = line.text
            if line.name in rewritten and level != 1:
                comment = re.search(r"\s+#.*", text)
                text = _entry(line.name, strip) + (comment[0] if comment else "")
            blocks[line.name], inherited, pending = [*_joined(inherited, pending), text], [], []
        else:
            inherited, pending = _joined(inherited, _without_own_comment(pending)), []
    entries = [text for name in names for text in blocks.get(name, [_entry(name, strip)])]
    end = _joined(inherited, pending) if any(map(str.strip, inherited + pending)) else pending
    return [*top, *entries, *end]


def with_names(listing: bytes, new: Mapping[str, Sequence[str]]) -> bytes:
    """Puts new names, one or several, in the place of each old one. They get its -pN; all else stays."""
    text, space = listing.decode(errors="surrogateescape"), r"[^\S\r\n]"
    newline = "\r\n" if "\r\n" in text else "\n"
    entry = rf"(?<![^\r\n])(\ufeff?{space}*)({'|'.join(map(re.escape, new))})((?:{space}+-p{space}*\d+)?)"

    def replaced(found: re.Match[str]) -> str:
        return found[1] + newline.join(name + found[3] for name in new[found[2]])

    text = re.sub(rf"{entry}(?={space}+#|{space}*(?![^\r\n]))", replaced, text) if new else text
    return text.encode(errors="surrogateescape")


def listing_of(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def has_title(lines: Sequence[SeriesLine]) -> bool:
    """Whether one comment fills the lines above the first patch. It is taken to describe the whole series."""
    top = [line.text for line in takewhile(lambda line: not line.name, lines)]
    return bool(top) and not _without_own_comment(top)


def _without_own_comment(above: list[str]) -> list[str]:
    """The lines above a patch, less the comment that directly precedes it."""
    ends = [at for at, text in enumerate(above, 1) if not text.strip() or _DISABLED_PATCH.match(text)]
    return above[: max(ends, default=0)]


def _joined(first: list[str], second: list[str]) -> list[str]:
    """Removing a patch from between two blank lines leaves one."""
    doubled = first and second and not (first[-1] + second[0]).strip()
    return first + second[bool(doubled) :]


def _entry(name: str, strip: int) -> str:
    return name if strip == 1 else f"{name} -p1"
