"""Finds the lines that a merge adds although upstream has added them too."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from kitbuild.patching.hunks import Hunk, split_lines
from kitbuild.patching.matching import find_matches, is_distinctive
from kitbuild.patching.tools import git_diff

# Comments, conditionals and the ends of blocks say nothing about which change a line belongs to.
_FILLER = re.compile(
    rb"/[/*]|\*(/|\s|$)|#(?!\s*(include|define|undef|import)\b)|\W*(else|fi|done|end|esac)\W*$"
)
_NEAR = 3  # lines of code


class Duplicate(NamedTuple):
    """Lines of the merged file that upstream seems to have already."""

    start: int
    end: int
    replaced: list[bytes]  # upstream's lines that they replace
    line: int  # of upstream's copy
    certain: bool  # the copies are equal and adjacent


def find_duplicates(base: bytes, upstream: bytes, merged: bytes) -> list[Duplicate]:
    additions = _Additions(base, upstream)
    conflicts = set(_conflicting(split_lines(merged)))
    found = []
    for hunk in git_diff(upstream, merged):
        start, end = hunk.new_at, hunk.new_at + len(hunk.new)
        if conflicts.isdisjoint(range(start, end)):
            adjacent = additions.adjacent_copy(hunk)
            if (at := additions.similar_copy(hunk) if adjacent is None else adjacent) is not None:
                found.append(Duplicate(start, end, hunk.old, at + 1, certain=adjacent is not None))
    return found


class _Additions:
    """What upstream has added to a file. Lines that it had before never count: a patch may repeat those."""

    def __init__(self, base: bytes, upstream: bytes) -> None:
        self._lines = split_lines(upstream)
        self._added = {
            hunk.new_at + index for hunk in git_diff(base, upstream) for index in range(len(hunk.new))
        }
        self._old_code = list(_code(split_lines(base)).values())
        code = _code(self._lines)
        self._code, self._places = list(code.values()), list(code)

    def adjacent_copy(self, hunk: Hunk) -> int | None:
        """Where upstream has added exactly the lines that `hunk` inserts, with only blank lines between."""
        block = [line for line in hunk.new if line.strip()]
        if hunk.old or not is_distinctive(block):
            return None
        filled = [at for at, line in enumerate(self._lines) if line.strip()]
        split = sum(at < hunk.old_at for at in filled)
        for places in (filled[max(split - len(block), 0) : split], filled[split : split + len(block)]):
            if [self._lines[at] for at in places] == block and self._is_new(block, places):
                return places[0]
        return None

    def similar_copy(self, hunk: Hunk) -> int | None:
        """Where upstream has added the code of `hunk`, or one of its statements, to the same block."""
        replaced = set(_code(hunk.old).values())
        code = {at: text for at, text in _code(hunk.new).items() if text not in replaced}
        if not code:
            return None
        depth = min(_indent(hunk.new[at]) for at in code)
        split = sum(at < hunk.old_at for at in self._places)
        for first in find_matches(self._code, list(code.values())):
            places = self._places[first : first + len(code)]
            near = split - len(code) - _NEAR <= first <= split + _NEAR
            if (depth or near) and self._is_new(hunk.new, places) and self._in_scope(places[0], hunk, depth):
                return places[0]
        # Upstream may have changed the rest, or put it elsewhere. Only a line new to the file shows that.
        statements = {text for at, text in code.items() if _indent(hunk.new[at]) == depth}
        statements.difference_update(self._old_code)
        copies = (at for at, text in zip(self._places, self._code) if text in statements)
        return next((at for at in copies if self._in_scope(at, hunk, depth)), None)

    def _is_new(self, block: list[bytes], places: list[int]) -> bool:
        """Whether upstream added the copy of `block` at `places`, and did not just move or indent it."""
        code = list(_code(block).values())
        more = not code or len(find_matches(self._code, code)) > len(find_matches(self._old_code, code))
        return more and not self._added.isdisjoint(places)

    def _in_scope(self, at: int, hunk: Hunk, depth: int) -> bool:
        """Whether no enclosing block starts or ends between line `at` and the hunk, going by indentation."""
        depth = min(depth, _indent(self._lines[at]))
        between = self._lines[min(at, hunk.old_at) : max(at, hunk.old_at)]
        return all(_indent(line) >= depth for line in between if line.strip() and not line.startswith(b"#"))


def _code(lines: list[bytes]) -> dict[int, bytes]:
    """The lines that matter, without white space, by index."""
    return {
        at: b"".join(line.split())
        for at, line in enumerate(lines)
        if is_distinctive([line]) and not _FILLER.match(line.strip())
    }


def _indent(line: bytes) -> int:
    text = line.expandtabs()
    return len(text) - len(text.lstrip())


def _conflicting(lines: list[bytes]) -> Iterator[int]:
    """The lines that git has already marked as a conflict."""
    inside = False
    for at, line in enumerate(lines):
        inside |= line.startswith(b"<<<<<<< upstream")
        if inside:
            yield at
        inside &= not line.startswith(b">>>>>>> patch")
