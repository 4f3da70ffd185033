"""Reads the architecture, dependencies and symbols of ELF files and static libraries.

Nothing is loaded or run.
"""

from __future__ import annotations

import io
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

ELF_MAGIC = b"\x7fELF"
ARCHIVE_MAGIC = b"!<arch>\n"
_MEMBER_HEADER = 60
_MACHINE_END = 20
# For each ELF class (32 or 64 bits), the struct formats of the header (type, section table offset, section
# count), a section (type, offset, size, link) and a symbol (name, info, other, section).
_LAYOUTS = {1: ("16xH14xI12xH", "4xI8xIII12x", "I8xBBH"), 2: ("16xH22xQ12xH", "4xI16xQQI20x", "IBBH16x")}
_RELOCATABLE, _SYMTAB, _DYNSYM, _VERSYM = 1, 2, 11, 0x6FFFFFFF
_VERSION_INDEX = 0x7FFF  # the top bit marks a version that is not the symbol's default
_LOCAL, _UNDEFINED = 0, 0
_HIDDEN = (1, 2)  # STV_INTERNAL, STV_HIDDEN
_EXECUTE = 1  # PF_X


class NotElf(Exception):
    """The file is not a valid ELF file or static library. The message follows the file's name."""


class Binary(NamedTuple):
    """The linking information of an ELF file or static library."""

    archs: frozenset[str]  # several only in a static library with mixed members
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    interpreter: str = ""
    soname: str = ""
    is_dynamic: bool = False  # a shared library, or a program that uses one
    alignment: int = 0  # the largest page size with which it can be loaded
    executable_stack: bool = False
    needed_versions: Mapping[str, tuple[str, ...]] = {}  # symbol versions, by library
    defined_versions: tuple[str, ...] = ()
    exports: frozenset[str] = frozenset()
    imports: frozenset[str] = frozenset()
    export_versions: frozenset[tuple[str, str]] = frozenset()  # a symbol and one of its versions


def read_if_binary(path: str) -> Binary | None:
    """Returns None for any other file, including a damaged or unreadable one."""
    with suppress(OSError, NotElf), open(path, "rb") as file:
        return read(file)
    return None


def read(file: IO[bytes], *, symbols: bool = False) -> Binary:
    """Parses a binary. `exports`, `imports` and `export_versions` are empty unless `symbols` is true."""
    file.seek(0)
    magic = file.read(len(ARCHIVE_MAGIC))
    if magic == b"!<thin>\n":
        raise NotElf("is a thin archive, which contains only the paths of its object files")
    if not magic.startswith((ELF_MAGIC, ARCHIVE_MAGIC)):
        raise NotElf("is neither an ELF file nor a static library")
    from elftools.common.exceptions import ELFError

    try:
        return _archive(file, symbols) if magic == ARCHIVE_MAGIC else _object(file, symbols)
    except (ELFError, ValueError, LookupError, OverflowError, AssertionError, struct.error) as error:
        raise NotElf(f"is damaged ({error})") from None


def _archive(file: IO[bytes], symbols: bool) -> Binary:
    archs: dict[bytes, frozenset[str]] = {}  # by the start of the header, which most members share
    exports: set[str] = set()
    imports: set[str] = set()
    for data in _members(file):
        if not data.startswith(ELF_MAGIC):
            continue
        if data[:_MACHINE_END] not in archs:
            archs[data[:_MACHINE_END]] = _linkage(io.BytesIO(data)).archs
        if symbols:
            defined, used = _symbols(io.BytesIO(data))
            exports.update(name for name, _ in defined)
            imports |= used
    if not archs:
        raise NotElf("is a static library with no ELF object in it")
    every_arch = frozenset(arch for names in archs.values() for arch in names)
    return Binary(every_arch, exports=frozenset(exports), imports=frozenset(imports - exports))


def _members(file: IO[bytes]) -> Iterator[bytes]:
    while header := file.read(_MEMBER_HEADER):
        size = header[48:58].strip()
        if not size.isdigit() or len(data := file.read(int(size))) < int(size):
            raise NotElf("is a damaged static library")
        yield data
        file.read(len(data) % 2)


def _object(file: IO[bytes], symbols: bool) -> Binary:
    binary = _linkage(file)
    exports, imports = _symbols(file) if symbols else ((), ())
    versions = dict(enumerate(binary.defined_versions[1:], 2))  # the first is the file's own name
    return binary._replace(
        exports=frozenset(name for name, _ in exports),
        imports=frozenset(imports),
        export_versions=frozenset((name, versions[index]) for name, index in exports if index in versions),
    )


