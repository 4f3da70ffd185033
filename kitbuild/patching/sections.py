"""Selects the sections of a patch by their files, without a tree. A section is the text of one change."""

from __future__ import annotations

import codecs
import posixpath
import re
from collections.abc import Sequence

from kitbuild.patching.diff import Change, parse
from kitbuild.patching.hunks import split_lines
from kitbuild.patching.names import stripped
from kitbuild.patching.patch import Patch
from kitbuild.trees.patterns import matches

LEAD = "diff |Index: |={20}|RCS file: |retrieving revision "  # the lines that come before a file's names


def files_of(change: Change, strip: int) -> list[str]:
    """Both paths of a rename or a copy. Otherwise the one that GNU patch prefers, as `f` to `f.orig`."""
    written = [name for name in (change.old, change.new) if name] or [change.other]
    level = max(strip - 1, 0) if change.move else strip
    names = [posixpath.normpath(path) for name in written if (path := stripped(name, level))] or written
    if change.move:
        return names
    return [min(names, key=lambda name: (name.count("/"), len(posixpath.basename(name)), len(name)))]


def is_selected(change: Change, strip: int, patterns: Sequence[str]) -> bool:
    return any(matches(name, patterns) for name in files_of(change, strip))


def not_excluded(patch: Patch) -> list[Change]:
    return [each for each in parse(patch.content) if not is_selected(each, patch.strip, patch.exclude)]


def changes_only_mode(change: Change) -> bool:
    other = (change.hunks, change.binary, change.move, change.creates, change.deletes, change.problem)
    return not any(other)


def sections(content: bytes) -> list[tuple[Change, bytes]]:
    """Each change with its lines, exactly as the patch has them."""
    lines, found, floor = split_lines(content.removeprefix(codecs.BOM_UTF8)), [], 0
    for change in parse(content):
        start = change.line - 1
        while start > floor and re.match(LEAD.encode(), lines[start - 1].lstrip()):
            start -= 1
        found.append((change, b"".join(lines[start : change.end])))
        floor = change.end
    return found
