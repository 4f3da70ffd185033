"""Converts a manifest to SLSA provenance, in an in-toto statement."""

from __future__ import annotations

import msgspec

from kitbuild.core.files import key_of
from kitbuild.kit import purls
from kitbuild.kit.manifest import Manifest
from kitbuild.kit.sbom import Json, quoted, submodules
from kitbuild.sources.origin import SourceRecord


def provenance(manifest: Manifest) -> Json:
    sources = [each for source in manifest.sources for each in (source, *submodules(manifest, source))]
    files = [
        *((each.name, each.sha256) for each in manifest.patches),
        *((each.file, each.sha256) for each in manifest.packages),
    ]
    dependencies = [
        *map(_source, sources),
        *(_file(name, sha256) for name, sha256 in files),
        *({"name": need.name, "digest": {"kitbuildTree": need.id}} for need in manifest.needs),
    ]
    # Older manifests have no id.
    invocation = manifest.build_id or key_of(manifest.key, manifest.created, manifest.checked_on)
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [_file(path, each.sha256) for path, each in manifest.files.items() if each.sha256],
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:kitbuild:build:1",
                "externalParameters": {
                    "recipe": manifest.name,
                    "recipeFiles": [_file(name, sha256) for name, sha256 in manifest.recipe_files],
                    "options": manifest.options,
                    "target": manifest.arch,
                    **msgspec.to_builtins(manifest.overrides),
                },
                "internalParameters": {
                    "key": manifest.key,
                    "mode": manifest.mode,
                    "exact": manifest.exact,
                    "sandbox": manifest.sandbox,
                    "tools": msgspec.to_builtins(manifest.tools),
                },
                "resolvedDependencies": dependencies,
            },
            "runDetails": {
                "builder": {"id": "urn:kitbuild", "version": {"kitbuild": manifest.kitbuild}},
                "metadata": {"invocationId": invocation, "finishedOn": manifest.created},
            },
        },
    }


def _file(name: str, sha256: str) -> Json:
    return {"name": name, "digest": {"sha256": sha256}}


def _source(source: SourceRecord) -> Json:
    uri = quoted(purls.url_of(source.address)) or purls.of_source(source)[2]
    known = {"gitCommit": source.commit, "sha256": source.sha256}
    digests = {name: value for name, value in known.items() if value} or {"kitbuildTree": source.id}
    return {"name": source.name, **({"uri": uri} if uri else {}), "digest": digests}
