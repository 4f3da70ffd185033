"""Compares the inputs of a build between two nightly runs."""

from __future__ import annotations

import msgspec

from kitbuild.commands.nightly.history import BuildInputs, InputChange, SourceState, ToolState
from kitbuild.core.redaction import redacted
from kitbuild.engine.build import Build
from kitbuild.engine.keys import Inputs, describe_change, diff_mappings

# history.json stores the other inputs under these names, so they must stay as they are.
_STORED_NAMES = {"target": "the target", "environment": "the environment", "sandbox": "--sandbox"}
_STORED_SEPARATELY = ("source", "patch", "tool", "compiler")


def build_inputs_of(build: Build, inputs: Inputs) -> BuildInputs:
    packages = [each for each in inputs.programs if each.kind == "packages"]
    others = [each for each in (*inputs.host, *inputs.tree, *packages) if each.kind not in _STORED_SEPARATELY]
    found = BuildInputs(
        sources={
            each.name: msgspec.convert(each, SourceState, from_attributes=True)
            for each in build.job.sources.records()
        },
        patches=[(each.name, each.key) for each in inputs.tree if each.kind == "patch"],
        tools={
            each.name: ToolState(version=each.version, sha256=each.sha256)
            for each in build.host.tool_records()
        },
        options=build.job.plan.secrets.public_options(build.job.plan.options),
        others={
            **{_STORED_NAMES.get(kind, f"{kind} {name}"): key for kind, name, key in others},
            **{f"step '{each.name}'": each.key for each in inputs.steps},
            "the artifacts": inputs.artifacts,
            "the checks": inputs.checks,
        },
    )
    # Redact them as the history does, or a redacted option would seem to change in every run.
    return redacted(found)


def between(old: BuildInputs, new: BuildInputs) -> list[InputChange]:
    changes = [
        _source(name, before, after)
        for name, before, after in diff_mappings(old.sources, new.sources)
        if not (before and after and before.id == after.id)
    ]
    changes += _patches(old, new)
    changes += [_tool(*each) for each in diff_mappings(old.tools, new.tools)]
    for name, value, new_value in diff_mappings(old.options, new.options):
        text = f"option {name} {_old_to_new(value, new_value)}"
        changes.append(InputChange(kind="option", name=name, text=text, old=value, new=new_value))
    for label, key, new_key in diff_mappings(old.others, new.others):
        changes.append(InputChange(kind="other", name=label, text=f"{label} {describe_change(key, new_key)}"))
    return changes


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
