"""Snapshots whose content is in the cache. Each file's checksum is verified as the file is written."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from kitbuild.sources.fetching import Fetch
from kitbuild.trees.disk import CHUNK, parent_dirs, write_file
from kitbuild.trees.index import EMPTY_DIR, LINK, Index, IndexEntry, blob_id

_BATCH = 5000
_WRITERS = 2  # more threads would only wait for the GIL


class DamagedCacheEntry(Exception):
    """Content in the cache is missing or does not match its checksum."""


class CachedSnapshot(ABC):
    """Base class of snapshots that are read from the cache. It repairs a damaged entry once."""

    def __init__(self, index: Index, fetch: Fetch) -> None:
        self._index = index
        self._fetch = fetch

    def index(self) -> Index:
        return self._index

    def export(self, files: Mapping[str, str], directory: Path) -> None:
        empty = {name for name, origin in files.items() if self._index[origin].mode == EMPTY_DIR}
        for each in {name.rpartition("/")[0] for name in files} | empty:
            os.makedirs(f"{directory}/{each}", exist_ok=True)
        remaining = {f"{directory}/{name}": origin for name, origin in files.items() if name not in empty}
        if not remaining:
            return
        try:
            self._write_in_parallel(remaining)
        except DamagedCacheEntry:
            with self._fetch.running():
                self._repair()
            try:
                self._write({name: origin for name, origin in remaining.items() if not os.path.lexists(name)})
            except DamagedCacheEntry as error:
                raise self._fetch.error(
                    f"{error} is damaged in the cache, even after it was fetched again",
                    f"Check the disk that holds {self._fetch.cache.root}.",
                ) from None

    def _write_in_parallel(self, files: Mapping[str, str]) -> None:
        """Uses threads, because the kernel can create files in several directories at once.

        Creating the files takes most of the time.
        """
        if len(files) <= _BATCH:
            self._write(files)
            return
        from concurrent.futures import ThreadPoolExecutor

        items = list(files.items())
        pool = ThreadPoolExecutor(_WRITERS)
        try:
            list(
                pool.map(self._write, (dict(items[at : at + _BATCH]) for at in range(0, len(items), _BATCH)))
            )
        finally:
            pool.shutdown(cancel_futures=True)

    @abstractmethod
    def _write(self, files: Mapping[str, str]) -> None:
        """Writes files (full path -> path in the index) through `write_checked`."""

    @abstractmethod
    def _repair(self) -> None: ...


def write_checked(target: str, entry: IndexEntry, size: int, read: Callable[[int], bytes]) -> None:
    """Creates a file or link from the next `size` bytes.

    If the checksum is wrong, it raises DamagedCacheEntry and leaves no file.
    """
    if entry.mode == LINK:
        content = read(min(size, CHUNK))
        if blob_id(content) != entry.digest:
            raise DamagedCacheEntry(target)
        os.symlink(content, os.fsencode(target))
        return
    if not write_file(target, entry, size, _chunks(size, read)):
        raise DamagedCacheEntry(target)


def _chunks(size: int, read: Callable[[int], bytes]) -> Iterator[bytes]:
    while size > 0 and (chunk := read(min(size, CHUNK))):
        size -= len(chunk)
        yield chunk


def file_used_as_dir(index: Index) -> str | None:
    """Finds a file or link that has entries below it. Writing them could escape the tree."""
    return min(parent_dirs(index) & index.keys(), default=None)
