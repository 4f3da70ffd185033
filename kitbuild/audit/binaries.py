"""Finds the ELF files of a kit, including those inside its wheels."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kitbuild.formats import elf, wheels


class KitBinary(NamedTuple):
    """One ELF file of a kit."""

    name: str  # relative to the kit; a wheel counts as a directory
    binary: elf.Binary
    in_wheel: bool = False


def binaries_in(kit: Path) -> Iterator[KitBinary]:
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
            elif binary := read_elf(entry.path):
                yield KitBinary(os.path.relpath(entry.path, kit), binary)


def read_elf(path: str) -> elf.Binary | None:
    with suppress(OSError, elf.NotElf), open(path, "rb", buffering=0) as file:
        if file.read(len(elf.ELF_MAGIC)) == elf.ELF_MAGIC:
            return elf.read(file)
    return None


def _wheel_binaries(path: str, name: str) -> Iterator[KitBinary]:
    import tempfile

    # Skip unreadable files: they cannot be loaded either, and the wheel and elf checks report them.
    with suppress(wheels.BadWheel), wheels.opened(Path(path)) as wheel:
        for member in wheel.infolist():
            with wheel.open(member) as packed:
                if packed.read(len(elf.ELF_MAGIC)) != elf.ELF_MAGIC:
                    continue
                # Use a copy: each backward seek in a compressed member decompresses it from the start.
                with tempfile.TemporaryFile() as file, suppress(elf.NotElf):
                    file.write(elf.ELF_MAGIC)
                    shutil.copyfileobj(packed, file, 1 << 20)
                    yield KitBinary(f"{name}/{member.filename}", elf.read(file), in_wheel=True)
