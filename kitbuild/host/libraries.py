"""Finds libraries as the dynamic loader does. It runs no target code, so it works for any architecture."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from kitbuild.core import process
from kitbuild.formats import elf

_SYSTEM_DIRS = ("lib/{arch}-linux-gnu", "usr/lib/{arch}-linux-gnu", "lib64", "usr/lib64", "lib", "usr/lib")
_MACHINES = {"x86_64": 62, "aarch64": 183}
_LINKER_SCRIPT = re.compile(rb"\b(INPUT|GROUP)\s*\(")


class LibrarySearch:
    """The dynamic loader's search path for one architecture. `sysroots` are the emulator's."""

    def __init__(self, arch: str, sysroots: Sequence[str] = ()) -> None:
        self._system = [directory.format(arch=arch) for directory in _SYSTEM_DIRS]
        self._sysroots = sysroots

    def candidates(self, name: str, directories: Sequence[str]) -> Iterator[str]:
        """Files with that name, in search order. The loader uses the first of the right architecture."""
        sysroots = [os.path.join(root, directory) for root in self._sysroots for directory in self._system]
        yield from _files(name, [*directories, *sysroots])
        yield from (path for cached, path in self._cache if cached == name)
        yield from _files(name, [f"/{directory}" for directory in self._system])

    def for_linking(self, name: str, directories: Sequence[str]) -> Iterator[str]:
        """Like `candidates`, plus files that only the linker finds, or the loader after ldconfig runs."""
        yield from self.candidates(name, directories)
        listings = map(Path.read_bytes, sorted(Path("/etc/ld.so.conf.d").glob("*.conf")))
        listed = [os.fsdecode(line) for text in listings for line in text.splitlines() if line[:1] == b"/"]
        yield from _files(name, ["/usr/local/lib64", "/usr/local/lib", *listed])

    def real_files(self, name: str) -> Iterator[str]:
        """Like `candidates`, for the name of the file to which a library's links lead."""
        paths = [*self.candidates(name, []), *(path for _, path in self._cache)]
        return (path for path in map(os.path.realpath, paths) if os.path.basename(path) == name)

    @functools.cached_property
    def _cache(self) -> list[tuple[str, str]]:
        ldconfig = shutil.which("ldconfig", path="/sbin:/usr/sbin:/bin:/usr/bin")
        listing = os.fsdecode(process.capture([ldconfig, "-p"]).stdout) if ldconfig else ""
        return re.findall(r"^\t(\S+) .* => (.+)$", listing, re.MULTILINE)


def is_library(path: str, arch: str) -> bool:
    """Whether the file is an ELF file or static library for `arch`, or a linker script."""
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(4096)
        if start.startswith(elf.ELF_MAGIC) and arch in _MACHINES:  # pyelftools is slow to import
            return int.from_bytes(start[18:20], "little") == _MACHINES[arch]
        if not start.startswith((elf.ELF_MAGIC, elf.ARCHIVE_MAGIC)):
            return ".so." not in os.path.basename(path) and _LINKER_SCRIPT.search(start) is not None
        with suppress(elf.NotElf):
            return elf.read(file).archs == {arch} or arch not in _MACHINES
        return start == elf.ARCHIVE_MAGIC  # glibc has empty archives, such as libpthread.a
    return False


def _files(name: str, directories: Sequence[str]) -> Iterator[str]:
    return filter(os.path.isfile, (os.path.join(directory, name) for directory in directories))