def _linkage(file: IO[bytes]) -> Binary:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile
    from elftools.elf.segments import InterpSegment

    size = file.seek(0, os.SEEK_END)
    elf = ELFFile(file)
    arch = str(elf["e_machine"]).removeprefix("EM_").lower()
    tags: dict[str, list[str]] = {"needed": [], "rpath": [], "runpath": [], "soname": []}
    segments = list(elf.iter_segments())
    interpreter, is_dynamic = "", False
    for segment in segments:
        if not segment["p_filesz"]:
            continue  # for example, in a separate debug info file
        if segment["p_offset"] + segment["p_filesz"] > size:
            raise ValueError("truncated")
        if isinstance(segment, InterpSegment):
            interpreter = segment.get_interp_name()
        elif isinstance(segment, DynamicSegment):
            is_dynamic = True
            for tag in segment.iter_tags():
                name = str(tag["d_tag"]).removeprefix("DT_").lower()
                if name in tags and (text := getattr(tag, name)):
                    tags[name] += text.split(":") if name.endswith("path") else [text]
    stacks = [each["p_flags"] & _EXECUTE for each in segments if each["p_type"] == "PT_GNU_STACK"]
    needed_versions, defined_versions = _versions(elf) if is_dynamic else ({}, ())
    return Binary(
        frozenset([arch]),
        needed=tuple(tags["needed"]),
        rpath=tuple(tags["rpath"]),
        runpath=tuple(tags["runpath"]),
        interpreter=interpreter,
        soname="".join(tags["soname"][:1]),
        is_dynamic=is_dynamic,
        alignment=min((each["p_align"] for each in segments if each["p_type"] == "PT_LOAD"), default=0),
        # Without this segment, the stack is executable on x86_64 but not on aarch64.
        executable_stack=any(stacks) if stacks else is_dynamic and arch == "x86_64",
        needed_versions=needed_versions,
        defined_versions=defined_versions,
    )


def _versions(elf: ELFFile) -> tuple[dict[str, tuple[str, ...]], tuple[str, ...]]:
    """Returns the symbol versions that the file needs from each library, and those that it defines."""
    from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection

    needed, defined = {}, []
    for section in elf.iter_sections():
        if isinstance(section, GNUVerNeedSection):
            for library, versions in section.iter_versions():
                needed[str(library.name)] = tuple(each.name for each in versions)
        elif isinstance(section, GNUVerDefSection):
            defined = [next(iter(names)).name for _, names in section.iter_versions()]
    return needed, tuple(defined)


def _symbols(file: IO[bytes]) -> tuple[set[tuple[str, int]], set[str]]:
    """Returns the exports, each with the index of its version, and the imports.

    pyelftools would take minutes, because it creates an object for each symbol and section.
    """

    def part(offset: int, size: int) -> bytes:
        if offset + size > file.seek(0, os.SEEK_END):
            raise ValueError("truncated")
        file.seek(offset)
        return file.read(size)

    bits, order = part(4, 2)
    header, section, symbol = (struct.Struct("><"[order == 1] + layout) for layout in _LAYOUTS[bits])
    file_type, start, count = header.unpack(part(0, header.size))
    if start and not count:  # too many for the header's field
        count = section.unpack(part(start, section.size))[2]
    sections = list(section.iter_unpack(part(start, count * section.size)))
    # The static linker sees an object's hidden symbols too; the loader does not.
    unlinked = file_type == _RELOCATABLE
    exports, imports = set(), set()
    table = next((part(offset, size) for kind, offset, size, _ in sections if kind == _VERSYM), b"")
    versions = struct.unpack(f"{'><'[order == 1]}{len(table) // 2}H", table)
    for kind, offset, size, link in sections:
        if kind != (_SYMTAB if unlinked else _DYNSYM):
            continue
        names = part(*sections[link][1:3])
        for number, (at, info, other, section_index) in enumerate(symbol.iter_unpack(part(offset, size))):
            if info >> 4 == _LOCAL:
                continue
            name = names[at : names.index(0, at)].decode(errors="replace")
            if section_index == _UNDEFINED:
                imports.add(name)
            elif unlinked or other & 3 not in _HIDDEN:
                exports.add((name, versions[number] & _VERSION_INDEX if versions else 0))
    return exports, imports
