"""What an ELF file or a static library says about itself. Nothing is loaded or run."""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

ELF_MAGIC = b"\x7fELF"
ARCHIVE_MAGIC = b"!<arch>\n"
_MEMBER_HEADER = 60
_LOCAL, _UNDEFINED = 0, 0
_HIDDEN = (1, 2)  # STV_INTERNAL, STV_HIDDEN
_SPELLINGS = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64"}


class NotElf(Exception):
    """The message completes a sentence that starts with the file's name."""


class Binary(NamedTuple):
    archs: frozenset[str]  # several only in a static library with mixed members
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    interpreter: str = ""
    exports: frozenset[str] = frozenset()
    imports: frozenset[str] = frozenset()


def arch_name(text: str) -> str:
    """An architecture as `uname -m` spells it."""
    return _SPELLINGS.get(text.lower(), text.lower())


def read(file: IO[bytes], *, symbols: bool = False) -> Binary:
    """`exports` and `imports` stay empty without `symbols`."""
    file.seek(0)
    magic = file.read(len(ARCHIVE_MAGIC))
    if magic == ARCHIVE_MAGIC:
        return _archive(file, symbols)
    if magic == b"!<thin>\n":
        raise NotElf("is a thin archive, which only points at object files elsewhere")
    if not magic.startswith(ELF_MAGIC):
        raise NotElf("is neither an ELF file nor a static library")
    return _object(file, symbols)


def _archive(file: IO[bytes], symbols: bool) -> Binary:
    members = [_object(io.BytesIO(data), symbols) for data in _members(file) if data.startswith(ELF_MAGIC)]
    if not members:
        raise NotElf("is a static library with no ELF object in it")
    exports = frozenset(name for member in members for name in member.exports)
    return Binary(
        frozenset(arch for member in members for arch in member.archs),
        exports=exports,
        imports=frozenset(name for member in members for name in member.imports) - exports,
    )


def _members(file: IO[bytes]) -> Iterator[bytes]:
    while header := file.read(_MEMBER_HEADER):
        size = header[48:58].strip()
        if not size.isdigit() or len(data := file.read(int(size))) < int(size):
            raise NotElf("is a damaged static library")
        yield data
        file.read(len(data) % 2)


def _object(file: IO[bytes], symbols: bool) -> Binary:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        elf = ELFFile(file)
        binary = _linkage(elf, file.seek(0, os.SEEK_END))
        return _with_symbols(binary, elf) if symbols else binary
    except (ELFError, ValueError, OverflowError, AssertionError, struct.error) as error:
        raise NotElf(f"is a damaged ELF file ({error})") from None


def _linkage(elf: ELFFile, size: int) -> Binary:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.segments import InterpSegment

    found: dict[str, list[str]] = {"needed": [], "rpath": [], "runpath": []}
    interpreter = ""
    for segment in elf.iter_segments():
        if not segment["p_filesz"]:
            continue  # as in a file of debugging information
        if segment["p_offset"] + segment["p_filesz"] > size:
            raise ValueError("cut short")
        if isinstance(segment, InterpSegment):
            interpreter = segment.get_interp_name()
        elif isinstance(segment, DynamicSegment):
            for tag in segment.iter_tags():
                name = str(tag["d_tag"]).removeprefix("DT_").lower()
                if name in found:
                    found[name] += [getattr(tag, name)] if name == "needed" else getattr(tag, name).split(":")
    arch = str(elf["e_machine"]).removeprefix("EM_").lower()
    return Binary(
        frozenset([arch]), tuple(found["needed"]), tuple(found["rpath"]), tuple(found["runpath"]), interpreter
    )


def _with_symbols(binary: Binary, elf: ELFFile) -> Binary:
    # The static linker sees an object's hidden symbols too; the loader does not.
    unlinked = elf["e_type"] == "ET_REL"
    # pyelftools makes an object of each symbol, which takes minutes for TensorFlow's.
    layout = ("<" if elf.little_endian else ">") + ("IBBH16x" if elf.elfclass == 64 else "I8xBBH")
    exports, imports = set(), set()
    for table in elf.iter_sections("SHT_SYMTAB" if unlinked else "SHT_DYNSYM"):
        names = elf.get_section(table["sh_link"]).data()
        for start, info, other, section in struct.iter_unpack(layout, table.data()):
            if info >> 4 == _LOCAL:
                continue
            name = names[start : names.index(0, start)].decode(errors="replace")
            if section == _UNDEFINED:
                imports.add(name)
            elif unlinked or other & 3 not in _HIDDEN:
                exports.add(name)
    return binary._replace(exports=frozenset(exports), imports=frozenset(imports))
