"""Compares the inputs of two builds. Nightly history stores these records."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, Optional

import msgspec

from kitbuild.core.files import key_of
from kitbuild.core.redaction import redacted
from kitbuild.engine.build import Build
from kitbuild.engine.keys import Inputs, describe_change, diff_mappings
from kitbuild.kit.manifest import Manifest, NeedRecord, ToolRecord
from kitbuild.sources.origin import SourceRecord

# history.json stores the other inputs under these names, so they must stay as they are.
_STORED_NAMES = {"target": "the target", "environment": "the environment", "sandbox": "--sandbox"}
_STORED_SEPARATELY = ("source", "patch", "tool", "compiler")


class SourceState(msgspec.Struct, kw_only=True):
    """The version of a source that a build used."""

    id: str
    kind: str
    commit: str = ""
    version: str = ""
    sha256: str = ""


class ToolState(msgspec.Struct, kw_only=True):
    """The version and checksum of a tool that a build used."""

    version: str
    sha256: str


class BuildInputs(msgspec.Struct, kw_only=True):
    """The inputs of a build, whether or not it succeeded."""

    sources: dict[str, SourceState] = {}
    patches: list[tuple[str, str]] = []  # name and cache key, in order
    tools: dict[str, ToolState] = {}
    options: dict[str, str] = {}
    others: dict[str, str] = {}  # the cache key of each step, copy and host file, by its label


class UpstreamCommit(msgspec.Struct, kw_only=True):
    """One new commit of a git source."""

    id: str
    subject: str


class InputChange(msgspec.Struct, kw_only=True):
    """One input that differs between two builds."""

    kind: Literal["source", "patch", "tool", "option", "other"]
    name: str
    text: str
    old: Optional[str] = None
    new: Optional[str] = None
    commits: list[UpstreamCommit] = []  # the newest first
    commit_count: Optional[int] = None


def of_build(build: Build, inputs: Inputs) -> BuildInputs:
    packages = [each for each in inputs.programs if each.kind == "packages"]
    others = [each for each in (*inputs.host, *inputs.tree, *packages) if each.kind not in _STORED_SEPARATELY]
    found = BuildInputs(
        sources=_sources(build.job.sources.records()),
        patches=[(each.name, each.key) for each in inputs.tree if each.kind == "patch"],
        tools=_tools(build.host.tool_records()),
        options=build.job.plan.secrets.public_options(build.job.plan.options),
        others={
            **{_STORED_NAMES.get(kind, f"{kind} {name}"): key for kind, name, key in others},
            **{f"step '{each.name}'": each.key for each in inputs.steps},
            "the artifacts": inputs.artifacts,
            "the checks": inputs.checks,
        },
    )
    for need in build.job.need_records():
        _add_records(found, f"{need.name}.", need)
    # Redact them as the history does, or a redacted option would seem to change in every run.
    return redacted(found)


def between_kits(one: Manifest, other: Manifest) -> list[InputChange]:
    def settings(kit: Manifest) -> dict[str, str]:
        env = {f"--env {name}": value for name, value in kit.overrides.env.items()}
        return {
            "recipe": kit.name,
            "version": kit.version,
            "target": kit.arch,
            "kitbuild": kit.kitbuild,
            **env,
        }

    changes = [_setting("other", *each) for each in diff_mappings(settings(one), settings(other))]
    changes += between(of_kit(one), of_kit(other))
    if not changes and one.key != other.key:
        text = "an input that manifests do not list changed, such as a step or a copied file"
        changes.append(InputChange(kind="other", name="key", text=text, old=one.key, new=other.key))
    return changes


def of_kit(manifest: Manifest) -> BuildInputs:
    stored = manifest.verification.recipe
    found = BuildInputs(
        tools=_tools(manifest.tools),
        others={
            "the environment": key_of(stored.get("env") or {}),
            "the checks": key_of(stored.get("verify") or []),
            **{f"need {each.name}": each.id for each in manifest.needs},
            **{f"package {each.file}": each.sha256 for each in manifest.packages},
            **{f"host library {each.name}": each.sha256 or "" for each in manifest.host_libraries},
        },
    )
    _add_records(found, "", manifest)
    for need in manifest.needs:
        _add_records(found, f"{need.name}.", need)
    return found


def _add_records(inputs: BuildInputs, prefix: str, kit: Manifest | NeedRecord) -> None:
    inputs.sources.update({prefix + name: each for name, each in _sources(kit.sources).items()})
    inputs.options.update({prefix + name: value for name, value in kit.options.items()})
    inputs.patches += [(prefix + each.name, key_of(each.sha256, each.directory)) for each in kit.patches]


def _sources(records: Iterable[SourceRecord]) -> dict[str, SourceState]:
    return {each.name: msgspec.convert(each, SourceState, from_attributes=True) for each in records}


def _tools(records: Iterable[ToolRecord]) -> dict[str, ToolState]:
    return {each.name: ToolState(version=each.version, sha256=each.sha256) for each in records}


def between(old: BuildInputs, new: BuildInputs) -> list[InputChange]:
    changes = [
        _source(name, before, after)
        for name, before, after in diff_mappings(old.sources, new.sources)
        if not (before and after and before.id == after.id)
    ]
    changes += _patches(old, new)
    changes += [_tool(*each) for each in diff_mappings(old.tools, new.tools)]
    changes += [_setting("option", *each) for each in diff_mappings(old.options, new.options)]
    for label, key, new_key in diff_mappings(old.others, new.others):
        changes.append(InputChange(kind="other", name=label, text=f"{label} {describe_change(key, new_key)}"))
    return changes


def _setting(kind: Literal["option", "other"], name: str, old: str | None, new: str | None) -> InputChange:
    text = f"{'option ' if kind == 'option' else ''}{name} {_old_to_new(old, new)}"
    return InputChange(kind=kind, name=name, text=text, old=old, new=new)


def _source(name: str, before: SourceState | None, after: SourceState | None) -> InputChange:
    old, new = ((each.commit or each.version or each.sha256) if each else None for each in (before, after))
    if before and after and old and new and old != new:
        what = _old_to_new(*(each.version or (each.commit or each.sha256)[:12] for each in (before, after)))
    else:
        what = describe_change(before, after)
    return InputChange(
        kind="source", name=name, text=f"source {name} {what}", old=old or None, new=new or None
    )


def _patches(old: BuildInputs, new: BuildInputs) -> list[InputChange]:
    before, after = _by_name(old.patches), _by_name(new.patches)
    changes = [
        InputChange(kind="patch", name=name, text=f"patch {name} {describe_change(keys, new_keys)}")
        for name, keys, new_keys in diff_mappings(before, after)
    ]
    if [name for name in before if name in after] != [name for name in after if name in before]:
        changes.append(InputChange(kind="patch", name="", text="the patches are in a different order"))
    return changes


def _by_name(patches: list[tuple[str, str]]) -> dict[str, list[str]]:
    """Groups cache keys by patch name, because two series may contain patches with the same name."""
    found: dict[str, list[str]] = {}
    for name, key in patches:
        found.setdefault(name, []).append(key)
    return found


def _tool(name: str, before: ToolState | None, after: ToolState | None) -> InputChange:
    old, new = (each.version if each else None for each in (before, after))
    # A tool's version is known only if the recipe requires one.
    what = _old_to_new(old, new) if old != new else f"changed, and is still {new}" if new else "changed"
    return InputChange(kind="tool", name=name, text=f"tool {name} {what}", old=old, new=new)


def _old_to_new(old: str | None, new: str | None) -> str:
    return (
        describe_change(old, new) if old is None or new is None else f"{old or '(none)'} -> {new or '(none)'}"
    )
