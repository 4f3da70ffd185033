"""Turns one downloaded or local file into a tree, unpacking it if necessary."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from kitbuild.core.files import key_of
from kitbuild.recipe.model import UrlSource
from kitbuild.sources.addresses import file_name, is_archive_name
from kitbuild.sources.fetching import Fetch
from kitbuild.trees.disk import DirSnapshot
from kitbuild.trees.hashing import hash_cache
from kitbuild.trees.index import EXECUTABLE, FILE, Index, IndexEntry, Snapshot, file_blob_id, inside


class Layout(NamedTuple):
    """How a file becomes a tree: kept as one file, or unpacked with `strip` and `only`."""

    file: str = ""  # the name of a file that is not unpacked
    executable: bool = False
    strip: int | None = None
    only: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: UrlSource) -> Layout:
        name = source.file or file_name(source.url)
        # `only` and `strip` apply only to archives.
        implied = is_archive_name(name) or bool(source.only) or source.strip is not None
        if implied if source.unpack is None else source.unpack:
            return cls.archive(name, source.strip, source.only)
        return cls(inside(name) or "download", source.executable)

    @classmethod
    def archive(cls, name: str, strip: int | None, only: list[str]) -> Layout:
        if strip is None and name.endswith(".whl"):
            strip = 0
        return cls(strip=strip, only=tuple(sorted(set(only))))

    def id(self, sha256: str) -> str:
        return key_of("file", sha256, *self)

    def snapshot(self, sha256: str, content: Callable[[], Path], fetch: Fetch) -> Snapshot:
        """The file's tree. Raises BadArchive if it cannot be unpacked.

        The snapshot keeps `content`, and calls it again whenever it must repair the cache.
        """
        if self.file:
            return FileSnapshot(content(), self.file, self.executable, fetch)
        from kitbuild.sources.unpack import UnpackedSnapshot

        return UnpackedSnapshot(self.id(sha256), content, self.strip, self.only, fetch)


class FileSnapshot:
    """A snapshot that contains a single file."""

    def __init__(self, file: Path, name: str, executable: bool, fetch: Fetch) -> None:
        with hash_cache(fetch.cache, str(file), file_blob_id) as digest:
            entry = IndexEntry(EXECUTABLE if executable else FILE, digest(str(file)))
        self._name, self._entry, self._file = name, entry, file

    def index(self) -> Index:
        return {self._name: self._entry}

    def export(self, files: Mapping[str, str], directory: Path) -> None:
        alone = DirSnapshot(self._file.parent, {self._file.name: self._entry})
        alone.export(dict.fromkeys(files, self._file.name), directory)
