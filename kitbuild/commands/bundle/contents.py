"""A bundle's table of contents. Every name in it that becomes a path must match a pattern here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Any, Optional

import msgspec
from msgspec import Meta, Struct

from kitbuild import steps
from kitbuild.sources.lock import PackageFile, Pin
from kitbuild.sources.pin_keys import PinKey

FORMAT = 1

_Text = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]
_WheelName = Annotated[str, Meta(pattern=r"^(wheelhouse\.json|[\w.+!-]{1,250}\.whl)\Z")]


class _Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The base of the table's structs: immutable, and unknown fields are rejected."""


class Blob(_Record, frozen=True):
    """A file in the bundle, identified by its checksum and size."""

    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    size: Annotated[int, Meta(ge=0)]


class PackedCommit(_Record, frozen=True):
    """One commit as a git pack. It has only objects, so it cannot carry git settings or hooks."""

    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]
    route: list[_Text]  # the addresses in .gitmodules that lead from the source's own repository to it
    pack: Blob


class Pinned(_Record, frozen=True):
    """A source that was not overridden, with its pin and its download or commits."""

    request: PinKey
    pin: Pin
    download: Optional[Blob] = None
    commits: list[PackedCommit] = []
    lfs: list[Blob] = []  # the content of the commits' Git LFS files

    def __post_init__(self) -> None:
        if "git" in self.request:
            field, bundled = "commit", self.commits[0].id if self.commits and not self.download else ""
        else:
            field, bundled = "sha256", self.download.sha256 if self.download and not self.commits else ""
        if not bundled or {getattr(self.pin, field), self.request.get(field, bundled)} != {bundled}:
            raise ValueError(f"a source's {field} is not the one that is pinned")
        if not self.pin.names_file_for(self.request):
            raise ValueError("a pin names no wheel or sdist")


class Replaced(_Record, frozen=True):
    """A source overridden with --source or --ref, stored as an archive of the files that the build gets."""

    given: _Text  # with --source
    given_ref: _Text
    definition: str  # a hash of the recipe's own source, whose `only` and `strip` have been applied
    kind: str
    address: str
    ref: str
    file: str
    id: str
    pin: Pin
    tree: Optional[Blob]  # None for an empty directory


class Packages(_Record, frozen=True):
    """One wheelhouse: the wheels for the `install` list of a step or check."""

    need: str
    python: Annotated[str, Meta(pattern=r"^\d+\.\d+\Z")]
    files: dict[_WheelName, Blob]
    dependencies: list[str] = []  # of the wheel files under `install`
    requirements: list[str] = []  # those that `pins` satisfy
    pins: dict[PackageFile, Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]] = {}


class Prefetched(_Record, frozen=True):
    """The files that the tool of one step kind downloads itself. The table lists them under that kind."""

    steps: list[str] = []  # the keys of the steps that they were fetched for
    files: dict[str, Blob] = {}


class Contents(_Record, frozen=True):
    """A bundle's table of contents."""

    format: int
    kitbuild: str
    recipe: str
    options: dict[str, str]  # those that differ from their default
    target: str
    host: str
    pinned: dict[str, Pinned]
    replaced: dict[str, Replaced]
    packages: list[Packages]
    prefetched: dict[str, Prefetched]  # by the kind of step
    gaps: list[str]  # what the build may fetch and the bundle does not contain
    needs: list[Contents] = []  # of the whole stack, each with an empty list of its own

    def __post_init__(self) -> None:
        for kind, prefetcher in steps.prefetchers().items():
            if not all(re.fullmatch(prefetcher.file_names, name) for name in self.prefetched[kind].files):
                raise ValueError(f"a file under '{kind}' has a name that {prefetcher.tool} never writes")

    @classmethod
    def from_table(cls, table: Any) -> Contents:
        return msgspec.convert(_with_prefetched(table), cls)

    def table(self) -> dict[str, Any]:
        table = dict(msgspec.to_builtins(self))
        table.update(table.pop("prefetched"))
        return {**table, "needs": [each.table() for each in self.needs]} if self.needs else table

    def blobs(self) -> Iterator[Blob]:
        """Yields each file once for every place that it is unpacked to."""
        for source in self.pinned.values():
            yield from [source.download] if source.download else (each.pack for each in source.commits)
            yield from source.lfs
        yield from (source.tree for source in self.replaced.values() if source.tree)
        for packages in self.packages:
            yield from packages.files.values()
        for prefetched in self.prefetched.values():
            yield from prefetched.files.values()
        for need in self.needs:
            yield from need.blobs()


def _with_prefetched(table: Any) -> Any:
    """In the table, each kind of step is a key of its own."""
    if not isinstance(table, dict):
        return table
    table = dict(table)
    table["prefetched"] = {kind: table.pop(kind, {}) for kind in steps.prefetchers()}
    if isinstance(table.get("needs"), list):
        table["needs"] = list(map(_with_prefetched, table["needs"]))
    return table
