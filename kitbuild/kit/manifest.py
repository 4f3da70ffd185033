"""`manifest.json`: what a kit contains, how it was built and which checks it passed."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Optional

import msgspec

from kitbuild.audit.auditor import AuditRecord
from kitbuild.audit.floor import Floor
from kitbuild.audit.host_libraries import HostLibrary
from kitbuild.checks.outcome import CheckResult
from kitbuild.core.errors import UsageError
from kitbuild.core.files import key_of, sha256_file
from kitbuild.kit.stored_recipe import StoredRecipe
from kitbuild.recipe.model import Name
from kitbuild.sources.origin import SourceRecord
from kitbuild.trees.disk import entry_at, walk
from kitbuild.trees.hashing import Hasher
from kitbuild.trees.index import EMPTY_DIR, EXECUTABLE, LINK

FORMAT = 1
MANIFEST, SUMS, SBOM, PROVENANCE = DOCUMENTS = (
    "manifest.json",
    "SHA256SUMS",
    "sbom.cdx.json",
    "provenance.json",
)
SIGNATURE = f"{SUMS}.sig"  # only in a kit from a shared cache


class NotAKit(UsageError):
    """Raised for a directory whose manifest is missing, damaged or written by another program."""


class FileRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file, a link or an empty directory."""

    sha256: str = ""
    executable: bool = False
    link: str = ""
    is_directory: bool = msgspec.field(default=False, name="folder")


class PatchRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A patch, and how it applied."""

    name: str
    series: Optional[str]
    directory: str = msgspec.field(name="in")
    sha256: str
    strip: int
    offset: bool
    fuzz: int
    notes: list[str]
    excluded: list[str] = []  # the files whose changes were left out


class PackageRecord(msgspec.Struct, frozen=True):
    """A wheel or sdist that a step installed."""

    step: str
    file: str
    sha256: str


class ToolRecord(msgspec.Struct, frozen=True):
    """A compiler or another program that the build used."""

    name: str
    version: str
    sha256: str


class Overrides(msgspec.Struct, frozen=True, omit_defaults=True):
    """The values of --source, --ref, --waive, --patch and --env that the build used."""

    sources: dict[str, str]
    refs: dict[str, str]
    waived: list[str]
    patches: list[str] = []
    env: dict[str, str] = {}
    needs: list[str] = []  # such as "--ref blas.src"

    @property
    def flags(self) -> list[str]:
        """Those that may have changed the files, without their values."""
        patched = {each.partition("=")[0] for each in self.patches}
        names = {"--source": {*self.sources}, "--ref": {*self.refs}, "--patch": patched, "--env": {*self.env}}
        return [*(f"{flag} {name}" for flag in names for name in sorted(names[flag])), *self.needs]


class Selection(msgspec.Struct, frozen=True):
    """How `kitbuild pull -o` chooses this kit. A need's option is named as for `-o`."""

    chosen: dict[str, str]  # the options that differ from their defaults
    free: list[str] = []  # those that do not count: secrets, `find` paths, and what is not in the key
    paths: list[str] = []  # those for which it only counts whether they were given


class NeedRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The kit of a need, or of a need's need."""

    name: str  # such as blas, or blas.zlib
    recipe: str
    version: str
    key: str
    id: str  # a checksum of its files
    options: dict[str, str]
    sources: list[SourceRecord]
    patches: list[PatchRecord]
    inexact: str  # completes "this kit ...", or is empty
    license: str = ""
    submodule_addresses: dict[str, str] = {}


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """The part of a manifest that can differ between two requests for the same files."""

    name: Name  # it becomes a directory's name
    version: str
    summary: str
    license: str = ""
    options: dict[str, str]
    selection: Optional[Selection] = None  # older manifests have none
    overrides: Overrides
    sources: list[SourceRecord]
    verification: StoredRecipe
    needs: list[NeedRecord] = []

    def is_like(self, other: Description) -> bool:
        """Whether two with the same key differ only in what is particular to a host, such as addresses."""
        names = ("name", "version", "summary", "license", "selection")
        same = all(getattr(self, name) == getattr(other, name) for name in names)
        return same and self.verification.recipe == other.verification.recipe


