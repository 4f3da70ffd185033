"""The base class of the kinds of shared cache, and what their listings say about a kit."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, ClassVar

import msgspec

from kitbuild.audit.floor import Floor
from kitbuild.core.errors import SourceError
from kitbuild.core.files import key_of
from kitbuild.core.redaction import redact
from kitbuild.kit.manifest import Manifest, Selection
from kitbuild.recipe.model import Name
from kitbuild.sources.fetching import Fetch

Key = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
STEM = re.compile(r"(\w[\w.-]*)-([0-9a-f]{64})", re.ASCII)


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """A kit in a listing. It is not signed, so it serves only to choose one."""

    name: Name
    version: str
    arch: str
    key: Key
    created: str
    options: dict[str, str]  # with those of its needs, as in blas.threads
    selection: Selection
    flags: list[str]  # such as "--ref src"
    floor: Floor
    inputs: list[tuple[str, str, str]]
    bytes: int = 0  # of its tarball
    pushed: Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)] = 0  # in nanoseconds since 1970

    @classmethod
    def of(cls, manifest: Manifest, size: int = 0, pushed: int = 0) -> Entry:
        return cls(
            **{
                name: getattr(manifest, name)
                for name in ("name", "version", "arch", "key", "created", "floor", "inputs")
            },
            options=manifest.all_options,
            selection=manifest.selection or Selection(manifest.verification.given),
            flags=manifest.overrides.flags,
            bytes=size,
            pushed=pushed,
        )

    def describes(self, manifest: Manifest) -> bool:
        return Entry.of(manifest, self.bytes, self.pushed) == self

    @property
    def variant(self) -> str:
        """The same for a kit and the later kits that take its place."""
        return key_of(
            self.name, self.arch, self.selection.chosen, self.flags, msgspec.to_builtins(self.floor)
        )


class CacheError(SourceError):
    """A shared cache cannot be read or written. The message does not name it."""


class SharedCache(ABC):
    """A place with one tarball for each kit. Its methods raise CacheError."""

    is_remote: ClassVar[bool] = True
    is_writable: ClassVar[bool] = False

    def __init__(self, address: str) -> None:
        self._address = address.rstrip("/") or "/"

    def __str__(self) -> str:
        return redact(self._address)

    @abstractmethod
    def entries(self, name: str, fetch: Fetch) -> list[Entry]:
        """The kits of one recipe, or of all if `name` is empty."""

    @abstractmethod
    def has(self, name: str, key: str, fetch: Fetch) -> bool: ...

    @abstractmethod
    def download(self, name: str, key: str, scratch: Path, fetch: Fetch) -> Path:
        """Returns the tarball, which may be in the cache itself."""

    def prepare_upload(self, fetch: Fetch) -> None:
        """Raises now for what would make an upload fail after a long build."""
        raise NotImplementedError

    def upload(self, manifest: Manifest, write: Callable[[Path], None], fetch: Fetch) -> None:
        """Replaces the kit of that key atomically. `write` makes its tarball."""
        raise NotImplementedError


def slug(name: str) -> str:
    """A registry's tags allow only these characters, and 128 of them."""
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:60]


def stem(name: str, key: str) -> str:
    """A kit's tag, or its file's name without the suffix."""
    return f"{slug(name)}-{key}"
