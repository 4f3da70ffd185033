"""Compares what the libraries of two kits offer to programs, and what they ask of a host."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from kitbuild.audit import floor
from kitbuild.audit.auditor import Auditor
from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.core.report import Report
from kitbuild.formats import elf
from kitbuild.kit.kit import Kit

# After a library's own name may come auditwheel's checksum, a version, or a Python tag.
_LIBRARY = re.compile(r"(.+?)(?:-[0-9a-f]{8})*(?:-[\d.]+|\.cpython-[\w-]+|\.abi3)?(\.a|\.so)(?:\.[\w.]+)?")


class _Interface(NamedTuple):
    """A kit's libraries. Their keys do not depend on versions, so that a new version meets the old one."""

    symbols: dict[tuple[str, str], str]  # the file, by library and symbol
    sonames: dict[str, dict[str, str]]  # the file, by library and SONAME
    floor: dict[str, str | None]


def differences(a: Kit, b: Kit, scratch: Path) -> Report:
    old, new = _read(a, scratch / "a"), _read(b, scratch / "b")

    def only_in(one: _Interface, other: _Interface) -> list[dict[str, str]]:
        keys = sorted(one.symbols.keys() - other.symbols.keys())
        return [{"file": one.symbols[key], "symbol": key[1]} for key in keys]

    return {
        "added": only_in(new, old),
        "removed": only_in(old, new),
        "sonames": [
            {"file": file, "a": soname, "b": ", ".join(new.sonames.get(library, ())) or None}
            for library, sonames in old.sonames.items()
            for soname, file in sonames.items()
            if soname not in new.sonames.get(library, ())
        ],
        "floor": [
            {
                "name": name,
                "a": before,
                "b": after,
                "raised": floor.newest([before or "", after or ""]) == after,
            }
            for name, before in old.floor.items()
            if before != (after := new.floor[name])
        ],
    }


def _read(kit: Kit, scratch: Path) -> _Interface:
    parts = Auditor(kit.path, scratch, kit.manifest.arch).parts
    least = floor.measure(parts, None)  # from the files, because older manifests do not record it
    found = _Interface({}, {}, {"glibc": least.glibc, "libstdc++": least.libstdcxx})
    for part in parts:
        for name, binary in part.binaries.items():
            if library := _library_key(part, name):
                with open(part.root / name, "rb") as file:
                    exports = elf.read(file, symbols=True).exports
                found.symbols.update({(library, symbol): part.label(name) for symbol in exports})
                # Programs never name the libraries in a wheel, and auditwheel renames them in each build.
                if binary.soname and not isinstance(part, WheelContents):
                    found.sonames.setdefault(library, {})[binary.soname] = name
    return found


def _library_key(part: Contents, name: str) -> str | None:
    """None for a program, and for what only the kit's checks use."""
    match = _LIBRARY.fullmatch(re.sub(r"^lib64/", "lib/", name))
    if not match or name.startswith("tests/"):
        return None
    wheel = f"{part.wheel.name.partition('-')[0]}:" if isinstance(part, WheelContents) else ""
    return wheel + match[1] + match[2]
