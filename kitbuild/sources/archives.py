"""Reads the members of tar and zip files. It writes no files."""

from __future__ import annotations

import calendar
import errno
import io
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, NamedTuple

from kitbuild.sources.fetching import BadArchive, DamagedArchive
from kitbuild.trees.index import EMPTY_DIR, LINK, file_mode

_UTF8_NAMES = 0x800


class Member(NamedTuple):
    """One file, link or directory in an archive."""

    name: str
    mode: int  # as in an index; 0 for a device or a pipe
    size: int
    mtime: int
    open: Callable[[], IO[bytes]]
    hard_link_to: str = ""  # the name of an earlier member


@contextmanager
def members(file: IO[bytes], check_size: Callable[[int], None]) -> Iterator[Iterator[Member]]:
    """Iterates over an archive. `check_size` gets each member's size as early as the format allows."""
    start = file.read(262)
    file.seek(0)
    try:
        zipped = start.startswith((b"PK\3\4", b"PK\5\6")) and start[257:] != b"ustar"
        yield _zip_members(file, check_size) if zipped else _tar_members(file, start, check_size)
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


def _tar_members(file: IO[bytes], start: bytes, check_size: Callable[[int], None]) -> Iterator[Member]:
    try:
        archive = tarfile.open(fileobj=file, tarinfo=_StrictHeader)  # noqa: SIM115
    except tarfile.ReadError:
        page = ": it looks like a web page" if start.lstrip().startswith(b"<") else ""
        raise BadArchive(f"is not a complete zip or tar file (plain, gzip, bzip2 or xz){page}") from None
    with archive:
        for info in archive:
            check_size(info.size)
            size, content = info.size, partial(_tar_content, archive, info)
            if info.issym():
                target = os.fsencode(info.linkname)
                yield Member(info.name, LINK, len(target), 0, partial(io.BytesIO, target))
            elif info.isdir():
                yield Member(info.name, EMPTY_DIR, 0, 0, io.BytesIO)
            elif info.isreg() or info.islnk():
                hard_link_to = info.linkname if info.islnk() else ""
                yield Member(info.name, file_mode(info.mode), size, int(info.mtime), content, hard_link_to)
            else:
                yield Member(info.name, 0, 0, 0, io.BytesIO)
        # The checksum of the compressed stream is verified only when it is read to the end.
        while archive.fileobj and (rest := archive.fileobj.read(1 << 20)):
            check_size(len(rest))


def _tar_content(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    return archive.extractfile(info) or io.BytesIO()


def _zip_members(file: IO[bytes], check_size: Callable[[int], None]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        for info in archive.infolist():
            check_size(info.file_size)
        for info in archive.infolist():
            # Without the flag, Python decodes the name as CP437, but zip on Linux stores the raw bytes.
            name = info.filename
            if not info.flag_bits & _UTF8_NAMES and name == info.orig_filename:
                name = os.fsdecode(name.encode("cp437"))
            unix = info.external_attr >> 16
            mode = EMPTY_DIR if name.endswith("/") else LINK if stat.S_ISLNK(unix) else file_mode(unix)
            year, month, *rest = info.date_time
            mtime = calendar.timegm((year, min(max(month, 1), 12), *rest))
            yield Member(name, mode, info.file_size, mtime, partial(archive.open, info))
