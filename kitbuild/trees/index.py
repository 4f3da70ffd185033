"""The index of a tree: one entry for each path. Modes and digests use git's format for every source."""

from __future__ import annotations

import hashlib
import os
import posixpath
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

FILE = 0o100644
EXECUTABLE = 0o100755
LINK = 0o120000
EMPTY_DIR = 0o040000


class IndexEntry(NamedTuple):
    """The mode and checksum of one file, link or empty directory."""

    mode: int
    digest: str  # git's blob id of the content or of a link's target; empty for a directory


Index = dict[str, IndexEntry]  # by relative path


class Snapshot(Protocol):
    """An immutable set of files that can be listed, and written to disk in whole or in part."""

    def index(self) -> Index: ...

    def export(self, files: Mapping[str, str], directory: Path) -> None:
        """Writes `files` (path below `directory` -> path in the index) as independent copies.

        Creates parent directories. Modes are 644 or 755, regardless of the umask.
        """


def file_mode(mode: int) -> int:
    """Git's mode for a regular file with these permissions."""
    return EXECUTABLE if mode & stat.S_IXUSR else FILE


def blob_hasher(size: int) -> hashlib._Hash:
    """Gives git's blob id once it has been updated with `size` bytes."""
    return hashlib.sha1(b"blob %d\0" % size)


def blob_id(content: bytes) -> str:
    digest = blob_hasher(len(content))
    digest.update(content)
    return digest.hexdigest()


def file_blob_id(path: str) -> str:
    with open(path, "rb", 0) as file:
        digest = blob_hasher(os.fstat(file.fileno()).st_size)
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()


def parents(path: str) -> Iterator[str]:
    """`a/b/c` gives `a/b`, then `a`."""
    while path := path.rpartition("/")[0]:
        yield path


def inside(path: str) -> str | None:
    """Normalizes a relative path (the root is ""). Returns None if the path escapes its root."""
    normal = posixpath.normpath(path)
    if normal.startswith(("/", "../")) or normal == "..":
        return None
    return "" if normal == "." else normal


def join(directory: str, path: str) -> str:
    return f"{directory}/{path}" if directory and path else directory or path
