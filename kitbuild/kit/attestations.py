"""Converts a manifest to standard formats: a CycloneDX SBOM and SLSA provenance."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

import msgspec

from kitbuild.kit.manifest import Manifest, NeedRecord, PatchRecord, ToolRecord
from kitbuild.runtime.pip import Distribution
from kitbuild.runtime.wheelhouse import project_name
from kitbuild.sources.origin import SourceRecord

Json = dict[str, Any]


def bill_of_materials(manifest: Manifest) -> Json:
    sources = [_source_component(source, manifest.patches) for source in manifest.sources]
    needs = [each for need in manifest.needs for each in _need_components(need)]
    libraries = [
        {"type": "library", "bom-ref": f"host:{number}", "name": library.name, **_hashes(library.sha256)}
        for number, library in enumerate(manifest.host_libraries)
    ]
    files = [
        {"type": "file", "name": path, **_hashes(each.sha256)}
        for path, each in manifest.files.items()
        if each.sha256
    ]
    kit = {
        "type": "library",
        "bom-ref": "kit",
        "name": manifest.name,
        "version": manifest.version,
        "description": manifest.summary,
        "properties": [{"name": "kitbuild:key", "value": manifest.key}],
    }
    tools = [ToolRecord("kitbuild", manifest.kitbuild, ""), *manifest.tools]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": manifest.created,
            "tools": {
                "components": [
                    {"type": "application", "name": tool.name, "version": tool.version} for tool in tools
                ]
            },
            "component": {**kit, **_pedigree(_outside_sources(manifest.patches, manifest.sources))},
        },
        "components": [*sources, *needs, *_package_components(manifest), *libraries, *files],
        "dependencies": [
            {"ref": "kit", "dependsOn": [each["bom-ref"] for each in (*sources, *needs, *libraries)]}
        ],
    }


def provenance(manifest: Manifest) -> Json:
    dependencies = [
        {"name": source.name, **_address(source, "uri"), "digest": _digests(source)}
        for source in manifest.sources
    ]
    dependencies += [{"name": patch.name, "digest": {"sha256": patch.sha256}} for patch in manifest.patches]
    dependencies += [{"name": each.file, "digest": {"sha256": each.sha256}} for each in manifest.packages]
    dependencies += [{"name": need.name, "digest": {"kitbuildTree": need.id}} for need in manifest.needs]
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [
            {"name": path, "digest": {"sha256": each.sha256}}
            for path, each in manifest.files.items()
            if each.sha256
        ],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:kitbuild:build:1",
                "externalParameters": {
                    "recipe": manifest.name,
                    "options": manifest.options,
                    "target": manifest.arch,
                    **msgspec.to_builtins(manifest.overrides),
                },
                "internalParameters": {
                    "mode": manifest.mode,
                    "exact": manifest.exact,
                    "sandbox": manifest.sandbox,
                    "tools": msgspec.to_builtins(manifest.tools),
                },
                "resolvedDependencies": dependencies,
            },
            "runDetails": {
                "builder": {"id": "urn:kitbuild", "version": {"kitbuild": manifest.kitbuild}},
                "metadata": {"invocationId": manifest.key, "finishedOn": manifest.created},
            },
        },
    }


def _need_components(need: NeedRecord) -> list[Json]:
    """The need's kit, and its sources."""
    kit = {
        "type": "library",
        "bom-ref": f"need:{need.name}",
        "name": need.recipe,
        "version": need.version,
        "properties": [{"name": "kitbuild:key", "value": need.key}],
        **_pedigree(_outside_sources(need.patches, need.sources)),
    }
    sources = [_source_component(source, need.patches) for source in need.sources]
    return [kit, *({**each, "bom-ref": f"need:{need.name}:{each['bom-ref']}"} for each in sources)]


def _package_components(manifest: Manifest) -> list[Json]:
    """The scope says that the build used them, and the kit does not hold them."""
    return [
        {
            "type": "library",
            "bom-ref": f"package:{file}",
            "name": package.name,
            "version": package.version,
            "scope": "excluded",
            "purl": f"pkg:pypi/{project_name(package.name)}@{quote(package.version)}",
            **_hashes(sha256),
        }
        for file, sha256 in {each.file: each.sha256 for each in manifest.packages}.items()
        if (package := Distribution.of(file))
    ]


def _outside_sources(patches: list[PatchRecord], sources: list[SourceRecord]) -> list[PatchRecord]:
    names = {source.name for source in sources}
    return [patch for patch in patches if _source_of(patch) not in names]


def _source_component(source: SourceRecord, patches: list[PatchRecord]) -> Json:
    reference = {"type": "vcs" if source.commit else "distribution", **_address(source, "url")}
    return {
        "type": "library",
        "bom-ref": f"source:{source.name}",
        "name": source.name,
        "version": source.version or source.commit,
        **_hashes(source.sha256),
        **({"externalReferences": [reference]} if "url" in reference else {}),
        **_pedigree([patch for patch in patches if _source_of(patch) == source.name]),
    }


def _source_of(patch: PatchRecord) -> str:
    return patch.directory.partition("/")[0]


def _pedigree(patches: list[PatchRecord]) -> Json:
    listed = [
        {"type": "unofficial", "diff": {"url": f"urn:sha256:{patch.sha256}#{_quoted(patch.name)}"}}
        for patch in patches
    ]
    return {"pedigree": {"patches": listed}} if listed else {}


def _address(source: SourceRecord, key: str) -> Json:
    address = source.address
    return {key: _quoted(address)} if "://" in address else {}


def _quoted(text: str) -> str:
    return quote(text, safe="/:@?&=+", errors="surrogateescape")


def _hashes(sha256: str | None) -> Json:
    return {"hashes": [{"alg": "SHA-256", "content": sha256}]} if sha256 else {}


def _digests(source: SourceRecord) -> Json:
    known = {"gitCommit": source.commit, "sha256": source.sha256}
    return {name: value for name, value in known.items() if value} or {"kitbuildTree": source.id}
