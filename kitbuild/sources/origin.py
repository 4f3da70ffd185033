"""The base class of the kinds of source."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec

from kitbuild.sources.fetching import Fetch
from kitbuild.sources.lock import Pin, Request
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
    id: str = ""  # of the content
    replaced: bool = False  # by --source or --ref


class Target(NamedTuple):
    """What an origin needs to know of the build."""

    arch: str
    skip: Sequence[Path] = ()  # what a source on this host must leave out


class Origin(ABC):
    """Where one source comes from. A subclass's docstring ends with an example, which the tests run."""

    kind: str
    tools: ClassVar[Sequence[str]] = ()  # the host programs that fetching runs
    address: str  # as written, for people; may hold credentials
    location: str = ""  # the URL or absolute path that it is read from, if it has one
    request: Request | None = None  # the key of its pin; None for files that are simply read from this host
    ref: str = ""
    file: str = ""  # the name of its file, where the pin has none

    @abstractmethod
    def __init__(self, name: str, source: Any, target: Target) -> None:
        """Checks what the recipe says, and touches neither the network nor the cache."""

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