class Manifest(Description, frozen=True, kw_only=True):
    """The whole of `manifest.json`."""

    format: int = FORMAT
    kitbuild: str
    key: str
    inputs: list[tuple[str, str, str]] = []  # the kind, name and checksum of each part of the key
    recipe_files: list[tuple[str, str]] = []  # the name and sha256 of the recipe, after those that it extends
    build_id: str = ""
    arch: str
    created: str
    mode: str  # clean, resumed or incremental
    forced: bool  # by --resume
    inexact: list[str] = []  # other reasons why a clean build may give other files
    sandbox: bool
    patches: list[PatchRecord]
    submodule_addresses: dict[str, str] = {}
    tools: list[ToolRecord]
    host_libraries: list[HostLibrary]
    floor: Floor = msgspec.field(default_factory=Floor)
    audit: AuditRecord = msgspec.field(default_factory=AuditRecord)
    checks: list[CheckResult]
    checked_on: str = ""  # the name of the host that ran the checks
    checks_not_run: list[str] = []  # those that run only on a host of the kit's architecture
    packages: list[PackageRecord] = []
    from_needs: dict[str, str] = {}  # the libraries that came from needs, each with its original's sha256
    files: dict[str, FileRecord]

    @property
    def files_id(self) -> str:
        return key_of(msgspec.to_builtins(self.files))

    @property
    def all_options(self) -> dict[str, str]:
        """With those of its needs, named as for `-o`."""
        needs = {f"{need.name}.{name}": value for need in self.needs for name, value in need.options.items()}
        return {**self.options, **needs}

    @property
    def timestamp(self) -> int:
        """`created`, in seconds since 1970."""
        return int(msgspec.convert(self.created, datetime).timestamp())

    @property
    def exact(self) -> bool:
        return not self.why_inexact()

    def why_inexact(self) -> str:
        """Completes "this kit ...", or is empty."""
        if self.forced:
            return "was forced by --resume"
        if self.inexact:
            return f"is not exact ({'; '.join(self.inexact)})"
        if self.mode == "incremental":
            return "was built incrementally"
        return next((f"needs {each.recipe}, which {each.inexact}" for each in self.needs if each.inexact), "")

    def caveats(self) -> Iterator[str]:
        if self.forced or self.inexact:
            yield f"this kit {self.why_inexact()}, so a clean build may differ"
        if self.audit.allowed:
            yield f"the recipe turns off rules of the audit: {', '.join(self.audit.allowed)}"
        if not self.checks:
            yield "this kit has no `verify` checks, so it is not verified"
        if not self.files:
            yield "this kit is empty: the recipe has no `artifacts`, and no step wrote to $OUT"


def needs_of(kits: Mapping[str, Manifest]) -> list[NeedRecord]:
    """The records of these needs, and then of their own needs. Each of those is listed once."""
    records = [
        NeedRecord(
            name=name,
            recipe=kit.name,
            version=kit.version,
            key=kit.key,
            id=kit.files_id,
            options=kit.options,
            sources=kit.sources,
            patches=kit.patches,
            inexact=msgspec.structs.replace(kit, needs=[]).why_inexact(),
            license=kit.license,
            submodule_addresses=kit.submodule_addresses,
        )
        for name, kit in kits.items()
    ]
    listed = {(each.key, each.id, each.inexact) for each in records}
    for name, each in ((name, each) for name, kit in kits.items() for each in kit.needs):
        if (identity := (each.key, each.id, each.inexact)) not in listed:
            listed.add(identity)
            records.append(msgspec.structs.replace(each, name=f"{name}.{each.name}"))
    return records


def read(kit: Path) -> Manifest:
    file = kit / MANIFEST
    try:
        return parse(file.read_bytes(), str(file))
    except OSError as error:
        raise NotAKit(
            f"{kit} is not a kit: {MANIFEST}: {error.strerror}", "Name a kit's directory."
        ) from None


def parse(content: bytes, file: str) -> Manifest:
    try:
        data = json.loads(content)
        if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
            raise UsageError(
                f"{file} has format {data['format']}, from a newer version of kitbuild", "Upgrade kitbuild."
            )
        return msgspec.convert(data, Manifest)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise NotAKit(
            f"{file} is not a valid kit manifest: {error}", "Build or copy the kit again."
        ) from None


def is_test(name: str) -> bool:
    """Only checks use these files, so images and installations can leave them out."""
    return name.partition("/")[0] == "tests"


def is_shipped_wheel(name: str) -> bool:
    return name.endswith(".whl") and not is_test(name)


def describe_files(kit: Path, hasher: Hasher = sha256_file) -> dict[str, FileRecord]:
    """Returns the manifest's record of every file in a directory."""
    files: dict[str, FileRecord] = {}
    for path in sorted(walk(str(kit))):
        mode, digest = entry_at(f"{kit}/{path}", hasher)
        if mode == LINK:
            files[path] = FileRecord(link=os.readlink(f"{kit}/{path}"))
        elif mode == EMPTY_DIR:
            files[path] = FileRecord(is_directory=True)
        else:
            files[path] = FileRecord(digest, executable=mode == EXECUTABLE)
    return files


def checksum_list(files: dict[str, FileRecord]) -> bytes:
    """Returns the contents of SHA256SUMS, in the format of `sha256sum`."""
    lines = []
    for path, record in sorted(files.items()):
        if record.sha256 and path != SUMS:
            escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
            lines.append(("\\" if escaped != path else "") + f"{record.sha256}  {escaped}\n")
    return os.fsencode("".join(lines))
