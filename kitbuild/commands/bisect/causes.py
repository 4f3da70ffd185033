"""Tells whether two failed builds failed in the same way.

A failure has marks: one for each failed check, compiler error or patch. Failures that share a mark are alike.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from kitbuild.core.errors import BuildError, KitbuildError
from kitbuild.core.files import key_of
from kitbuild.engine.logs import error_lines, is_error

_MAX_ERRORS = 50
_SHELL_SIGNAL = 128
# These follow every error of a linker, whatever its cause.
_SUMMARY = re.compile(r"ld returned \d+ exit status|linker command failed")
# What differs between two occurrences of one error: directories, positions, ids, objects and suggestions.
_INCIDENTAL = re.compile(r"\S*/|\b(?:\d+|0x\w+|[0-9a-f]{7,})\b|\S+\.o\b|\(\.text\S*|; did you mean.*")


def marks_of(error: KitbuildError) -> list[str]:
    details = error.details
    if failed := [each for each in details.get("checks", ()) if not each["passed"]]:
        texts = [f"{each['name']} {_was_killed(each['details'].get('status', 0))}" for each in failed]
    elif "patch" in details:
        texts = [details["patch"]]
    elif "step" in details and Path(details.get("log", "")).is_file():
        lines = (line for line in error_lines(Path(details["log"]), _MAX_ERRORS) if not _SUMMARY.search(line))
        texts = [f"{details['step']} {_INCIDENTAL.sub('', line)}" for line in lines] or [error.message]
    else:
        return marks_of_text(error.kind, error.message)
    return _hashed(f"{error.kind} {details.get('kit', '')}", texts)


def marks_of_text(kind: str, message: str) -> list[str]:
    return _hashed(kind, [_INCIDENTAL.sub("", headline(kind, message))])


def are_alike(one: Collection[str], other: Collection[str]) -> bool:
    return not set(one).isdisjoint(other)


def headline(kind: str, message: str) -> str:
    first, *rest = message.splitlines() or [kind]
    # For these two kinds, the first line only introduces a list.
    return f"{first.rstrip(':')}: {rest[0].strip()}" if rest and kind in ("host", "verify") else first


def summary(kind: str, message: str, excerpt: Sequence[str]) -> str:
    """For a failed step, the headline alone would be the same whatever the error."""
    first = "".join(excerpt[:1]).strip() if kind == BuildError.kind else ""
    return f"{headline(kind, message)}: {first}" if first and is_error(first) else headline(kind, message)


def _was_killed(status: int) -> bool:
    """A crash or a timeout is another fault than a wrong result."""
    return not 0 <= status <= _SHELL_SIGNAL


def _hashed(kind: str, texts: Iterable[str]) -> list[str]:
    return sorted({key_of(kind, text)[:12] for text in texts})
