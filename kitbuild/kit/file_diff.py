"""Shows how two files differ."""

from __future__ import annotations

import difflib
import itertools
import os
import re
import shutil
import zipfile
from pathlib import Path

from kitbuild.core import process

_MAX_LINES = 30
_CHUNK_SIZE = 1 << 16


def describe_difference(one: Path, other: Path) -> list[str]:
    kinds = [_kind(one), _kind(other)]
    if kinds[0] != kinds[1]:
        return [f"first: {kinds[0]}; second: {kinds[1]}"]
    if shutil.which("diffoscope"):
        result = process.capture(
            ["diffoscope", "--text=-", "--exclude-directory-metadata=yes", one, other], timeout=600
        )
        if result.status == 1 and result.stdout:
            return result.stdout.decode(errors="replace").splitlines()[2 : 2 + _MAX_LINES]
    if (
        zipfile.is_zipfile(one)
        and zipfile.is_zipfile(other)
        and (lines := _diff(_members(one), _members(other)))
    ):
        return lines
    with open(one, "rb") as first, open(other, "rb") as second:
        while (left := first.read(_CHUNK_SIZE)) == (right := second.read(_CHUNK_SIZE)) and left:
            pass
        start = first.tell() - len(left)
    same = next(n for n, (a, b) in enumerate(itertools.zip_longest(left + b"a", right + b"b")) if a != b)
    return [f"first difference at byte {start + same}", *_diff(_strings(left), _strings(right))]


def _kind(path: Path) -> str:
    if path.is_symlink():
        return f"a link to {os.readlink(path)}"
    if not path.is_file():
        return "a directory" if path.is_dir() else "missing"
    return "an executable file" if path.stat().st_mode & 0o100 else "a file"


def _members(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [
            f"{each.filename}: time {each.date_time}, mode {each.external_attr >> 16:o}, CRC {each.CRC:08x}"
            for each in archive.infolist()
        ]


def _strings(data: bytes) -> list[str]:
    runs = re.findall(rb"[ -~]{6,}", data) if b"\0" in data else data.splitlines()
    return [run.decode(errors="replace")[:200] for run in runs]


def _diff(one: list[str], other: list[str]) -> list[str]:
    lines = itertools.islice(difflib.unified_diff(one, other, n=0, lineterm=""), 2, None)
    return [line for line in lines if not line.startswith("@@")][:_MAX_LINES]
