"""Turns one downloaded or local file into a tree, unpacking it if necessary."""

from __future__ import annotations

import codecs
import fnmatch
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from kitbuild.core.errors import RecipeError
from kitbuild.core.files import key_of
from kitbuild.recipe.model import UrlSource
from kitbuild.sources.addresses import can_unpack, file_name, is_archive_name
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
    inner: str = ""
    encoding: str = ""
    keep_as: str = ""  # the name under which the archive itself lies among its contents

    @classmethod
    def of(cls, source: UrlSource, served_as: str = "") -> Layout:
        """`served_as` is the archive's name that the pin records, if it has one."""
        name = source.file or file_name(source.url)
        # These keys apply only to archives.
        implied = is_archive_name(name) or bool(source.only or source.inner) or source.strip is not None
        if implied if source.unpack is None else source.unpack:
            return cls.archive(name, source.strip, source.only).with_keys_of(source, name)
        name = inside(name) or "download"
        if can_unpack(served_as) and source.unpack is None and not (source.file or source.executable):
            # The file stays, because the recipe may have a step that unpacks it.
            return cls.archive(served_as, None, []).with_keys_of(source, name)._replace(keep_as=name)
        return cls(name, source.executable)

    @classmethod
    def archive(cls, name: str, strip: int | None, only: list[str]) -> Layout:
        if strip is None and name.endswith(".whl"):
            strip = 0
        return cls(strip=strip, only=tuple(sorted(set(only))))

    def with_keys_of(self, source: UrlSource, name: str) -> Layout:
        """Adds the source's `inner` and `encoding`. The file `name` may be the inner archive itself."""
        try:
            codecs.lookup(source.encoding or "utf-8")
        except LookupError:
            raise RecipeError(f"'{source.encoding}' is not an encoding", "Write it like `gbk`.") from None
        is_inner = fnmatch.fnmatchcase(name, source.inner.rpartition("/")[2])
        return self._replace(inner="" if is_inner else source.inner, encoding=source.encoding)

    def id(self, sha256: str) -> str:
        rare = (self.inner, self.encoding, self.keep_as)  # left out if unused, so that stored ids stay valid
        return key_of("file", sha256, *self[:4], *(rare if any(rare) else ()))

    def snapshot(self, sha256: str, content: Callable[[], Path], fetch: Fetch) -> Snapshot:
        """The file's tree. Raises BadArchive if it cannot be unpacked.

        The snapshot keeps `content`, and calls it again whenever it must repair the cache.
        """
        if self.file:
            return FileSnapshot(content(), self.file, self.executable, fetch)
        from kitbuild.sources.unpack import UnpackedSnapshot

        return UnpackedSnapshot(self.id(sha256), content, self, fetch)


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
