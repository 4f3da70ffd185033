"""Compares what the libraries of two kits offer to programs, and what they ask of a host."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from kitbuild.audit import floor
from kitbuild.audit.auditor import Auditor
from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.core.report import Report
from kitbuild.formats import elf
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import is_test

_LIBRARY = re.compile(r"\.(a|so)(\.\d[\w.]*)?$")
_BUILD_TAG = re.compile(r"-[0-9a-f]{8}(?=[-.])|\.cpython-[\w-]+|\.abi3")  # auditwheel's, and Python's
_VERSION = re.compile(r"(-r?\d|\.).*")
_ONLY_BYTECODE = "__gnu_lto_slim"  # the one symbol of an object from GCC's -flto


class _Library(NamedTuple):
    """A shared or static library. Its directory starts with the name of its wheel, if it is in one."""

    file: str
    directory: str
    name: str  # by which programs ask for it
    soname: str
    binary: elf.Binary | None  # None if its symbols cannot be read

    @property
    def family(self) -> tuple[str, str, bool]:
        """The same for all versions of a library."""
        return self.directory, _VERSION.sub("", self.name), self.name.endswith(".a")


def differences(a: Kit, b: Kit, scratch: Path) -> Report:
    # The floor comes from the files, because older manifests do not record it.
    old, new = (Auditor(kit.path, scratch / side, kit.manifest.arch).parts for side, kit in zip("ab", (a, b)))
    found: Report = {"added": [], "removed": [], "sonames": [], "unread": []}
    for one, other in _pairs(*([each for part in side for each in _libraries(part)] for side in (old, new))):
        if unread := [each.file for each in (one, other) if each and not each.binary]:
            found["unread"] += dict.fromkeys(unread)
            continue
        found["removed"] += _only_in(one, other)
        found["added"] += _only_in(other, one)
        if one and one.soname and not (other and other.soname == one.soname):
            found["sonames"].append(
                {"file": one.file, "a": one.soname, "b": (other and other.soname) or None}
            )
    before, after = floor.measure(old, None), floor.measure(new, None)
    floors = {"glibc": (before.glibc, after.glibc), "libstdc++": (before.libstdcxx, after.libstdcxx)}
    found["floor"] = [
        {"name": name, "a": low, "b": high, "raised": floor.newest([low or "", high or ""]) == high}
        for name, (low, high) in floors.items()
        if low != high
    ]
    return found


def _pairs(old: list[_Library], new: list[_Library]) -> Iterator[tuple[_Library | None, _Library | None]]:
    """A library meets the one of its name, or else another version that has no such partner."""
    for key in (attrgetter("directory", "name"), attrgetter("family")):
        for one in list(old):
            if other := next((each for each in new if key(each) == key(one)), None):
                old.remove(one)
                new.remove(other)
                yield one, other
    yield from [*((one, None) for one in old), *((None, other) for other in new)]


def _only_in(one: _Library | None, other: _Library | None) -> list[dict[str, str]]:
    if not one or not one.binary:
        return []
    own, others = one.binary, other.binary if other and other.binary else elf.Binary(frozenset())
    versions = own.export_versions - others.export_versions
    symbols = [
        *own.exports - others.exports,
        *("@".join(each) for each in versions if each[0] in others.exports),
    ]
    return [{"file": one.file, "symbol": symbol} for symbol in sorted(symbols)]


def _libraries(part: Contents) -> Iterator[_Library]:
    links = {link: part.name_of(part.root / link) for link in part.links if link.endswith(".a")}
    for path in (each for each in part.files if _LIBRARY.search(each) and not is_test(each)):
        binary = None
        if path in part.binaries:
            with open(part.root / path, "rb") as file:
                binary = elf.read(file, symbols=True)
        elif not path.endswith(".a"):
            continue  # such as a linker script
        # A static library such as libopenblas-r0.3.21.a is used through its link.
        shortest = min([path, *(link for link in links if links[link] == path)], key=len)
        directory, name = posixpath.split(re.sub(r"^lib64/", "lib/", shortest))
        soname = binary.soname if binary else ""
        if isinstance(part, WheelContents):
            # Programs never name the libraries in a wheel, and auditwheel renames them in each build.
            directory, soname = f"{part.wheel.name.partition('-')[0]}:{directory}".lower(), ""
        is_readable = binary and _ONLY_BYTECODE not in binary.exports
        yield _Library(
            part.label(path),
            directory,
            soname or _BUILD_TAG.sub("", name),
            soname,
            binary if is_readable else None,
        )
