"""Decides whether a hunk that fits would repeat a change that the file already has.

A hunk can fit again after it was applied: with fuzz, in a similar block elsewhere, or because its added
lines look like its context. So the place where it fits is compared with each place that has its result.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from kitbuild.patching.edits import Edit, Repeat
from kitbuild.patching.hunks import Hunk, split_lines
from kitbuild.patching.matching import contains_result, find_matches, is_distinctive, under_heading
from kitbuild.patching.tools import Placement

_COMMENT = re.compile(rb"\s*(/[/*]|[*#]\s)")
# Code counts as an edited copy of added lines if it has this much of their words.
_MIN_SHARE, _MIN_WORDS = 0.8, 3


class _Run(NamedTuple):
    """Adjacent changed lines of a hunk. Upstream may have adopted one run and not the others."""

    before: Hunk  # the rest of the hunk
    removed: list[bytes]
    added: list[bytes]
    after: Hunk

    def mismatches(self, lines: list[bytes], start: int, end: int) -> tuple[int, int]:
        """How many lines of the rest of the hunk do not fit above and below lines[start:end]."""
        size = len(self.before.rows)
        above, below = lines[max(start - size, 0) : start][::-1], lines[end : end + len(self.after.rows)]
        return (
            min(_unmatched(side[::-1], above) for side in (self.before.old, self.before.new)),
            min(_unmatched(side, below) for side in (self.after.old, self.after.new)),
        )

    def results(self, lines: list[bytes]) -> list[int]:
        """Where the file has the added lines; for a deletion, where the lines around it meet."""
        if self.added:
            return find_matches(lines, self.added)
        above = self.before.old[-1:]
        return [at + len(above) for at in find_matches(lines, above + self.after.old[:1])]

    def results_at(self, lines: list[bytes], start: int) -> list[int]:
        """Like `results`, but only for a hunk that starts at `start`."""
        at = start + len(self.before.old)
        return [at] if self.added and lines[at : at + len(self.added)] == self.added else []


def reject_repeats(edit: Edit) -> None:
    """Fails an edit that succeeded, if it applied a hunk for the second time."""
    if edit.cause or not edit.node or not edit.hunks or _has_id(edit, edit.change.old_id):
        return
    lines = split_lines(edit.before)
    placements = {each.number: each for each in edit.placements}
    drift = 0  # hunks usually move together
    for number, hunk in enumerate(edit.hunks, 1):
        placement = placements.get(number, Placement(number))
        start = _start(lines, hunk, placement)
        if _has_id(edit, edit.change.new_id) and contains_result(lines, hunk):
            edit.repeats[number] = Repeat(hunk.new_at, start, certain=True)
        elif (found := _find_result(lines, hunk, start, hunk.old_at + drift)) is not None:
            certain = bool(placement.fuzz or not hunk.old) and contains_result(lines, hunk)
            edit.repeats[number] = Repeat(found, start, certain)
        elif placement.fuzz and (found := _find_edited_result(lines, hunk, start)) is not None:
            edit.repeats[number] = Repeat(found, start, certain=False)
        elif placement.fuzz and _is_in_another_function(lines, hunk, start):
            edit.repeats[number] = Repeat(None, start, certain=False)
        else:
            drift = start - hunk.old_at
    if edit.repeats:
        edit.fail("conflict")


def _has_id(edit: Edit, blob_id: str) -> bool:
    """Whether the file is the one that git's `index` line names, which settles the question."""
    return edit.node is not None and len(blob_id) >= 7 and edit.node.entry.digest.startswith(blob_id)


def _start(lines: list[bytes], hunk: Hunk, placement: Placement) -> int:
    start, old = hunk.old_at + placement.offset, hunk.old
    if placement.fuzz or lines[start : start + len(old)] == old:
        return start
    # `git apply` counts its offsets in the partly patched file.
    return min(find_matches(lines, old), key=lambda at: abs(at - start), default=start)


