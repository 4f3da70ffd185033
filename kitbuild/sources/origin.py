"""The base class that each kind of source implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec

from kitbuild.recipe.model import ToolRequirement
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.lock import Pin
from kitbuild.sources.pin_keys import PinKey
from kitbuild.trees.index import Snapshot


class SourceRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A source in a manifest or report. The fields that do not apply to its kind are empty."""

    name: str
    kind: str
    address: str
    ref: str = ""
    commit: str = ""
    submodules: dict[str, str] = {}
    sha256: str = ""
    file: str = ""
    version: str = ""
    license: str = ""
    id: str = ""  # a checksum of the content
    replaced: bool = False  # by --source or --ref


class Target(NamedTuple):
    """The properties of the build that an origin needs."""

    arch: str
    skip: Sequence[Path] = ()  # paths to exclude from local sources


class Origin(ABC):
    """Resolves and fetches one source. A subclass's docstring ends with an example, which the tests run.

    Lock files and bundles can pin two things: a git commit, or one file in `downloads` by its sha256.
    """

    kind: str
    required_tools: ClassVar[Sequence[ToolRequirement]] = ()  # the host tools that fetching runs
    address: str  # as written, for display; may contain credentials
    location: str = ""  # the URL or absolute path that it is read from, if it has one
    pin_key: PinKey | None = None  # identifies its entry in the lock file; None for local files
    ref: str = ""
    file: str = ""  # the name of its file, if the pin has none

    @abstractmethod
    def __init__(self, name: str, source: Any, target: Target) -> None:
        """Validates the source's definition. It uses neither the network nor the cache."""

    def declared_pin(self) -> Pin | None:
        """The pin that the recipe itself gives, if that is enough to compute `id`."""
        return None

    @abstractmethod
    def resolve(self, fetch: Fetch) -> Pin:
        """Finds the source's current commit or checksum."""

    @abstractmethod
    def id(self, pin: Pin) -> str:
        """A checksum of the content, independent of the address."""

    @abstractmethod
    def snapshot(self, pin: Pin, fetch: Fetch) -> Snapshot: ...

    def cache_entries(self, pin: Pin, fetch: Fetch) -> list[Path]:
        """The cache entries that an offline build needs. Fetches those that are missing."""
        return []

    def submodule_addresses(self, pin: Pin, fetch: Fetch) -> dict[str, str]:
        """By their paths. The pin has only their commits."""
        return {}
