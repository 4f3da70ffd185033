"""Lists the host's libraries that a kit's ELF files load."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

import msgspec

from kitbuild.audit.binaries import KitBinary, read_elf
from kitbuild.core.files import sha256_file
from kitbuild.formats import elf
from kitbuild.host.libraries import LibrarySearch

_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


class HostLibrary(msgspec.Struct, frozen=True):
    """A library outside the kit. It has no path or checksum if it was not found."""

    name: str
    path: Optional[str]
    sha256: Optional[str]


def host_libraries(
    kit: Path, binaries: Sequence[KitBinary], library_path: str, sysroots: Sequence[str]
) -> list[HostLibrary]:
    """The libraries outside the kit that its ELF files need, directly or indirectly."""
    kit = kit.resolve()
    loader = _Loader(sysroots)
    own_names = {os.path.basename(found.name) for found in binaries}
    wheel_names = {os.path.basename(found.name) for found in binaries if found.in_wheel}
    libraries: set[tuple[str, str]] = set()
    waiting: list[tuple[KitBinary, list[str]]] = [(found, []) for found in binaries]
    while waiting:
        (user, binary, in_wheel), inherited = waiting.pop()
        rpath = [*_expand_origin(binary.rpath, kit / user), *inherited]
        directories = [*([] if binary.runpath else rpath), *filter(None, library_path.split(":"))]
        directories += _expand_origin(binary.runpath, kit / user)
        for name in binary.needed:
            if in_wheel and name in wheel_names:
                continue
            path, library = loader.find(name, directories, binary.archs)
            if library is None:
                if name not in own_names:
                    libraries.add((name, ""))
            elif not Path(os.path.realpath(path)).is_relative_to(kit) and (name, path) not in libraries:
                libraries.add((name, path))
                waiting.append((KitBinary(path, library), rpath))
    # The loader loads each library once, so it is not missing if any file that needs it can find it.
    resolved = {name for name, path in libraries if path}
    files = {
        (name, path and os.path.realpath(path)) for name, path in libraries if path or name not in resolved
    }
    return [
        HostLibrary(name, path or None, sha256_file(path) if path else None) for name, path in sorted(files)
    ]


class _Loader:
    """Finds and reads the libraries that a check's programs would load."""

    def __init__(self, sysroots: Sequence[str]) -> None:
        self._search = functools.cache(lambda arch: LibrarySearch(arch, sysroots))
        self._known: dict[str, elf.Binary | None] = {}

    def find(self, name: str, directories: list[str], archs: frozenset[str]) -> tuple[str, elf.Binary | None]:
        for path in self._search(min(archs)).candidates(name, directories):
            if path not in self._known:
                self._known[path] = read_elf(path)
            library = self._known[path]
            if library and library.archs == archs:
                return path, library
        return "", None


def _expand_origin(entries: Sequence[str], file: Path) -> list[str]:
    directories = (_ORIGIN.sub(lambda _: str(file.parent), entry) for entry in entries)
    return [directory for directory in directories if os.path.isabs(directory)]
