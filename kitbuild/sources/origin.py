"""What every kind of source answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from kitbuild.sources.fetching import Fetch
from kitbuild.sources.lock import Pin, Request
from kitbuild.trees.index import Snapshot


class Origin(ABC):
    kind: str
    address: str  # for people; may hold credentials
    request: Request | None = None  # the key of its pin; None for files that are simply read from this host

    def stated(self) -> Pin | None:
        """What the recipe itself says of the content, where that is enough for `id`."""
        return None

    @abstractmethod
    def resolve(self, fetch: Fetch) -> Pin:
        """Finds out what the source is now."""

    @abstractmethod
    def id(self, pin: Pin) -> str:
        """Names the content, and not where it came from."""

    @abstractmethod
    def snapshot(self, pin: Pin, fetch: Fetch) -> Snapshot: ...

    def cache_entries(self, pin: Pin, fetch: Fetch) -> list[Path]:
        """What an offline build needs, fetched if it is not there."""
        return []

    def details(self) -> dict[str, Any]:
        """More for the manifest."""
        return {}
