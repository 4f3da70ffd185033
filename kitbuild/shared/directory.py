"""A shared cache in a directory, usually on NFS. It takes no locks: every change is one rename."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from kitbuild.core.errors import KitbuildError
from kitbuild.core.files import replacing
from kitbuild.kit import tarball
from kitbuild.kit.manifest import Manifest
from kitbuild.shared.cache import STEM, CacheError, Entry, SharedCache, stem
from kitbuild.sources.fetching import Fetch

INDEX = "kitbuild-index.json"  # a web server cannot list the directory
_ABANDONED_SECONDS = 86400


class Index(msgspec.Struct):
    format: int
    kits: list[Entry]


def parse_index(content: bytes) -> list[Entry]:
    """Raises ValueError."""
    try:
        return msgspec.convert(json.loads(content), Index).kits
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(error) from None


class DirectoryCache(SharedCache):
    is_remote = False
    is_writable = True

    @property
    def _root(self) -> Path:
        return Path(self._address)

    def entries(self, name: str, fetch: Fetch) -> list[Entry]:
        with self._reaching():
            return [each for each in self._listing(self._files()) if name in ("", each.name)]

    def has(self, name: str, key: str, fetch: Fetch) -> bool:
        with self._reaching():
            os.stat(f"{self._root}/.")  # an unmounted share is not a miss
            return self.file(name, key).exists()

    def download(self, name: str, key: str, scratch: Path, fetch: Fetch) -> Path:
        with self._reaching(), open(self.file(name, key), "rb"):
            return self.file(name, key)

    def prepare_upload(self, fetch: Fetch) -> None:
        with self._reaching():
            if not self._root.exists():
                self._root.mkdir(exist_ok=True)
                fetch.reporter.note(f"created the directory {self}")
            if not os.access(f"{self._root}/.", os.W_OK | os.X_OK):
                raise CacheError("it is not a directory that you can write to", "Check its permissions.")

    def upload(self, manifest: Manifest, write: Callable[[Path], None], fetch: Fetch) -> None:
        with self._reaching():
            with self._replacing(self.file(manifest.name, manifest.key), large=True) as partial:
                write(partial)
            self._update_index(fetch)

    def remove(self, entries: list[Entry], fetch: Fetch) -> None:
        """Also deletes what killed uploads left. A newer partial file may belong to another host."""
        with self._reaching():
            for entry in entries:
                self.file(entry.name, entry.key).unlink(missing_ok=True)
            for partial in self._root.glob(".*.kitbuild-partial-*"):
                with suppress(FileNotFoundError):
                    if partial.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                        partial.unlink()
            self._update_index(fetch)

    def file(self, name: str, key: str) -> Path:
        return self._root / f"{stem(name, key)}{tarball.SUFFIX}"

    def _files(self) -> dict[Path, tuple[int, int]]:
        """The size and time of each tarball."""
        found = {}
        for file in sorted(self._root.iterdir()):
            if file.name.endswith(tarball.SUFFIX) and STEM.fullmatch(file.name.removesuffix(tarball.SUFFIX)):
                with suppress(FileNotFoundError):
                    found[file] = (status := file.stat()).st_size, status.st_mtime_ns
        return found

    def _listing(self, files: dict[Path, tuple[int, int]]) -> list[Entry]:
        """Opens only the files that the index does not describe. It leaves out those that are not kits."""
        known: dict[Path, Entry] = {}
        with suppress(OSError, ValueError):
            indexed = parse_index((self._root / INDEX).read_bytes())
            known = {self.file(each.name, each.key): each for each in indexed}
        entries = []
        for file, stamp in files.items():
            with suppress(OSError, KitbuildError):
                is_known = file in known and (known[file].bytes, known[file].pushed) == stamp
                entry = known[file] if is_known else Entry.of(tarball.read_manifest(file), *stamp)
                entries += [entry] if self.file(entry.name, entry.key) == file else []
        return entries

    def _update_index(self, fetch: Fetch) -> None:
        """Whoever writes last looks again afterwards, so no other host's upload is lost."""
        written = None
        try:
            while (files := self._files()) != written:
                with self._replacing(self._root / INDEX) as partial:
                    partial.write_text(json.dumps(msgspec.to_builtins(Index(1, self._listing(files)))))
                written = files
        except PermissionError:  # another user's, in a sticky directory
            fetch.reporter.warn(
                f"cannot replace {self._root / INDEX}, so a web server's listing is out of date"
            )

    @contextmanager
    def _replacing(self, file: Path, *, large: bool = False) -> Iterator[Path]:
        """Whoever can read the directory can read the file, whatever the umask."""
        with replacing(file, large=large) as partial:
            yield partial
            partial.chmod(self._root.stat().st_mode & 0o044 | 0o600)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            hint = "Check that it is mounted, its permissions and its free space."
            raise CacheError(str(error.strerror or error), hint) from None
