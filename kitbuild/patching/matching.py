"""Finds a hunk's lines in a file, to explain failures and to detect hunks that are already applied.

Nothing here applies a hunk: GNU patch and `git apply` do that.
"""

from __future__ import annotations

from collections import Counter

from kitbuild.patching.hunks import Hunk


def find_matches(lines: list[bytes], block: list[bytes]) -> list[int]:
    """Every index at which `block` starts; none for an empty block."""
    if not block:
        return []
    size = len(block)
    return [at for at, line in enumerate(lines) if line == block[0] and lines[at : at + size] == block]


def closest(lines: list[bytes], hunk: Hunk) -> int:
    """The start at which most of the hunk's old lines agree with the file."""
    wanted: dict[bytes, list[int]] = {}
    for position, line in enumerate(hunk.old[:200]):
        wanted.setdefault(line.strip(), []).append(position)
    votes: Counter[int] = Counter()
    for at, line in enumerate(lines):
        for position in wanted.get(line.strip(), ()):
            votes[at - position] += 4 if is_distinctive([line]) else 1
    stated = min(hunk.old_at, max(len(lines) - len(hunk.old), 0))
    return max(max(votes, key=lambda start: (votes[start], -abs(start - stated)), default=stated), 0)


def contains_result(lines: list[bytes], hunk: Hunk) -> bool:
    """Whether the file contains the hunk's result, and the hunk does not seem to belong elsewhere."""
    new = hunk.new
    leading, trailing = hunk.context
    found = find_matches(lines, new)
    # Context on one side only means that the hunk reaches that end of the file.
    if leading and not trailing:
        found = [at for at in found if at + len(new) == len(lines)]
    elif trailing and not leading and not hunk.new_at:
        found = [at for at in found if at == 0]
    if not found:
        return False
    at = min(found, key=lambda place: abs(place - hunk.new_at))
    if at in (hunk.new_at, hunk.old_at):
        return True
    covered = {index for start in found for index in range(start, start + len(new))}
    return under_heading(lines, hunk, at) and not _old_lines_remain(lines, hunk, at, covered)


def under_heading(lines: list[bytes], hunk: Hunk, at: int) -> bool:
    """False when the function that the @@ line names is in the file, but is not the one above `at`."""
    named = [index for index, line in enumerate(lines) if hunk.heading and line.startswith(hunk.heading)]
    if not named or not _starts_function(hunk.heading):
        return True
    return next((index for index in range(at - 1, -1, -1) if _starts_function(lines[index])), -1) in named


def _old_lines_remain(lines: list[bytes], hunk: Hunk, at: int, covered: set[int]) -> bool:
    """Whether the lines that the hunk replaces occur elsewhere, with part of their context."""
    old = hunk.old
    leading, trailing = hunk.context
    end = len(old) - trailing
    core = old[leading:end]
    parts = [old[:end], old[leading:], old[max(leading - 1, 0) : end + 1]]
    if is_distinctive(core):
        parts += [old[max(leading - 1, 0) : end], old[leading : end + 1]]

    def other_matches(part: list[bytes]) -> list[int]:
        return [
            start
            for start in find_matches(lines, part)
            if not covered.issuperset(range(start, start + len(part)))
        ]

    if any(other_matches(part) for part in parts if is_distinctive(part)):
        return True
    # A match without any context counts only if it is nearer to the line that the hunk states.
    distance = abs(at - hunk.new_at)
    return is_distinctive(core) and any(
        abs(start - leading - hunk.old_at) < distance for start in other_matches(core)
    )


def _starts_function(line: bytes) -> bool:
    return line[:1].isalpha() or line[:1] in (b"_", b"$")  # the rule of `diff -p`


def is_distinctive(block: list[bytes]) -> bool:
    """False if the block has only blank lines and brackets, which match almost anywhere."""
    return any(line.strip(b" \t\r\n{}()[];,") for line in block)
