"""A bundle's table of contents. The only names in it that become paths are held to the patterns here."""

from collections.abc import Iterator
from typing import Annotated, Optional

from msgspec import Meta, Struct

from kitbuild.sources.lock import Pin, Request

FORMAT = 1
BAZEL_NAME = r"^content_addressable/[a-z0-9]{1,16}/[0-9a-f]{1,128}/(file|id-[0-9a-f]{1,128})\Z"

_Text = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]
_WheelName = Annotated[str, Meta(pattern=r"^(wheelhouse\.json|[\w.+!-]{1,250}\.whl)\Z")]


class _Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Blob(_Record, frozen=True):
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    size: Annotated[int, Meta(ge=0)]


class Commit(_Record, frozen=True):
    """One commit as a git pack: objects alone, so no setting or hook can come along."""

    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{40}\Z")]
    route: list[_Text]  # the addresses in .gitmodules that lead from the source's own repository to it
    pack: Blob


class Pinned(_Record, frozen=True):
    """A source as the recipe asks for it."""

    request: Request
    pin: Pin
    download: Optional[Blob] = None
    commits: list[Commit] = []

    def __post_init__(self) -> None:
        if "git" in self.request:
            field, held = "commit", self.commits[0].id if self.commits and not self.download else ""
        else:
            field, held = "sha256", self.download.sha256 if self.download and not self.commits else ""
        if not held or {getattr(self.pin, field), self.request.get(field, held)} != {held}:
            raise ValueError(f"a source's {field} is not the one that is pinned")
        if "pypi" in self.request and (not self.pin.file or "\0" in self.pin.file):
            raise ValueError("a pin names no wheel")


class Replaced(_Record, frozen=True):
    """A source that --source or --ref replaced, as an archive of the files that the build would get."""

    given: _Text  # with --source
    given_ref: _Text
    definition: str  # of the recipe's own source, whose `only` and `strip` have been applied
    kind: str
    address: str
    ref: str
    file: str
    id: str
    pin: Pin
    tree: Optional[Blob]  # None for an empty directory


class Packages(_Record, frozen=True):
    """One wheelhouse."""

    need: str
    python: Annotated[str, Meta(pattern=r"^\d+\.\d+\Z")]
    files: dict[_WheelName, Blob]
    dependencies: list[str] = []  # of the wheel files under `install`


class BazelDownloads(_Record, frozen=True):
    steps: list[str] = []  # the needs that they were fetched for
    files: dict[Annotated[str, Meta(pattern=BAZEL_NAME)], Blob] = {}


class Contents(_Record, frozen=True):
    format: int
    kitbuild: str
    recipe: str
    options: dict[str, str]  # those that differ from their default
    target: str
    host: str
    pinned: dict[str, Pinned]
    replaced: dict[str, Replaced]
    packages: list[Packages]
    bazel: BazelDownloads
    gaps: list[str]  # what the build may fetch and the bundle does not hold

    def blobs(self) -> Iterator[Blob]:
        """Once for each place that it is unpacked to."""
        for source in self.pinned.values():
            yield from [source.download] if source.download else (each.pack for each in source.commits)
        yield from (source.tree for source in self.replaced.values() if source.tree)
        for packages in self.packages:
            yield from packages.files.values()
        yield from self.bazel.files.values()
