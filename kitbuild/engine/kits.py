"""Finished kits: in the cache by key, and in the folder where the user wants one."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from kitbuild.engine import manifest as manifests
from kitbuild.engine.manifest import MANIFEST, PROVENANCE, SBOM, SUMS, Manifest
from kitbuild.errors import UsageError
from kitbuild.files import fresh_folder, locked, remove, sha256_file, write_json
from kitbuild.home import Home
from kitbuild.trees.digests import remembered
from kitbuild.trees.folder import scan

# Inside a folder that cannot be renamed: the new kit while it is copied, and while it is moved into place.
_ARRIVING, _MOVING_IN = ".kitbuild-new", ".kitbuild-moving"


def write_documents(kit: Path, manifest: Manifest) -> None:
    from kitbuild.engine import attestations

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

    def __init__(self, home: Home, key: str) -> None:
        self._home = home
        self.folder = home.area("kits") / key[:32]

    @contextmanager
    def held(self) -> Iterator[None]:
        with locked(self._home.lock_file(f"kit-{self.folder.name}")):
            yield

    def find(self) -> Manifest | None:
        """None also when the kit is damaged."""
        with suppress(UsageError):
            manifest = manifests.read(self.folder)
            if not _differences(self._home, self.folder, manifest):
                os.utime(self.folder)
                return manifest
        return None

    def take(self, kit: Path) -> None:
        remove(self.folder)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        kit.rename(self.folder)


class Destination:
    """A folder that is absent, empty or an unmodified kit. Only a default one may have lost files."""

    def __init__(self, home: Home, folder: Path, *, is_default: bool) -> None:
        self._home, self.folder, self._is_default = home, folder, is_default

    def inspect(self) -> Manifest | None:
        """The kit that is there. Refuses a folder that holds anything of the user's."""
        folder = self.folder
        hint = "Move it away, or choose another folder with --out."
        if folder == self._home.root or self._home.root in folder.parents:
            raise UsageError(f"{folder} is inside the cache", "Choose another folder with --out.")
        existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        if not existing.is_dir():
            raise UsageError(f"cannot make the kit {folder}: {existing} is not a folder", hint)
        names = set(os.listdir(folder)) if existing == folder else set()
        if not names - {_ARRIVING} or _MOVING_IN in names:
            return None
        try:
            manifest = manifests.read(folder)
        except manifests.Unreadable:
            raise UsageError(f"{folder} holds files and is not a kit", hint) from None
        found = _differences(self._home, folder, manifest)
        found = {path: how for path, how in found.items() if not path.startswith(_ARRIVING)}
        if found and not (self._is_default and set(found.values()) == {"missing"}):
            raise UsageError(f"the kit {folder} was modified: {manifests.summarise(found)}", hint)
        return None if found else manifest

    def insist_writable(self) -> None:
        existing = next(each for each in (self.folder, *self.folder.parents) if each.exists())
        if not os.access(existing, os.W_OK | os.X_OK):
            raise UsageError(
                f"cannot write the kit: {existing} is read-only", "Choose another folder with --out."
            )

    def tidy(self) -> None:
        """Deletes what a killed `receive` left."""
        for left in (self.folder / _ARRIVING, self._beside):
            if left.exists():
                with _one_at_a_time(self.folder.parent):
                    remove(left)

    @property
    def _beside(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}{_ARRIVING}")

    def receive(self, kit: Path, manifest: Manifest) -> None:
        """Puts a copy of `kit` here in one move."""
        folder = self.folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        fixed = folder.is_dir() and (
            os.path.ismount(folder) or not os.access(folder.parent, os.W_OK) or os.path.samefile(folder, ".")
        )
        arriving = folder / _ARRIVING if fixed else self._beside
        with _one_at_a_time(folder.parent):
            try:
                files = {path: path for path in manifest.files}
                scan(kit, lambda path: "").export(files, fresh_folder(arriving))
                write_documents(arriving, manifest)
                self.inspect()  # hours may have passed
                if fixed:
                    _move_contents(arriving, folder)
                else:
                    _exchange(arriving, folder)
            finally:
                remove(arriving)


def _differences(home: Home, kit: Path, manifest: Manifest) -> dict[str, str]:
    with remembered(home, f"kit {kit}", sha256_file) as hasher:
        return manifests.differences(kit, manifest, hasher)


@contextmanager
def _one_at_a_time(folder: Path) -> Iterator[None]:
    """Among builds with different caches too, where the file system can lock a folder."""
    descriptor = os.open(folder, os.O_RDONLY)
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
    """The manifest goes first and comes last, so the folder is never taken for a whole kit meanwhile."""
    remove(place / _MOVING_IN)
    moving = new.rename(place / _MOVING_IN)
    for name in sorted(set(os.listdir(place)) - {_MOVING_IN}, key=lambda name: name != MANIFEST):
        remove(place / name)
    for name in sorted(os.listdir(moving), key=lambda name: name == MANIFEST):
        (moving / name).rename(place / name)
    moving.rmdir()
