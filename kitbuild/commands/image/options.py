"""The options of `kitbuild image`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kitbuild.core.errors import FlagError, UsageError, spelling_hint
from kitbuild.core.files import unwritable_part
from kitbuild.core.redaction import redact

ENGINES = ("podman", "docker")
PULL_POLICIES = ("missing", "always", "never")

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_TAGGED = rf"(?:[A-Za-z0-9][A-Za-z0-9.-]*(?::\d+)?/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?"
_TAG = re.compile(_TAGGED, re.ASCII)
_BASE = re.compile(rf"{_TAGGED}(?:@sha256:[0-9a-f]{{64}})?", re.ASCII)


@dataclass(frozen=True)
class ImageOptions:
    """The options for building and delivering an image. They are validated here, before any build starts."""

    tag: str | None = None
    base: str | None = None
    rpms: Path | None = None  # a directory of the vendor's RPM files
    emit: Path | None = None
    oci: Path | None = None
    push: bool = False
    tls_verify: bool = True
    engine: str | None = None
    pull: str = "missing"
    cache: bool = True  # the engine's layer cache
    check_args: Sequence[str] = ()  # engine flags for the checks' containers, such as --device

    def __post_init__(self) -> None:
        if self.push and not self.tag:
            raise UsageError("--push needs --tag", "Add --tag REGISTRY/NAME:VERSION.")
        if not self.builds and not self.emit:
            raise UsageError("no output was requested", "Add --emit DIR, --tag TAG or --oci FILE.")
        if self.tag is not None and not _TAG.fullmatch(self.tag):
            raise _invalid_name_error("--tag", self.tag)
        if self.base is not None:
            validated_base("--base", self.base)
        if self.push and not _names_registry(str(self.tag)):
            hint = "Start the tag with the registry's host, as in registry.example.org/team/name:1."
            raise FlagError("--push", f"the tag {self.tag} names no registry", hint)
        for flag, value, valid in (("--engine", self.engine, ENGINES), ("--pull", self.pull, PULL_POLICIES)):
            if value is not None and value not in valid:
                raise FlagError(flag, f"'{value}' is not a valid value", spelling_hint(value, valid))
        if self.oci:
            _require_replaceable(self.oci)
        self.rpm_files()

    @property
    def builds(self) -> bool:
        return self.tag is not None or self.oci is not None

    def rpm_files(self) -> list[Path]:
        if self.rpms is None:
            return []
        if not self.rpms.is_dir():
            raise FlagError(
                "--rpms", f"{self.rpms} is not a directory", "Pass the directory that contains the RPM files."
            )
        files = sorted(file for file in self.rpms.glob("*.rpm") if not file.name.endswith(".src.rpm"))
        if not files:
            raise FlagError(
                "--rpms", f"{self.rpms} contains no .rpm file", "Extract the vendor's zip archive into it."
            )
        return files


def validated_base(origin: str, name: str) -> str:
    if not _BASE.fullmatch(name):
        raise _invalid_name_error(origin, name)
    return name


def _invalid_name_error(origin: str, name: str) -> UsageError:
    hint = "Write it as [REGISTRY/]NAME[:VERSION], with NAME in lower case."
    return FlagError(origin, f"{redact(name)!r} is not a valid image name", hint)


def _names_registry(tag: str) -> bool:
    """Without a registry in the tag, Docker pushes to Docker Hub and podman to a port on this host."""
    host, slash, _ = tag.partition("/")
    return bool(slash) and ("." in host or ":" in host)


def is_oci_archive(file: Path) -> bool:
    import tarfile

    try:
        with tarfile.open(file) as archive:
            return "oci-layout" in map(os.path.normpath, archive.getnames())
    except (tarfile.TarError, EOFError):
        return False


def _require_replaceable(file: Path) -> None:
    hint = "Choose another file with --oci."
    if file.exists() and not (file.is_file() and (not file.stat().st_size or is_oci_archive(file))):
        raise UsageError(f"{file} exists and is not an OCI archive", hint)
    if directory := unwritable_part(file.parent):
        raise UsageError(f"cannot write {file}: {directory} is not a directory that you can write to", hint)
