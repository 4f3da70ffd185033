"""`manifest.json`: what a kit holds, how it was made and how it was proved."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import msgspec

from kitbuild.core.errors import UsageError
from kitbuild.core.files import sha256_file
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

Record = dict[str, Any]


class Unreadable(UsageError):
    """A manifest that is missing, damaged or someone else's."""


class Description(msgspec.Struct, kw_only=True):
    """What can differ between two requests for the same files."""

    name: str
    version: str
    summary: str
    options: dict[str, str]
    overrides: Record  # --source, --ref and --waive
    sources: list[Record]
    verification: Record  # the part of the recipe that `kitbuild verify` runs again


class Manifest(Description, kw_only=True):
    format: int = FORMAT
    kitbuild: str
    key: str
    arch: str
    created: str
    mode: str  # clean, resumed or incremental
    forced: bool  # by --resume
    sandbox: bool
    patches: list[Record]
    tools: list[Record]
    host_libraries: list[Record]
    checks: list[Record]
    files: dict[str, Record]

    @property
    def exact(self) -> bool:
        return self.mode != "incremental" and not self.forced

    def caveats(self) -> list[str]:
        found = {
            "this kit was forced by --resume, so a clean build may differ": self.forced,
            "this kit has no `verify` checks, so nothing proves it": not self.checks,
            "this kit is empty: the recipe has no `artifacts`, and no step wrote to $OUT": not self.files,
        }
        return [text for text, holds in found.items() if holds]


def read(kit: Path) -> Manifest:
    file = kit / MANIFEST
    try:
        data = json.loads(file.read_bytes())
        if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
            raise UsageError(
                f"{file} has format {data['format']}, from a later kitbuild", "Upgrade kitbuild."
            )
        return msgspec.convert(data, Manifest)
    except OSError as error:
        raise Unreadable(
            f"{kit} is no kit: {MANIFEST}: {error.strerror}", "Name a kit's directory."
        ) from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Unreadable(f"{file} is no kit's manifest: {error}", "Build or copy the kit again.") from None


def describe_files(kit: Path, hasher: Hasher = sha256_file) -> dict[str, Record]:
    """Everything in a directory, as the manifest records it."""
    files: dict[str, Record] = {}
    for path in sorted(walk(str(kit))):
        mode, digest = entry_at(f"{kit}/{path}", hasher)
        if mode == LINK:
            files[path] = {"link": os.readlink(f"{kit}/{path}")}
        elif mode == EMPTY_DIR:
            files[path] = {"folder": True}
        else:
            files[path] = {"sha256": digest, **({"executable": True} if mode == EXECUTABLE else {})}
    return files


def checksum_list(files: dict[str, Record]) -> bytes:
    """As `sha256sum` writes it."""
    lines = []
    for path, record in sorted(files.items()):
        if "sha256" in record and path != SUMS:
            escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
            lines.append(("\\" if escaped != path else "") + f"{record['sha256']}  {escaped}\n")
    return os.fsencode("".join(lines))


def differences(kit: Path, manifest: Manifest, hasher: Hasher = sha256_file) -> dict[str, str]:
    """Each file that is `missing`, `changed` or `added` since the kit was made."""
    present = describe_files(kit, hasher)
    documents = {name: present.pop(name) for name in DOCUMENTS if name in present}
    found = {
        path: "changed" if path in present else "missing"
        for path, record in manifest.files.items()
        if present.get(path) != record
    }
    # A directory that only lost its files is no addition.
    emptied = {path.rpartition("/")[0] for path in found}
    found.update({path: "added" for path in present if path not in manifest.files and path not in emptied})
    found.update({name: "missing" for name in DOCUMENTS if name not in documents})
    if SUMS in documents:
        listed = (kit / SUMS).read_bytes()
        changed = [name for name, record in documents.items() if checksum_list({name: record}) not in listed]
        found.update(dict.fromkeys(changed, "changed"))
        if not found and listed != checksum_list({**present, **documents}):
            found[SUMS] = "changed"
    return found


def summarise(found: dict[str, str], most: int = 5) -> str:
    listed = ", ".join(f"{path} ({how})" for path, how in list(found.items())[:most])
    return listed if len(found) <= most else f"{listed} and {len(found) - most} more"