def _find_result(lines: list[bytes], hunk: Hunk, start: int, expected: int) -> int | None:
    """Where the file already has a change of the hunk, which fits at `start` and belongs at `expected`."""
    old = hunk.old
    in_place = bool(old) and start == expected and lines[start : start + len(old)] == old
    for run in _runs(hunk):
        # Most hunks fit exactly where they belong. Only a result at that very line can count against them.
        for at in run.results_at(lines, start) if in_place else run.results(lines):
            if _is_repeated(lines, hunk, run, at, start, expected):
                return at
    return None


def _find_edited_result(lines: list[bytes], hunk: Hunk, start: int) -> int | None:
    """Upstream often edits what it adopts. Its version is then where fuzz has ignored the hunk's context."""
    for run in _runs(hunk):
        words = _words(line for line in run.added if not _COMMENT.match(line)) - _words(hunk.old)
        place, reach = start + len(run.before.old), 2 * len(run.added) + 2
        end = place + len(run.removed)
        sides = (range(max(place - reach, 0), place), range(end, min(end + reach, len(lines))))
        for side, ignored in zip(sides, run.mismatches(lines, place, end)):
            shared = words & _words(lines[at] for at in side)
            if ignored and len(shared) >= max(_MIN_SHARE * len(words), _MIN_WORDS):
                return next(at for at in side if shared & _words([lines[at]]))
    return None


def _words(lines: Iterable[bytes]) -> set[bytes]:
    return set(re.findall(rb"\w{3,}", b"".join(lines)))


def _is_in_another_function(lines: list[bytes], hunk: Hunk, start: int) -> bool:
    is_inside = all(text[:1].isspace() for sign, text in hunk.rows if sign != b" ")
    return is_inside and not under_heading(lines, hunk, start)


def _is_repeated(lines: list[bytes], hunk: Hunk, run: _Run, at: int, start: int, expected: int) -> bool:
    """Whether the lines at `at` are this run's own result, and not just similar code."""
    lead, size = len(run.before.old), len(run.added)
    place, end = start + lead, start + len(hunk.old)
    if not hunk.old:
        return abs(at - place) < size
    above, below = run.mismatches(lines, place, place + len(run.removed))
    in_context = bool(find_matches(hunk.old, run.added))  # then the patch repeats these lines on purpose
    if is_distinctive(run.added) and not in_context:
        ignored = [*range(start, start + above), *range(end - below, end)]
        if any(at <= index < at + size for index in ignored):
            return True  # fuzz hid the very lines that the run adds

    fit, result_fit = above + below, sum(run.mismatches(lines, at, at + size))
    if result_fit > (fit if is_distinctive(run.added) else 0):
        return False
    distance, result_distance = abs(start - expected), abs(at - lead - expected)
    if place - size <= at <= place + len(run.removed):  # both are the same place in the file
        if size <= len(run.removed):  # the longer match is the better evidence
            return result_distance == 0 < distance
        return bool(distance or fit) or (at == place and not in_context)
    if not distance and fit < sum(hunk.context):
        return False
    headings = [under_heading(lines, hunk, each) for each in (at - lead, start)]
    if headings[0] != headings[1]:
        return headings[0]
    return (result_fit, result_distance) < (fit, distance)


def _runs(hunk: Hunk) -> Iterator[_Run]:
    end = 0
    for is_context, group in groupby(hunk.rows, key=lambda row: row[0] == b" "):
        changed = hunk._replace(rows=list(group))
        start, end = end, end + len(changed.rows)
        if not is_context:
            before, after = hunk._replace(rows=hunk.rows[:start]), hunk._replace(rows=hunk.rows[end:])
            yield _Run(before, changed.old, changed.new, after)


def _unmatched(wanted: list[bytes], found: list[bytes]) -> int:
    """The number of `wanted` lines from the first difference on."""
    same = next((at for at, pair in enumerate(zip(wanted, found)) if pair[0] != pair[1]), len(found))
    return max(len(wanted) - same, 0)
