"""The output directory, where the user gets a copy of the kit."""

from __future__ import annotations

import fcntl
import os
import shutil
import stat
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
from kitbuild.kit.kit import Kit, format_modifications
from kitbuild.kit.manifest import MANIFEST, NotAKit

# Temporary names for the new kit while it is copied, and while it is moved into place.
# They are inside the output directory if that cannot be renamed.
_STAGING, _MOVING_IN = ".kitbuild-new", ".kitbuild-moving"


class OutputDir:
    """The output directory. It must be absent, empty or an unmodified kit.

    Only the default directory may also be a kit with missing files.
    """

    def __init__(self, cache: Cache, directory: Path, *, is_default: bool) -> None:
        self._cache, self.directory, self._is_default = cache, directory, is_default

    def inspect(self) -> Kit | None:
        """Returns the existing kit, if any. Rejects a directory that contains the user's own files."""
        directory = self.directory
        hint = "Move it away, or choose another directory with --out."
        if directory == self._cache.root or self._cache.root in directory.parents:
            raise UsageError(f"{directory} is inside the cache", "Choose another directory with --out.")
        existing = nearest_existing(directory)
        if not existing.is_dir():
            raise UsageError(f"cannot create the kit {directory}: {existing} is not a directory", hint)
        names = set(os.listdir(directory)) if existing == directory else set()
        if not names - {_STAGING} or _MOVING_IN in names:
            return None
        try:
            kit = Kit.open(directory)
        except NotAKit:
            raise UsageError(f"{directory} is not empty and is not a kit", hint) from None
        found = kit.modifications(self._cache)
        found = {path: how for path, how in found.items() if not path.startswith(_STAGING)}
        if found and not (self._is_default and set(found.values()) == {"missing"}):
            raise UsageError(f"the kit {directory} was modified: {format_modifications(found)}", hint)
        return None if found else kit

    def require_writable(self) -> None:
        if existing := unwritable_part(self.directory):
            raise UsageError(
                f"cannot write the kit: {existing} is read-only", "Choose another directory with --out."
            )

    def remove_leftovers(self) -> None:
        """Deletes the temporary directories that a killed `publish` left."""
        for left in (self.directory / _STAGING, self._sibling_staging_dir):
            if left.exists():
                with _directory_lock(self.directory.parent):
                    remove(left)

    @property
    def _sibling_staging_dir(self) -> Path:
        return self.directory.with_name(f".{self.directory.name}{_STAGING}")

    def publish(self, kit: Kit) -> None:
        """Replaces the directory's contents with a copy of `kit`, atomically where possible.

        A signature is kept only if the manifest is the one that was signed.
        """
        directory = self.directory
        directory.parent.mkdir(parents=True, exist_ok=True)
        cannot_rename = directory.is_dir() and (
            os.path.ismount(directory)
            or not os.access(directory.parent, os.W_OK)
            or os.path.samefile(directory, ".")
            or not _can_recreate(directory.stat())
        )
        staging = directory / _STAGING if cannot_rename else self._sibling_staging_dir
        with _directory_lock(directory.parent):
            try:
                fresh_dir(staging)
                if not cannot_rename:
                    _copy_permissions(directory, staging)
                if kit.is_signed and kit == Kit.open(kit.path):
                    kit.copy_to(staging)
                else:
                    kit.export(kit.manifest.files, staging)
                    Kit(staging, kit.manifest).write_documents()
                self.inspect()  # check again: the build may have taken hours
                if cannot_rename:
                    _move_contents(staging, directory)
                else:
                    _exchange(staging, directory)
            finally:
                remove(staging)


def _can_recreate(status: os.stat_result) -> bool:
    """Whether this user can create a directory with the same owner and group."""
    return status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())


def _copy_permissions(old: Path, new: Path) -> None:
    """The user may have made the directory for a team, with its own group, mode and access control list."""
    if old.is_dir():
        os.chown(new, -1, old.stat().st_gid)
        shutil.copystat(old, new)
    else:
        new.chmod(0o755 | new.stat().st_mode & stat.S_ISGID)


@contextmanager
def _directory_lock(directory: Path) -> Iterator[None]:
    """Locks the directory, if the file system supports it. This also excludes builds with other caches."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _exchange(new: Path, place: Path) -> None:
    """Swaps two directories. Afterwards `new` contains what was in `place`, if anything."""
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
    """Deletes the old manifest first and moves the new one last, so a partial kit never looks complete."""
    remove(place / _MOVING_IN)
    moving = new.rename(place / _MOVING_IN)
    for name in sorted(set(os.listdir(place)) - {_MOVING_IN}, key=lambda name: name != MANIFEST):
        remove(place / name)
    for name in sorted(os.listdir(moving), key=lambda name: name == MANIFEST):
        (moving / name).rename(place / name)
    moving.rmdir()
