"""The cache folder, `$KITBUILD_HOME`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kitbuild.errors import HostError
from kitbuild.files import locked, remove

# Each area holds entries that can be deleted one by one, and made again.
AREAS = {
    "git": "git repositories",
    "downloads": "archives and wheels",
    "unpacked": "unpacked archives",
    "wheels": "packages of venv steps",
    "work": "work folders and their logs",
    "kits": "finished kits",
    "ccache": "compiler cache",
    "bazel": "Bazel's disk and repository caches",
    "digests": "remembered file hashes",
    "scratch": "temporary folders",
}


class Home(NamedTuple):
    root: Path

    @classmethod
    def default(cls) -> Home:
        chosen = os.environ.get("KITBUILD_HOME")
        if not chosen:
            import platformdirs

            chosen = platformdirs.user_cache_dir("kitbuild")
        return cls(Path(chosen).expanduser().resolve())

    def area(self, name: str) -> Path:
        assert name in AREAS
        return self.root / name

    def lock_file(self, name: str) -> Path:
        """Locks live apart from what they guard, so that deleting an entry frees nothing."""
        return self.root / "locks" / name

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `kitbuild cache` from deleting shared entries meanwhile."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            problem = "" if os.access(self.root, os.W_OK | os.X_OK) else "Permission denied"
        except OSError as error:
            problem = str(error.strerror)
        if problem:
            raise HostError(
                f"cannot write to the cache folder {self.root}: {problem}",
                "Set KITBUILD_HOME to a folder that you can write to.",
            )
        with locked(self.lock_file("cache"), shared=True):
            yield

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the cache's file system, deleted afterwards."""
        folder = self.area("scratch") / os.urandom(8).hex()
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            remove(folder)
