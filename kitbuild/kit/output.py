"""Finished kits: in the cache by key, and in the directory where the user wants one."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.files import fresh_dir, locked, remove, sha256_file, write_json
from kitbuild.kit import manifest as manifests
from kitbuild.kit.manifest import MANIFEST, PROVENANCE, SBOM, SUMS, Manifest
from kitbuild.trees.disk import scan
from kitbuild.trees.hashing import hash_cache

# Inside a directory that cannot be renamed: the new kit while it is copied, and while it is moved into place.
_ARRIVING, _MOVING_IN = ".kitbuild-new", ".kitbuild-moving"


def write_documents(kit: Path, manifest: Manifest) -> None:
    from kitbuild.kit import attestations

    documents = {
        MANIFEST: {"format": manifest.format, **msgspec.to_builtins(manifest)},
        SBOM: attestations.bill_of_materials(manifest),
        PROVENANCE: attestations.provenance(manifest),
    }
    for name, content in documents.items():
        write_json(kit / name, content)
    hashes = {name: {"sha256": sha256_file(kit / name)} for name in documents}
    (kit / SUMS).write_bytes(manifests.checksum_list({**manifest.files, **hashes}))


class Store:
    """The caller holds `held` while it uses an entry."""

    def __init__(self, cache: Cache, key: str) -> None:
        self._cache = cache
        self.directory = cache.area("kits") / key[:32]

    @contextmanager
    def held(self) -> Iterator[None]:
        with locked(self._cache.lock_file(f"kit-{self.directory.name}")):
            yield

    def find(self) -> Manifest | None:
        """None also when the kit is damaged."""
        with suppress(UsageError):
            manifest = manifests.read(self.directory)
            if not _differences(self._cache, self.directory, manifest):
                os.utime(self.directory)
                return manifest
        return None

    def take(self, kit: Path) -> None:
        remove(self.directory)
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        kit.rename(self.directory)


class OutputDir:
    """A directory that is absent, empty or an unmodified kit. Only a default one may have lost files."""

    def __init__(self, cache: Cache, directory: Path, *, is_default: bool) -> None:
        self._cache, self.directory, self._is_default = cache, directory, is_default

    def inspect(self) -> Manifest | None:
        """The kit that is there. Refuses a directory that holds anything of the user's."""
        directory = self.directory
        hint = "Move it away, or choose another directory with --out."
        if directory == self._cache.root or self._cache.root in directory.parents:
            raise UsageError(f"{directory} is inside the cache", "Choose another directory with --out.")
        existing = next(each for each in (directory, *directory.parents) if os.path.lexists(each))
        if not existing.is_dir():
            raise UsageError(f"cannot make the kit {directory}: {existing} is not a directory", hint)
        names = set(os.listdir(directory)) if existing == directory else set()
        if not names - {_ARRIVING} or _MOVING_IN in names:
            return None
        try:
            manifest = manifests.read(directory)
        except manifests.Unreadable:
            raise UsageError(f"{directory} holds files and is not a kit", hint) from None
        found = _differences(self._cache, directory, manifest)
        found = {path: how for path, how in found.items() if not path.startswith(_ARRIVING)}
        if found and not (self._is_default and set(found.values()) == {"missing"}):
            raise UsageError(f"the kit {directory} was modified: {manifests.summarise(found)}", hint)
        return None if found else manifest

    def require_writable(self) -> None:
        existing = next(each for each in (self.directory, *self.directory.parents) if each.exists())
        if not os.access(existing, os.W_OK | os.X_OK):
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

    def receive(self, kit: Path, manifest: Manifest) -> None:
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
                files = {path: path for path in manifest.files}
                scan(kit, lambda path: "").export(files, fresh_dir(arriving))
                write_documents(arriving, manifest)
                self.inspect()  # hours may have passed
                if fixed:
                    _move_contents(arriving, directory)
                else:
                    _exchange(arriving, directory)
            finally:
                remove(arriving)


def _differences(cache: Cache, kit: Path, manifest: Manifest) -> dict[str, str]:
    with hash_cache(cache, f"kit {kit}", sha256_file) as hasher:
        return manifests.differences(kit, manifest, hasher)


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
