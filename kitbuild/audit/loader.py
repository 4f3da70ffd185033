"""Finds the libraries of an ELF file as the dynamic loader would. It runs no code of the file."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.formats import elf
from kitbuild.host.libraries import LibrarySearch

ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


class Library(NamedTuple):
    """A library that the loader would choose."""

    path: str
    binary: elf.Binary


class Loader:
    """The loader of this host, or of the emulator with `sysroots`. `library_path` is that of the checks."""

    def __init__(self, sysroots: Sequence[str] = (), library_path: str = "") -> None:
        self._search = functools.cache(lambda arch: LibrarySearch(arch, sysroots))
        self._read = functools.cache(elf.read_if_binary)
        self._library_path = list(filter(None, library_path.split(":")))

    def find(self, name: str, file: Path, binary: elf.Binary) -> Library | None:
        """Searches without LD_LIBRARY_PATH, as for a user of the kit."""
        return self._first(name, expand_origin(binary.runpath or binary.rpath, file), binary)

    def find_in_checks(
        self, name: str, file: Path, binary: elf.Binary, inherited: Sequence[str] = ()
    ) -> Library | None:
        """`inherited` has the RPATH directories of the files that caused `file` to be loaded."""
        first = [] if binary.runpath else [*expand_origin(binary.rpath, file), *inherited]
        return self._first(name, [*first, *self._library_path, *expand_origin(binary.runpath, file)], binary)

    def real_files(self, name: str, binary: elf.Binary) -> set[str]:
        return set(self._search(min(binary.archs)).real_files(name))

    def _first(self, name: str, directories: Sequence[str], user: elf.Binary) -> Library | None:
        for path in self._search(min(user.archs)).candidates(name, directories):
            if (library := self._read(path)) and library.archs == user.archs:
                return Library(path, library)
        return None


def expand_origin(entries: Sequence[str], file: Path) -> list[str]:
    """The directories of a run path, without those that depend on the current directory."""
    directories = (ORIGIN.sub(lambda _: str(file.parent), entry) for entry in entries)
    return [directory for directory in directories if os.path.isabs(directory)]
