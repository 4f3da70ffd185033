"""Stores keep finished kits by their cache key."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Protocol

from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.files import locked, remove
from kitbuild.kit.kit import Kit


class Store(Protocol):
    """The interface of a store of finished kits."""

    def locked(self, key: str) -> AbstractContextManager[None]:
        """Prevents changes to the kit with this key until the block ends."""

    def find(self, key: str) -> Kit | None:
        """Returns the kit, or None if it is missing or damaged."""

    def add(self, kit: Kit) -> Kit:
        """Stores the kit, possibly by moving it. Returns the kit at its new path."""


class LocalStore:
    """The store in this host's cache directory."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def locked(self, key: str) -> AbstractContextManager[None]:
        return locked(self._cache.lock_file(f"kit-{self._path(key).name}"))

    def find(self, key: str) -> Kit | None:
        with suppress(UsageError):
            kit = Kit.open(self._path(key))
            if not kit.modifications(self._cache):
                os.utime(kit.path)  # pruning uses this timestamp
                return kit
        return None

    def add(self, kit: Kit) -> Kit:
        path = self._path(kit.manifest.key)
        remove(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return Kit(kit.path.rename(path), kit.manifest)

    def _path(self, key: str) -> Path:
        return self._cache.area("kits") / key[:32]
