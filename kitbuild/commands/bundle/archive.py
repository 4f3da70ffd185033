"""Reads and writes the bundle file: a tar of the table of contents, its checksum and files/SHA256.

The table alone determines each file's offset. No name, link or mode is ever taken from a tar header.
"""

from __future__ import annotations

import copy
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from kitbuild.commands.bundle.contents import FORMAT, Blob, Contents
from kitbuild.core.errors import HostError, SourceError, UsageError
from kitbuild.core.files import expand_user, replacing, sha256_file, unwritable_part
from kitbuild.runtime.config import config_path, load_config

TABLE = "kitbuild-bundle.json"
_TABLE_CHECKSUM = "kitbuild-bundle.sha256"
_BLOCK = 512
_END = bytes(2 * _BLOCK)
_SIZE_FIELD = slice(124, 135)
_MAX_TABLE_BYTES = 16 << 20
_CHUNK = 1 << 20

Progress = Callable[[int, int], None]


class BundleWriter:
    """Writes a bundle. `add` only records a file's path, and `write` copies the files."""

    def __init__(self, destination: Path) -> None:
        self.destination = Path(os.path.realpath(os.path.expanduser(destination)))
        self._files: dict[Blob, Path] = {}
        self._require_replaceable()
        if directory := unwritable_part(self.destination.parent):
            raise UsageError(
                f"cannot write a bundle into {directory}", "Give --to a path in a writable directory."
            )

    def add(self, file: Path) -> Blob:
        blob = Blob(sha256_file(file), file.stat().st_size)
        self._files[blob] = file
        return blob

    def write(self, contents: Contents, progress: Progress) -> None:
        table = json.dumps(contents.table(), indent=1).encode() + b"\n"
        blobs = _in_order(contents)
        with self._replacing() as output:
            for name, data in ((TABLE, table), (_TABLE_CHECKSUM, _table_checksum(table))):
                output.write(_header(name, len(data)) + data + _padding(len(data)))
            for number, blob in enumerate(blobs):
                progress(number, len(blobs))
                output.write(_header(f"files/{blob.sha256}", blob.size))
                with open(self._files[blob], "rb") as file:
                    if not _copy(file, output, blob):
                        raise SourceError(f"{file.name} changed during this run", "Run the command again.")
                output.write(_padding(blob.size))
            output.write(_END)

    def _require_replaceable(self) -> None:
        if os.path.lexists(self.destination) and not _is_bundle(self.destination):
            raise UsageError(
                f"{self.destination} exists and is not a bundle, so it is not overwritten",
                "Give --to the name of a new file.",
            )

    @contextmanager
    def _replacing(self) -> Iterator[IO[bytes]]:
        try:
            with replacing(self.destination, large=True) as partial, open(partial, "wb") as output:
                yield output
                self._require_replaceable()
        except OSError as error:
            raise HostError(
                f"cannot write {self.destination}: {error.strerror}",
                "Free some space, or choose another --to.",
            ) from None


class BundleReader:
    """Reads a bundle. It verifies the table and the length on opening, and each file on extraction."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        self.path, self._file = path, file
        self._length = os.fstat(file.fileno()).st_size
        self.contents = self._read_table()
        self._require_within_limit()
        self._offsets: dict[Blob, int] = {}
        end = file.tell()
        for blob in _in_order(self.contents):
            self._offsets[blob] = end + _BLOCK
            end += _BLOCK + blob.size + len(_padding(blob.size))
        end += len(_END)
        if self._length < end:
            raise self.damaged(f"it is truncated, at {self._length:,} of {end:,} bytes")
        if self._length > end:
            raise self.damaged(f"it has {self._length:,} bytes, and was written with {end:,}")

    def part(self, contents: Contents) -> BundleReader:
        """A reader of the same file, for one of `contents.needs`."""
        reader = copy.copy(self)
        reader.contents = contents
        return reader

    def extract(self, blob: Blob, target: Path) -> Path:
        """`target` is a new file in a scratch directory."""
        self._file.seek(self._offsets[blob])
        with open(target, "xb") as output:
            if not _copy(self._file, output, blob):
                raise self.damaged(f"files/{blob.sha256} does not match its checksum")
        return target

    def damaged(self, how: str) -> SourceError:
        return SourceError(
            f"the bundle {self.path} is damaged: {how}",
            "Copy it again from the machine that created it, or create a new one with `kitbuild bundle`.",
        )

    def _read_table(self) -> Contents:
        try:
            table = self._member()
            data = json.loads(table)
            number = data.get("format") if isinstance(data, dict) else None
            if isinstance(number, int) and number != FORMAT:
                raise UsageError(
                    f"the bundle {self.path} has format {number}, and this kitbuild reads format {FORMAT}",
                    "Use the same version of kitbuild on both machines.",
                )
            if self._member() != _table_checksum(table):
                raise self.damaged("its table of contents does not match its checksum")
            return Contents.from_table(data)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            raise self.damaged(f"its table of contents is not valid ({error})") from None

    def _member(self) -> bytes:
        size = int(self._read(_BLOCK)[_SIZE_FIELD], 8)
        if not 0 <= size <= _MAX_TABLE_BYTES:
            raise ValueError(f"it is larger than {_MAX_TABLE_BYTES >> 20} MiB")
        return self._read(size + len(_padding(size)))[:size]

    def _read(self, size: int) -> bytes:
        data = self._file.read(size)
        if len(data) < size:
            raise self.damaged(f"it is truncated, at {self._length:,} bytes")
        return data

    def _require_within_limit(self) -> None:
        limit = load_config().unpack_limit_gb
        if unpacked_bytes(self.contents) > limit * 2**30:
            raise SourceError(
                f"the bundle {self.path} unpacks to more than the limit of {limit:g} GB",
                f"If you trust it, raise unpack_limit_gb in {config_path()}.",
            )


@contextmanager
def opened(path: Path) -> Iterator[BundleReader]:
    path = expand_user(path)
    if not path.exists():
        raise UsageError(f"there is no bundle {path}", "Check --bundle; `kitbuild bundle` creates one.")
    if not _is_bundle(path):
        raise UsageError(
            f"{path} is not a kitbuild bundle",
            "Give the file that `kitbuild bundle` wrote. If it was compressed since, decompress it.",
        )
    with open(path, "rb") as file:
        yield BundleReader(path, file)


def unpacked_bytes(contents: Contents) -> int:
    return sum(blob.size for blob in contents.blobs())


def _is_bundle(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with open(path, "rb") as file:
            return file.read(len(TABLE) + 1) == TABLE.encode() + b"\0"
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "Make it a readable file.") from None


def _in_order(contents: Contents) -> list[Blob]:
    return sorted(set(contents.blobs()), key=lambda blob: (blob.sha256, blob.size))


def _table_checksum(table: bytes) -> bytes:
    return f"{hashlib.sha256(table).hexdigest()}  {TABLE}\n".encode()


def _header(name: str, size: int) -> bytes:
    import tarfile

    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)  # one block, whatever the size


def _padding(size: int) -> bytes:
    return bytes(-size % _BLOCK)


def _copy(source: IO[bytes], target: IO[bytes], blob: Blob) -> bool:
    """Whether what was copied is `blob`."""
    digest, left = hashlib.sha256(), blob.size
    while left and (chunk := source.read(min(left, _CHUNK))):
        left -= len(chunk)
        digest.update(chunk)
        target.write(chunk)
    return digest.hexdigest() == blob.sha256
