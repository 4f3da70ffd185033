"""Where a kit's ELF files look for their libraries, and which of the host's they find."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from kitbuild.core.files import sha256_file
from kitbuild.formats import elf, wheels
from kitbuild.host.libraries import LibrarySearch
from kitbuild.runtime.context import StepContext

_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")


class _Found(NamedTuple):
    name: str  # below the kit; a wheel counts as a directory
    binary: elf.Binary
    in_wheel: bool = False


def leaks(kit: Path, forbidden: Sequence[str]) -> list[str]:
    """A problem for each path into a `forbidden` directory, in any ELF file of the kit or of its wheels."""
    return [leak for found in _binaries(kit) for leak in leaks_of(found.name, found.binary, forbidden)]


def leaks_of(name: str, binary: elf.Binary, forbidden: Sequence[str]) -> list[str]:
    fields = {
        "RPATH": binary.rpath,
        "RUNPATH": binary.runpath,
        "needed library": binary.needed,
        "interpreter": (binary.interpreter,),
    }
    return [
        f"{name} has the {field} {path}, in a directory of the build; link it with a run path from $ORIGIN"
        for field, paths in fields.items()
        for path in paths
        if os.path.isabs(path) and any(_is_inside(path, directory) for directory in forbidden)
    ]


def _is_inside(path: str, directory: str) -> bool:
    return any(
        Path(form(path)).is_relative_to(form(directory)) for form in (os.path.normpath, os.path.realpath)
    )


def host_libraries(kit: Path, context: StepContext) -> list[dict[str, Any]]:
    """The libraries outside the kit that its ELF files need, and those that these need in turn."""
    kit = kit.resolve()
    binaries = list(_binaries(kit))
    if not binaries:
        return []
    loader = _Loader(context)
    own_names = {os.path.basename(found.name) for found in binaries}
    wheel_names = {os.path.basename(found.name) for found in binaries if found.in_wheel}
    libraries: set[tuple[str, str]] = set()
    waiting: list[tuple[_Found, list[str]]] = [(found, []) for found in binaries]
    while waiting:
        (user, binary, in_wheel), inherited = waiting.pop()
        rpath = [*_expand(binary.rpath, kit / user), *inherited]
        directories = [*([] if binary.runpath else rpath), *loader.library_path]
        directories += _expand(binary.runpath, kit / user)
        for name in binary.needed:
            if in_wheel and name in wheel_names:
                continue
            path, library = loader.find(name, directories, binary.archs)
            if library is None:
                if name not in own_names:
                    libraries.add((name, ""))
            elif not Path(os.path.realpath(path)).is_relative_to(kit) and (name, path) not in libraries:
                libraries.add((name, path))
                waiting.append((_Found(path, library), rpath))
    # The loader finds a library once, by way of any file that needs it.
    resolved = {name for name, path in libraries if path}
    files = {
        (name, path and os.path.realpath(path)) for name, path in libraries if path or name not in resolved
    }
    return [
        {"name": name, "path": path or None, "sha256": sha256_file(path) if path else None}
        for name, path in sorted(files)
    ]


class _Loader:
    """Finds and reads the libraries that a check's programs would load."""

    def __init__(self, context: StepContext) -> None:
        self.library_path = [
            directory for directory in context.env.get("LD_LIBRARY_PATH", "").split(":") if directory
        ]
        runner = context.runner
        sysroots = [value for option, value in zip(runner, runner[1:]) if option == "-L"]
        self._search = functools.cache(lambda arch: LibrarySearch(arch, sysroots))
        self._known: dict[str, elf.Binary | None] = {}

    def find(self, name: str, directories: list[str], archs: frozenset[str]) -> tuple[str, elf.Binary | None]:
        for path in self._search(min(archs)).candidates(name, directories):
            if path not in self._known:
                self._known[path] = _read(path)
            library = self._known[path]
            if library and library.archs == archs:
                return path, library
        return "", None


def _expand(entries: Sequence[str], file: Path) -> list[str]:
    directories = (_ORIGIN.sub(lambda _: str(file.parent), entry) for entry in entries)
    return [directory for directory in directories if os.path.isabs(directory)]


def _binaries(kit: Path) -> Iterator[_Found]:
    directories = [str(kit)]
    while directories:
        with os.scandir(directories.pop()) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                directories.append(entry.path)
            elif not entry.is_file(follow_symlinks=False):
                continue
            elif entry.name.endswith(".whl"):
                yield from _wheel_binaries(entry.path, os.path.relpath(entry.path, kit))
            elif binary := _read(entry.path):
                yield _Found(os.path.relpath(entry.path, kit), binary)


def _read(path: str) -> elf.Binary | None:
    with suppress(OSError, elf.NotElf), open(path, "rb", buffering=0) as file:
        if file.read(len(elf.ELF_MAGIC)) == elf.ELF_MAGIC:
            return elf.read(file)
    return None


def _wheel_binaries(path: str, name: str) -> Iterator[_Found]:
    import tempfile

    # What cannot be read cannot be loaded either; the wheel and elf checks report such files.
    with suppress(wheels.BadWheel), wheels.opened(Path(path)) as wheel:
        for member in wheel.infolist():
            with wheel.open(member) as packed:
                if packed.read(len(elf.ELF_MAGIC)) != elf.ELF_MAGIC:
                    continue
                # A copy, because each step back in a compressed member unpacks it from its start.
                with tempfile.TemporaryFile() as file, suppress(elf.NotElf):
                    file.write(elf.ELF_MAGIC)
                    shutil.copyfileobj(packed, file, 1 << 20)
                    yield _Found(f"{name}/{member.filename}", elf.read(file), in_wheel=True)
