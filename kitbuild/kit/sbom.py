"""Converts a manifest to a software bill of materials in CycloneDX format."""

from __future__ import annotations

import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from kitbuild.audit.host_libraries import HostLibrary
from kitbuild.core.files import key_of
from kitbuild.kit import purls
from kitbuild.kit.manifest import Manifest, NeedRecord, PatchRecord, ToolRecord, is_shipped_wheel
from kitbuild.runtime.pip import Distribution
from kitbuild.sources.origin import SourceRecord

Json = dict[str, Any]


def bill_of_materials(manifest: Manifest) -> Json:
    parts = list(_sources(manifest, ""))
    for need in manifest.needs:
        parts += [_kit(need, f"need:{need.name}", need.recipe), *_sources(need, f"need:{need.name}:")]
    parts += _host_libraries(manifest.host_libraries)
    files = [
        {"type": "file", "name": path, **_hashes(each.sha256)}
        for path, each in manifest.files.items()
        if each.sha256
    ]
    tools = [ToolRecord("kitbuild", manifest.kitbuild, ""), *manifest.tools]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, key_of(msgspec.to_builtins(manifest))).urn,
        "version": 1,
        "metadata": {
            "timestamp": manifest.created,
            "tools": {
                "components": [
                    {"type": "application", "name": tool.name, "version": tool.version} for tool in tools
                ]
            },
            "component": {**_kit(manifest, "kit", manifest.name), "description": manifest.summary},
        },
        "components": [*parts, *_wheels(manifest), *_build_packages(manifest), *files],
        "dependencies": [{"ref": "kit", "dependsOn": [each["bom-ref"] for each in parts]}],
    }


def submodules(kit: Manifest | NeedRecord, source: SourceRecord) -> list[SourceRecord]:
    """Each is named by its path in the prepared tree."""
    return [
        SourceRecord(name=name, kind="git", address=kit.submodule_addresses.get(name, ""), commit=commit)
        for path, commit in source.submodules.items()
        for name in [f"{source.name}/{path}"]
    ]


def quoted(text: str) -> str:
    """Keeps the escapes that an address already has."""
    return re.sub(r"%25(?=[0-9A-Fa-f]{2})", "%", quote(text, safe="/:@?&=+", errors="surrogateescape"))


def _kit(kit: Manifest | NeedRecord, reference: str, name: str) -> Json:
    sources = {source.name for source in kit.sources}
    return {
        **_library(reference, name, kit.version, purls.purl("generic", name, kit.version), kit.license),
        "properties": [{"name": "kitbuild:key", "value": kit.key}],
        **_pedigree([patch for patch in kit.patches if _source_of(patch) not in sources]),
    }


def _sources(kit: Manifest | NeedRecord, prefix: str) -> Iterator[Json]:
    for source in (each for top in kit.sources for each in (top, *submodules(kit, top))):
        url = quoted(purls.url_of(source.address))
        reference = {"type": "vcs" if source.commit else "distribution", "url": url}
        commit = [{"name": "kitbuild:commit", "value": source.commit}] * bool(source.commit)
        yield {
            **_library(f"{prefix}source:{source.name}", *purls.of_source(source), source.license),
            **_hashes(source.sha256),
            **({"externalReferences": [reference]} if url else {}),
            "properties": [{"name": "kitbuild:source", "value": source.name}, *commit],
            **_pedigree([patch for patch in kit.patches if _source_of(patch) == source.name]),
        }


def _host_libraries(libraries: list[HostLibrary]) -> Iterator[Json]:
    """One component for each system package, with its libraries inside."""
    for number, owner in enumerate(dict.fromkeys(each.package or each for each in libraries)):
        if isinstance(owner, HostLibrary):
            yield {**_library(f"host:{number}", owner.name, "", ""), **_hashes(owner.sha256)}
            continue
        purl, inside = purls.of_system_package(owner), [each for each in libraries if each.package == owner]
        yield {
            **_library(f"host:{number}", owner.name, owner.version, purl, owner.license),
            "components": [{"type": "file", "name": each.name, **_hashes(each.sha256)} for each in inside],
        }


def _wheels(manifest: Manifest) -> Iterator[Json]:
    """Advisories are for the release that a local version such as 2.15.0+kdnn was made from."""
    for path, record in manifest.files.items():
        if is_shipped_wheel(path) and (wheel := Distribution.of(posixpath.basename(path))):
            purl = purls.of_distribution(wheel.name, wheel.version.partition("+")[0])
            yield {**_library(f"wheel:{path}", wheel.name, wheel.version, purl), **_hashes(record.sha256)}


def _build_packages(manifest: Manifest) -> Iterator[Json]:
    """The scope says that the build used them, and the kit does not hold them."""
    for file, sha256 in {each.file: each.sha256 for each in manifest.packages}.items():
        if package := Distribution.of(file):
            purl = purls.of_distribution(package.name, package.version)
            component = _library(f"package:{file}", package.name, package.version, purl)
            yield {**component, "scope": "excluded", **_hashes(sha256)}


def _library(reference: str, name: str, version: str, purl: str, license: str = "") -> Json:
    known = {"version": version, "purl": purl, "licenses": license and [_licence(license)]}
    return {"type": "library", "bom-ref": reference, "name": name, **{k: v for k, v in known.items() if v}}


def _licence(text: str) -> Json:
    with suppress(InvalidLicenseExpression):
        return {"expression": canonicalize_license_expression(text)}
    return {"license": {"name": text}}


def _source_of(patch: PatchRecord) -> str:
    return patch.directory.partition("/")[0]


def _pedigree(patches: list[PatchRecord]) -> Json:
    listed = [
        {"type": "unofficial", "diff": {"url": f"urn:sha256:{patch.sha256}#{quoted(patch.name)}"}}
        for patch in patches
    ]
    return {"pedigree": {"patches": listed}} if listed else {}


def _hashes(sha256: str | None) -> Json:
    return {"hashes": [{"alg": "SHA-256", "content": sha256}]} if sha256 else {}
