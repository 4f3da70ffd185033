"""Matches the glob patterns of copies and patches: `*`, `?`, `[...]` and `**`."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Collection, Sequence

_WILDCARD = re.compile(r"[*?[]")
_TOKEN = re.compile(r"\[!?[^\]/]+\]|\*+|.", re.DOTALL)


class Pattern:
    """A glob pattern. `base` is the directory before the first wildcard, or the parent if there is none."""

    def __init__(self, text: str, exclude: Sequence[str] = ()) -> None:
        parts = posixpath.normpath(text).split("/")
        first = next((i for i, part in enumerate(parts) if _WILDCARD.search(part)), len(parts) - 1)
        self.base = "/".join(parts[:first]) or ("/" if text.startswith("/") else "")
        self._parts = parts[first:]
        self._whole = re.compile(_expression(self._parts), re.DOTALL)
        self._excluded = [
            re.compile(_expression(["**", *e.strip("/").split("/")]), re.DOTALL) for e in exclude
        ]

    def selects(self, path: str) -> bool:
        """Whether a path below `base` matches, or is in a directory that does."""
        return bool(self._whole.match(path + "/")) and not any(e.match(path + "/") for e in self._excluded)

    def may_enter(self, directory: str) -> bool:
        """Whether anything in this directory below `base` can match."""
        for name, part in zip(directory.split("/"), self._parts):
            if part == "**":
                return True
            if not re.match(_expression([part]), name + "/", re.DOTALL):
                return False
        return True


def matches(path: str, patterns: Sequence[str]) -> bool:
    """As in .gitignore, a pattern with no slash before its end matches at any depth."""
    return any(_compiled(each).match(path + "/") for each in patterns)


def unmatched(patterns: Sequence[str], paths: Collection[str]) -> list[str]:
    return [pattern for pattern in patterns if not any(matches(path, [pattern]) for path in paths)]


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    anywhere = ["**"] * ("/" not in pattern.rstrip("/"))
    return re.compile(_expression([*anywhere, *posixpath.normpath(pattern).strip("/").split("/")]), re.DOTALL)


def _expression(parts: Sequence[str]) -> str:
    return "".join("(?:[^/]+/)*" if part == "**" else _TOKEN.sub(_translate, part) + "/" for part in parts)


def _translate(match: re.Match[str]) -> str:
    token = match.group()
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if len(token) == 1:
        return re.escape(token)
    negated = token[1] == "!" and len(token) > 3
    members = re.sub(r"(.)-(.)|.", _member, token[2 if negated else 1 : -1])
    return f"[^/{members}]" if negated else f"[{members}]"


def _member(match: re.Match[str]) -> str:
    low, high = match.groups()
    return f"{re.escape(low)}-{re.escape(high)}" if low and low <= high else re.escape(match.group())
