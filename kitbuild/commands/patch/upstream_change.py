"""Tells whether a later tree still has what an upstream commit did to one file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from kitbuild.core.errors import PatchError
from kitbuild.patching import Patch
from kitbuild.patching.application import preview
from kitbuild.patching.diff import Change
from kitbuild.patching.hunks import Hunk, split_lines
from kitbuild.patching.matching import find_matches
from kitbuild.patching.sections import files_of
from kitbuild.trees.index import join
from kitbuild.trees.tree import Tree

Traces = set[tuple[bytes, ...]]


class UpstreamChange(NamedTuple):
    """One section of a commit's diff, and the place of its file in the later tree."""

    change: Change
    text: bytes
    before: bytes  # the file in the commit's parent
    after: bytes  # and in the commit
    tree: Tree
    source: str
    path: str

    def is_undone(self) -> bool:
        """Whether a hunk is gone and fits again. Fitting alone says little: an appended block always does."""
        node, change = self.tree.nodes.get(join(self.source, self.path)), self.change
        if node and change.new_mode and node.entry.mode == change.old_mode != change.new_mode:
            return True
        lines, before = self._lines(), _traces(split_lines(self.before))
        if any(_is_back(hunk, split_lines(self.after), lines) for hunk in self.change.hunks):
            return True
        now = _traces(lines)
        lacking = [hunk for hunk in self.change.hunks if _share_lacking([hunk], before, now, 1) > 0.5]
        if self.change.hunks and not lacking:
            return False
        return any(fits(hunk, lines) for hunk in lacking) or self._applies()

    def is_gone(self) -> bool:
        """Whether the file lacks most of what the change brought. It was either improved or given up."""
        before, now = _traces(split_lines(self.before)), _traces(self._lines())
        return _share_lacking(self.change.hunks, before, now, 0) > 0.5

    def _applies(self) -> bool:
        text = self.text
        if self.change.hunks and self.path != files_of(self.change, 1)[0]:
            text = os.fsencode(f"--- a/{self.path}\t\n+++ b/{self.path}\t") + text[text.index(b"\n@@ ") :]
        try:
            preview(self.tree, self.source, Patch(self.path, text, fuzz=2))
        except PatchError:
            return False
        return True

    def _lines(self) -> list[bytes]:
        return lines_of(self.tree, join(self.source, self.path))


def lines_of(tree: Tree, file: str) -> list[bytes]:
    return split_lines(tree.read(file)) if file in tree.nodes else []


def without_spaces(line: bytes) -> bytes:
    return b"".join(line.split())


def fits(hunk: Hunk, lines: list[bytes]) -> bool:
    """Whether the file has the hunk's old lines and not its new ones."""
    old, new = _occurrences(hunk, lines)
    return bool(old) and not new


def _is_back(hunk: Hunk, then: list[bytes], now: list[bytes]) -> bool:
    """Whether its old lines took the place of its new ones. Another hunk may have brought the same lines."""
    (old_then, new_then), (old_now, new_now) = _occurrences(hunk, then), _occurrences(hunk, now)
    return old_now > old_then and new_now < new_then


def _occurrences(hunk: Hunk, lines: list[bytes]) -> tuple[int, int]:
    """How often the file has the hunk's old lines and its new ones, whatever their spaces."""
    file, old, new = (list(map(without_spaces, each)) for each in (lines, hunk.old, hunk.new))
    return len(find_matches(file, old)), len(find_matches(file, new))


def _share_lacking(hunks: Sequence[Hunk], before: Traces, now: Traces, if_traceless: float) -> float:
    brought = {each for hunk in hunks for each in _traces(hunk.new)} - before
    return len(brought - now) / len(brought) if brought else if_traceless


def _traces(lines: list[bytes]) -> Traces:
    """Each line, and each pair of neighbours: moving or deleting lines makes only new pairs."""
    kept = list(filter(None, map(without_spaces, lines)))
    return {*zip(kept), *zip(kept, kept[1:])}
