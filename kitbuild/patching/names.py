"""Parses the file names in a patch's headers."""

from __future__ import annotations

import os
import re

_QUOTED = rb'"(?:[^"\\]|\\.)*"'
_ESCAPES = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v"))
# Finds the timestamp after a name when the tab between them was replaced by spaces.
_TIMESTAMP = rb" +(?=\d{4}[-/]\d\d[-/]\d\d \d\d:|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) \w{3} |\([^/]*\)$)"
_EPOCH = rb"(1970-01-01|1969-12-31) (\d\d):(\d\d):00(?:\.0+)?(?: ([-+])(\d\d):?(\d\d))?$"


def unquote(name: bytes) -> str:
    def unescape(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        return bytes([int(code, 8) if len(code) == 3 else _ESCAPES.get(code[0], code[0])])

    if re.fullmatch(_QUOTED, name):
        name = re.sub(rb"\\([0-3][0-7][0-7]|.)", unescape, name[1:-1])
    return os.fsdecode(name)


def header_name(line: bytes) -> tuple[str, bool]:
    """The name on a `---`, `+++` or `***` line, and whether the line says that there is no such file."""
    text = line[4:].rstrip(b"\r\n").lstrip(b" \t")
    if quoted := re.match(_QUOTED, text):
        name, stamp = quoted[0], text[quoted.end() :]
    else:
        name, stamp = [*re.split(b"\t" if b"\t" in text else _TIMESTAMP, text, maxsplit=1), b""][:2]
    if name.strip() == b"/dev/null":
        return "", True
    return unquote(name.rstrip(b" ")), _marks_missing_file(stamp.strip())


def git_names(line: bytes) -> tuple[str, str]:
    """The names on a `diff --git` line; empty where spaces make them unclear, as in a rename."""
    text = line[len(b"diff --git ") :].rstrip(b"\r\n")
    if pair := re.fullmatch(rb"(%s|\S+) (%s|\S+) *" % (_QUOTED, _QUOTED), text):
        return unquote(pair[1]), unquote(pair[2])
    for space in re.finditer(b" ", text):
        old, new = text[: space.start()], text[space.end() :]
        if old.split(b"/", 1)[-1] == new.split(b"/", 1)[-1]:
            return unquote(old), unquote(new)
    return "", ""


def stripped(name: str, level: int) -> str:
    """`name` without its first `level` components, as with -pN; empty if it has too few."""
    parts = re.split("/+", name)
    return "/".join(parts[level:])


def _marks_missing_file(stamp: bytes) -> bool:
    """Whether a timestamp marks a missing file. `diff -N` uses the epoch, in local time."""
    if time := re.match(_EPOCH, stamp):
        minutes = int(time[2]) * 60 + int(time[3]) - (24 * 60 if time[1] == b"1969-12-31" else 0)
        zone = (int(time[5]) * 60 + int(time[6])) * (-1 if time[4] == b"-" else 1) if time[4] else minutes
        return minutes == zone
    return bool(re.match(rb"\(nonexistent\)|(Thu Jan +1|Wed Dec 31) \d\d:\d\d:00 (1970|1969)$", stamp))
