"""Local sources, which are read in place: `path:`, and files given with --source."""

from __future__ import annotations

import os
from pathlib import Path

from kitbuild.core.files import key_of, sha256_file
from kitbuild.recipe.model import PathSource
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.layout import FileSnapshot, Layout
from kitbuild.sources.lock import Pin
from kitbuild.sources.origin import Origin, Target
from kitbuild.trees.disk import select
from kitbuild.trees.hashing import hash_cache
from kitbuild.trees.index import Snapshot, file_blob_id

_EXCLUDED = ("/.git", "/__pycache__")


class PathOrigin(Origin):
    """A local directory or file, read in place.

    Example: {path: directory}
    """

    kind = "path"

    def __init__(self, name: str, source: PathSource, target: Target, path: str = "") -> None:
        self.address = source.path
        self._path = source.locate(path or source.path).absolute()
        self.location = str(self._path)
        self._skip = target.skip
        self._snapshot: Snapshot

    def resolve(self, fetch: Fetch) -> Pin:
        if self._path.is_dir():
            skipped = {form(path) for path in self._skip for form in (os.path.abspath, os.path.realpath)}
            with hash_cache(fetch.cache, os.path.realpath(self._path), file_blob_id) as digest:

                def is_excluded(path: str) -> bool:
                    fetch.stop_if_cancelled()
                    return path.endswith(_EXCLUDED) or path in skipped

                self._snapshot = select(self._path, None, digest, is_excluded)
        elif self._path.is_file():
            executable = bool(self._path.stat().st_mode & 0o100)
            self._snapshot = FileSnapshot(self._path, self._path.name, executable, fetch)
        else:
            raise fetch.error(
                f"there is no file or directory {self._path}",
                f"Correct the path, or give another with --source {fetch.name}=PATH.",
            )
        return Pin()

    def id(self, pin: Pin) -> str:
        return key_of("path", self._snapshot.index())

    def snapshot(self, pin: Pin, fetch: Fetch) -> Snapshot:
        return self._snapshot


class LocalFileOrigin(Origin):
    """A local archive, wheel or other file that overrides a source."""

    kind = "path"

    def __init__(self, file: Path, layout: Layout) -> None:
        self.address = self.location = str(file)
        self.file = file.name
        self._file = file
        self._layout = layout

    def resolve(self, fetch: Fetch) -> Pin:
        with hash_cache(fetch.cache, str(self._file), sha256_file) as digest:
            return Pin(sha256=digest(str(self._file)))

    def id(self, pin: Pin) -> str:
        return self._layout.id(pin.sha256)

    def snapshot(self, pin: Pin, fetch: Fetch) -> Snapshot:
        def unchanged() -> Path:
            if self.resolve(fetch) != pin:
                raise fetch.error(f"{self._file} changed during this run", "Run the command again.")
            return self._file

        return self._layout.snapshot(pin.sha256, unchanged, fetch)
