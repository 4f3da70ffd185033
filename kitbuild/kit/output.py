"""The output directory, where the user gets a copy of the kit."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.files import (
    fresh_dir,
    nearest_existing,
    remove,
    unwritable_part,
)
from kitbuild.kit.kit import Kit, summarise
from kitbuild.kit.manifest import MANIFEST, NotAKit

# Inside a directory that cannot be renamed: the new kit while it is copied, and while it is moved into place.
_ARRIVING, _MOVING_IN = ".kitbuild-new", ".kitbuild-moving"


class OutputDir:
    """A directory that is absent, empty or an unmodified kit. Only a default one may have lost files."""

    def __init__(self, cache: Cache, directory: Path, *, is_default: bool) -> None:
        self._cache, self.directory, self._is_default = cache, directory, is_default

    def inspect(self) -> Kit | None:
        """The kit that is there. Refuses a directory that holds anything of the user's."""
        directory = self.directory
        hint = "Move it away, or choose another directory with --out."
        if directory == self._cache.root or self._cache.root in directory.parents:
            raise UsageError(f"{directory} is inside the cache", "Choose another directory with --out.")
        existing = nearest_existing(directory)
        if not existing.is_dir():
            raise UsageError(f"cannot make the kit {directory}: {existing} is not a directory", hint)
        names = set(os.listdir(directory)) if existing == directory else set()
        if not names - {_ARRIVING} or _MOVING_IN in names:
            return None
        try:
            kit = Kit.open(directory)
        except NotAKit:
            raise UsageError(f"{directory} holds files and is not a kit", hint) from None
        found = kit.modifications(self._cache)
        found = {path: how for path, how in found.items() if not path.startswith(_ARRIVING)}
        if found and not (self._is_default and set(found.values()) == {"missing"}):
            raise UsageError(f"the kit {directory} was modified: {summarise(found)}", hint)
        return None if found else kit

    def require_writable(self) -> None:
        if existing := unwritable_part(self.directory):
            raise UsageError(
                f"cannot write the kit: {existing} is read-only", "Choose another directory with --out."
            )

    def tidy(self) -> None:
        """Deletes what a killed `receive` left."""
        for left in (self.directory / _ARRIVING, self._beside):
            if left.exists():
                with _one_at_a_time(self.directory.parent):
                    remove(left)

    @property
    def _beside(self) -> Path:
        return self.directory.with_name(f".{self.directory.name}{_ARRIVING}")

    def receive(self, kit: Kit) -> None:
        """Puts a copy of `kit` here in one move."""
        directory = self.directory
        directory.parent.mkdir(parents=True, exist_ok=True)
        fixed = directory.is_dir() and (
            os.path.ismount(directory)
            or not os.access(directory.parent, os.W_OK)
            or os.path.samefile(directory, ".")
        )
        arriving = directory / _ARRIVING if fixed else self._beside
        with _one_at_a_time(directory.parent):
            try:
                kit.export(kit.manifest.files, fresh_dir(arriving))
                Kit(arriving, kit.manifest).write_documents()
                self.inspect()  # hours may have passed
                if fixed:
                    _move_contents(arriving, directory)
                else:
                    _exchange(arriving, directory)
            finally:
                remove(arriving)


@contextmanager
def _one_at_a_time(directory: Path) -> Iterator[None]:
    """Among builds with different caches too, where the file system can lock a directory."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _exchange(new: Path, place: Path) -> None:
    """Afterwards `new` holds what was in `place`, if anything."""
    if not place.exists():
        new.rename(place)
        return
    import ctypes

    at_cwd, rename_exchange = -100, 2
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    if not swap or swap(at_cwd, os.fsencode(new), at_cwd, os.fsencode(place), rename_exchange):
        # NFS cannot exchange, so for a moment there is no kit; the cache still has the new one.
        old = new.with_name(f"{new.name}-old")
        remove(old)
        place.rename(old)
        new.rename(place)
        old.rename(new)


def _move_contents(new: Path, place: Path) -> None:
    """The manifest goes first and comes last, so the directory is never taken for a whole kit meanwhile."""
    remove(place / _MOVING_IN)
    moving = new.rename(place / _MOVING_IN)
    for name in sorted(set(os.listdir(place)) - {_MOVING_IN}, key=lambda name: name != MANIFEST):
        remove(place / name)
    for name in sorted(os.listdir(moving), key=lambda name: name == MANIFEST):
        (moving / name).rename(place / name)
    moving.rmdir()
