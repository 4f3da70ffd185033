"""Reads the members of tar and zip files. It writes no files."""

from __future__ import annotations

import errno
import io
import lzma
import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, NamedTuple

from kitbuild.formats.source_files import HEADERS, SOURCES
from kitbuild.sources.fetching import BadArchive, DamagedArchive
from kitbuild.trees.index import EMPTY_DIR, LINK, file_mode

_UTF8_NAMES = 0x800
_UNIX_SYSTEMS = (3, 19)  # the zip format's numbers for Unix and macOS
_DOS_DIRECTORY = 0x10
_UNICODE_PATH_FIELD = 0x7075
_APPLE_DOUBLE = b"\0\5\x16\7"


class Member(NamedTuple):
    """One file, link or directory in an archive."""

    name: str
    mode: int  # as in an index; 0 for a device or a pipe
    size: int
    open: Callable[[], IO[bytes]]
    hard_link_to: str = ""  # the name of an earlier member


@contextmanager
def members(file: IO[bytes], check_size: Callable[[int], None], encoding: str) -> Iterator[Iterator[Member]]:
    """Iterates over an archive. `check_size` gets each member's size as early as the format allows."""
    start = file.read(262)
    file.seek(0)
    try:
        zipped = start.startswith((b"PK\3\4", b"PK\5\6")) and start[257:] != b"ustar"
        listed = (_zip_members if zipped else _tar_members)(file, check_size, encoding)
        yield (member for member in listed if not _is_macos_metadata(member))
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError) as error:
        raise DamagedArchive(f"is damaged or truncated ({error})") from None
    except (
        RuntimeError,
        KeyError,
        OverflowError,
    ) as error:  # encrypted, an unknown compression method, or a hard link with no target
        raise BadArchive(f"cannot be unpacked ({error})") from None
    except OSError as error:
        if error.errno not in (None, errno.EINVAL):  # EINVAL: a damaged offset
            raise
        raise DamagedArchive(f"is damaged or truncated ({error})") from None


def _is_macos_metadata(member: Member) -> bool:
    """macOS stores the attributes of a file NAME as ._NAME, beside it or under __MACOSX.

    Patches may expect those that tar would unpack. So only the harmful ones are left out: one beside the top
    directory hides it from `strip`, and a wildcard such as *.c would have one compiled.
    """
    *directories, name = member.name.removeprefix("./").split("/")
    if "__MACOSX" in (*directories, name) or (name == ".DS_Store" and not directories):
        return True
    is_harmful = not directories or name.endswith(SOURCES + HEADERS)
    if not (name.startswith("._") and is_harmful and stat.S_ISREG(member.mode)):
        return False
    with member.open() as content:
        return content.read(len(_APPLE_DOUBLE)) == _APPLE_DOUBLE


class _StrictHeader(tarfile.TarInfo):
    """A tar header that raises an error when it is damaged.

    On its own, tarfile treats a damaged header as the end of the archive and silently skips the rest.
    """

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> _StrictHeader:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ in ("EOFHeaderError", "EmptyHeaderError"):
                raise
            raise tarfile.ReadError(str(error)) from None


def _tar_members(file: IO[bytes], check_size: Callable[[int], None], encoding: str) -> Iterator[Member]:
    try:
        archive = tarfile.open(fileobj=file, tarinfo=_StrictHeader, encoding=encoding or None)  # noqa: SIM115
    except tarfile.ReadError:
        file.seek(0)
        page = ": it looks like a web page" if file.read(256).lstrip().startswith(b"<") else ""
        raise BadArchive(f"is not a complete zip or tar file, nor an RPM or deb package{page}") from None
    with archive:
        for info in archive:
            check_size(info.size)
            size, content = info.size, partial(_tar_content, archive, info)
            if info.issym():
                target = os.fsencode(info.linkname)
                yield Member(info.name, LINK, len(target), partial(io.BytesIO, target))
            elif info.isdir():
                yield Member(info.name, EMPTY_DIR, 0, io.BytesIO)
            elif info.isreg() or info.islnk():
                hard_link_to = info.linkname if info.islnk() else ""
                yield Member(info.name, file_mode(info.mode), size, content, hard_link_to)
            else:
                yield Member(info.name, 0, 0, io.BytesIO)
        # The checksum of the compressed stream is verified only when it is read to the end.
        while archive.fileobj and (rest := archive.fileobj.read(1 << 20)):
            check_size(len(rest))


def _tar_content(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    return archive.extractfile(info) or io.BytesIO()


def _zip_members(file: IO[bytes], check_size: Callable[[int], None], encoding: str) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            check_size(info.file_size)
        encoding = encoding or _guess_encoding(archive.infolist())
        for info in archive.infolist():
            name, unix = _zip_name(info, encoding), info.external_attr >> 16
            is_directory = name.endswith("/") or (info.external_attr & _DOS_DIRECTORY and not info.file_size)
            mode = EMPTY_DIR if is_directory else LINK if stat.S_ISLNK(unix) else file_mode(unix)
            yield Member(name, mode, info.file_size, partial(archive.open, info))


def _zip_name(info: zipfile.ZipInfo, encoding: str) -> str:
    name = _unicode_name(info) or _raw_name(info).decode(encoding, "surrogateescape")
    return name if info.create_system in _UNIX_SYSTEMS else name.replace("\\", "/")


def _raw_name(info: zipfile.ZipInfo) -> bytes:
    return info.orig_filename.encode("cp437")  # the encoding with which Python has read it


def _unicode_name(info: zipfile.ZipInfo) -> str:
    """The name, if the archive says that it is UTF-8, or repeats it as UTF-8 in an extra field."""
    if info.flag_bits & _UTF8_NAMES:
        return info.filename
    extra = info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack("<HH", extra[:4])
        if kind == _UNICODE_PATH_FIELD and extra[5:9] == struct.pack("<I", zlib.crc32(_raw_name(info))):
            return extra[9 : 4 + size].decode()
        extra = extra[4 + size :]
    return ""


def _guess_encoding(infos: list[zipfile.ZipInfo]) -> str:
    """Windows writes names in its local code page, and does not say which."""
    from_windows = [each for each in infos if each.create_system not in _UNIX_SYSTEMS]
    names = b"/".join(_raw_name(each) for each in from_windows if not _unicode_name(each))
    for encoding in ("utf-8", "gb2312"):  # GB2312, unlike GBK, rejects nearly all Western text
        with suppress(UnicodeDecodeError):
            names.decode(encoding)
            return encoding
    return "cp437"
