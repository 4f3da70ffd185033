"""The cache directory, `$KITBUILD_HOME`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from kitbuild.core.errors import HostError, UsageError
from kitbuild.core.files import locked, nearest_existing, remove, supports_locks, write_atomically

# Each area holds entries that can be deleted one by one, and recreated.
AREAS = {
    "git": "git repositories",
    "downloads": "archives and wheels",
    "unpacked": "unpacked archives",
    "wheels": "packages of venv steps",
    "work": "work directories and their logs",
    "kits": "finished kits",
    "ccache": "compiler cache",
    "bazel": "Bazel's disk and repository caches",
    "bisect": "results of unfinished bisections",
    "digests": "saved file checksums",
    "scratch": "temporary directories",
}
# Other tools manage the contents of these, so each counts as a single entry.
WHOLE_AREAS = ("ccache", "bazel")


class Cache(NamedTuple):
    """The cache directory, with its areas and lock files."""

    root: Path

    @classmethod
    def default(cls) -> Cache:
        chosen = os.environ.get("KITBUILD_HOME")
        if not chosen:
            import platformdirs

            chosen = "~"
            with suppress(RuntimeError):
                chosen = platformdirs.user_cache_dir("kitbuild")
        if os.path.expanduser(chosen).startswith("~"):
            raise HostError("this user has no home directory for the cache", "Set KITBUILD_HOME or HOME.")
        root = os.path.realpath(os.path.expanduser(chosen))
        if os.pathsep in root:
            raise UsageError(
                f"the cache directory {root} contains a colon, so it cannot be used in PATH",
                "Set KITBUILD_HOME to a path without a colon.",
            )
        return cls(Path(root))._own_part()

    def _own_part(self) -> Cache:
        """Returns a subdirectory if this cache is another user's, or if locks cannot keep hosts apart."""
        parts = []
        with suppress(OSError):  # `in_use` reports a directory that cannot be used
            if self.tag.exists() and self.tag.stat().st_uid != os.geteuid():
                parts.append(f"user-{os.geteuid()}")
            with self._any_file() as file:
                if not supports_locks(file):
                    parts = [f"user-{os.geteuid()}", os.uname().nodename]
        return Cache(self.root / "-".join(parts))

    def _any_file(self) -> IO[bytes]:
        if self.tag.exists():
            return open(self.tag, "rb")
        import tempfile

        return tempfile.TemporaryFile(dir=nearest_existing(self.root))

    def area(self, name: str) -> Path:
        assert name in AREAS
        return self.root / name

    @property
    def tag(self) -> Path:
        """Marks the directory as a cache, for kitbuild and for backup programs."""
        return self.root / "CACHEDIR.TAG"

    def lock_file(self, name: str) -> Path:
        """The path of a lock. It is outside the entry, so deleting the entry does not release the lock."""
        return self.root / "locks" / name

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Holds a shared lock that prevents `kitbuild cache` from deleting shared entries."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            problem = "" if os.access(self.root, os.W_OK | os.X_OK) else "Permission denied"
        except OSError as error:
            problem = str(error.strerror)
        if problem:
            raise HostError(
                f"cannot write to the cache directory {self.root}: {problem}",
                "Set KITBUILD_HOME to a directory that you can write to.",
            )
        self.claim()
        with locked(self.lock_file("cache"), shared=True):
            yield

    def claim(self) -> None:
        """Tags the directory as kitbuild's cache.

        Rejects a directory in which an area's name is already used, because pruning would delete the user's
        files.
        """
        if self.tag.exists():
            return
        if not self.lock_file("").is_dir():
            for name in AREAS:
                # Another first run may have tagged it in the meantime.
                if self.area(name).exists() and not self.tag.exists():
                    message = f"{self.root} is not kitbuild's cache, but already contains '{name}'"
                    raise UsageError(message, "Set KITBUILD_HOME to a new or empty directory.")
        write_atomically(self.tag, b"Signature: 8a477f597d28d172789f06886806bc55\n")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty directory on the cache's file system, deleted afterwards."""
        directory = self.area("scratch") / os.urandom(8).hex()
        directory.mkdir(parents=True)
        try:
            yield directory
        finally:
            remove(directory)
