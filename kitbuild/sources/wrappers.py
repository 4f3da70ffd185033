"""Takes a tar file out of the formats that tarfile cannot read: zstd, lzip, deb and RPM."""

from __future__ import annotations

import lzma
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO

from kitbuild.core.errors import HostError
from kitbuild.sources.fetching import BadArchive, DamagedArchive, Fetch
from kitbuild.trees.disk import CHUNK

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_Chunks = Generator[bytes, None, None]
_MAX_LAYERS = 2  # a deb, and the zstd file in it


def unwrap(archive: Path, scratch: Path, fetch: Fetch) -> Path:
    """The archive in `archive`, written to `scratch`; or `archive` itself, if it has no wrapper."""
    limit = fetch.config().unpack_limit_gb
    for _ in range(_MAX_LAYERS):
        with open(archive, "rb", buffering=0) as file:
            start = os.pread(file.fileno(), 262, 0)
            read = next((read for magic, read in _FORMATS.items() if start.startswith(magic)), None)
            if not read or start[257:] == b"ustar":
                break
            archive = scratch / os.urandom(8).hex()
            with open(archive, "wb") as output, closing(read(file)) as chunks:
                for chunk in _checked(chunks):
                    output.write(chunk)
                    fetch.stop_if_cancelled()
                    if output.tell() > limit * 2**30:
                        raise BadArchive(f"unpacks to more than {limit:g} GB, the `unpack_limit_gb` setting")
    return archive


def _checked(chunks: _Chunks) -> Iterator[bytes]:
    try:
        yield from chunks
    except (zstd.ZstdError, lzma.LZMAError, EOFError, ValueError, IndexError) as error:
        raise DamagedArchive(f"is damaged or truncated ({error})") from None


def _zstd(file: IO[bytes]) -> _Chunks:
    window = zstd.DecompressionParameter.window_log_max  # raised for files made with `zstd --long`
    with zstd.ZstdFile(file, options={window: window.bounds()[1]}) as stream:
        yield from iter(partial(stream.read, CHUNK), b"")


def _lzip(file: IO[bytes]) -> _Chunks:
    """Each member is a header, a raw LZMA stream and a trailer. liblzma knows it only from 5.4 on."""
    while (header := file.read(6)).startswith(b"LZIP"):
        settings = {"id": lzma.FILTER_LZMA1, "dict_size": 1 << min(header[5] & 31, 29)}
        decoder, checksum, size = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[settings]), 0, 0
        while not decoder.eof:
            data = file.read(CHUNK) if decoder.needs_input else b""
            if decoder.needs_input and not data:
                raise EOFError("its lzip stream has no end")
            chunk = decoder.decompress(data, CHUNK)
            checksum, size = zlib.crc32(chunk, checksum), size + len(chunk)
            yield chunk
        file.seek(-len(decoder.unused_data), os.SEEK_CUR)
        if file.read(20)[:12] != struct.pack("<IQ", checksum, size):
            raise ValueError("its lzip checksum is wrong")


def _deb(file: IO[bytes]) -> _Chunks:
    """A deb is an ar file whose member data.tar has the files. RPM-based hosts have no dpkg-deb."""
    file.seek(8)
    while not (header := file.read(60)).startswith(b"data.tar"):
        if not header[48:58].strip().isdigit():
            raise EOFError("it has no data.tar")
        size = int(header[48:58])
        file.seek(size + size % 2, os.SEEK_CUR)
    left = int(header[48:58])
    while left > 0:
        if not (chunk := file.read(min(left, CHUNK))):
            raise EOFError("its data.tar is incomplete")
        left -= len(chunk)
        yield chunk


def _rpm(file: IO[bytes]) -> _Chunks:
    if not shutil.which("rpm2archive"):
        raise HostError("cannot unpack an RPM: there is no program rpm2archive", "Install the package rpm.")
    env = {**os.environ, "LC_ALL": "C.UTF-8"}  # in another locale it rejects names that are not ASCII
    with tempfile.TemporaryFile() as errors:
        command = ["rpm2archive", "-"]
        with subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, stderr=errors, env=env) as child:
            assert child.stdout
            yield from iter(partial(child.stdout.read, CHUNK), b"")
        if child.returncode:
            errors.seek(0)
            said = " ".join(errors.read(300).decode(errors="replace").split())
            raise ValueError(f"rpm2archive failed: {said or child.returncode}")


_FORMATS: dict[bytes, Callable[[IO[bytes]], _Chunks]] = {
    ZSTD_MAGIC: _zstd,
    b"\x50\x2a\x4d\x18": _zstd,  # pzstd starts with a skippable frame
    b"LZIP": _lzip,
    b"!<arch>\ndebian-binary": _deb,
    b"\xed\xab\xee\xdb": _rpm,
}
