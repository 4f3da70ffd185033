"""The manifest's facts in standard forms: a CycloneDX bill of materials and SLSA provenance."""

from __future__ import annotations

from urllib.parse import quote

from kitbuild.kit.manifest import Manifest, Record


def bill_of_materials(manifest: Manifest) -> Record:
    sources = [_source_component(source, manifest.patches) for source in manifest.sources]
    libraries = [
        {"type": "library", "bom-ref": f"host:{number}", "name": library["name"], **_hashes(library)}
        for number, library in enumerate(manifest.host_libraries)
    ]
    files = [
        {"type": "file", "name": path, **_hashes(each)}
        for path, each in manifest.files.items()
        if "sha256" in each
    ]
    kit = {
        "type": "library",
        "bom-ref": "kit",
        "name": manifest.name,
        "version": manifest.version,
        "description": manifest.summary,
        "properties": [{"name": "kitbuild:key", "value": manifest.key}],
    }
    own = {source["name"] for source in manifest.sources}
    loose = [patch for patch in manifest.patches if _source_of(patch) not in own]
    tools = [{"name": "kitbuild", "version": manifest.kitbuild}, *manifest.tools]
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": manifest.created,
            "tools": {
                "components": [
                    {"type": "application", "name": tool["name"], "version": tool["version"]}
                    for tool in tools
                ]
            },
            "component": {**kit, **_pedigree(loose)},
        },
        "components": [*sources, *libraries, *files],
        "dependencies": [{"ref": "kit", "dependsOn": [each["bom-ref"] for each in (*sources, *libraries)]}],
    }


def provenance(manifest: Manifest) -> Record:
    dependencies = [
        {"name": source["name"], **_address(source, "uri"), "digest": _digests(source)}
        for source in manifest.sources
    ]
    dependencies += [{"name": patch["name"], "digest": _digests(patch)} for patch in manifest.patches]
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [
            {"name": path, "digest": _digests(each)}
            for path, each in manifest.files.items()
            if "sha256" in each
        ],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:kitbuild:build:1",
                "externalParameters": {
                    "recipe": manifest.name,
                    "options": manifest.options,
                    "target": manifest.arch,
                    **manifest.overrides,
                },
                "internalParameters": {
                    "mode": manifest.mode,
                    "sandbox": manifest.sandbox,
                    "tools": manifest.tools,
                },
                "resolvedDependencies": dependencies,
            },
            "runDetails": {
                "builder": {"id": "urn:kitbuild", "version": {"kitbuild": manifest.kitbuild}},
                "metadata": {"invocationId": manifest.key, "finishedOn": manifest.created},
            },
        },
    }


def _source_component(source: Record, patches: list[Record]) -> Record:
    reference = {"type": "vcs" if source.get("commit") else "distribution", **_address(source, "url")}
    return {
        "type": "library",
        "bom-ref": f"source:{source['name']}",
        "name": source["name"],
        "version": source.get("version") or source.get("commit") or "",
        **_hashes(source),
        **({"externalReferences": [reference]} if "url" in reference else {}),
        **_pedigree([patch for patch in patches if _source_of(patch) == source["name"]]),
    }


def _source_of(patch: Record) -> str:
    return str(patch["in"]).partition("/")[0]


def _pedigree(patches: list[Record]) -> Record:
    listed = [
        {"type": "unofficial", "diff": {"url": f"urn:sha256:{patch['sha256']}#{_quoted(patch['name'])}"}}
        for patch in patches
    ]
    return {"pedigree": {"patches": listed}} if listed else {}


def _address(source: Record, key: str) -> Record:
    address = source.get("address") or ""
    return {key: _quoted(address)} if "://" in address else {}


def _quoted(text: str) -> str:
    return quote(text, safe="/:@?&=+", errors="surrogateescape")


def _hashes(record: Record) -> Record:
    return {"hashes": [{"alg": "SHA-256", "content": record["sha256"]}]} if record.get("sha256") else {}


def _digests(record: Record) -> Record:
    known = {"gitCommit": record.get("commit"), "sha256": record.get("sha256")}
    return {name: value for name, value in known.items() if value} or {"kitbuildTree": record["id"]}
