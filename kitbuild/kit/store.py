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
    """What a build needs of a store."""

    def locked(self, key: str) -> AbstractContextManager[None]:
        """Within the block, the kit of this key stays as it is."""

    def find(self, key: str) -> Kit | None:
        """None also when the kit is damaged."""

    def add(self, kit: Kit) -> Kit:
        """May move the kit. Returns it where it now lies."""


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
                os.utime(kit.path)  # pruning goes by this time
                return kit
        return None

    def add(self, kit: Kit) -> Kit:
        path = self._path(kit.manifest.key)
        remove(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        return Kit(kit.path.rename(path), kit.manifest)

    def _path(self, key: str) -> Path:
        return self._cache.area("kits") / key[:32]
