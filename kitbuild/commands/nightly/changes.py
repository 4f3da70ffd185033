"""What differs between the ingredients of two nights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

import msgspec

from kitbuild.commands.nightly.history import BuildInputs, Change, SourceState, ToolState
from kitbuild.engine.build import Build
from kitbuild.engine.keys import Inputs

T = TypeVar("T")

_TOLD_ELSEWHERE = ("source ", "patch ", "tool ", "the compiler ")


def build_inputs_of(build: Build, inputs: Inputs) -> BuildInputs:
    others = {**inputs.surroundings, **{each.label: each.key for each in inputs.tree}}
    found = BuildInputs(
        sources={each["name"]: msgspec.convert(each, SourceState) for each in build.job.sources.records()},
        patches=[
            (each.label.removeprefix("patch "), each.key)
            for each in inputs.tree
            if each.label.startswith("patch ")
        ],
        tools={
            each["name"]: ToolState(version=each["version"] or "", sha256=each["sha256"])
            for each in build.survey.tool_records()
        },
        options=build.job.plan.options,
        others={
            **{label: key for label, key in others.items() if not label.startswith(_TOLD_ELSEWHERE)},
            **{f"step '{each.label}'": each.key for each in inputs.steps},
            "the artifacts": inputs.artifacts,
            "the checks": inputs.checks,
        },
    )
    # As the history will hold them, or a masked option would seem to change every night.
    return msgspec.convert(found.plain(), BuildInputs)


def between(old: BuildInputs, new: BuildInputs) -> list[Change]:
    changes = [
        _source(name, before, after)
        for name, before, after in _differing(old.sources, new.sources)
        if not (before and after and before.id == after.id)
    ]
    changes += _patches(old, new)
    changes += [_tool(*each) for each in _differing(old.tools, new.tools)]
    for name, value, new_value in _differing(old.options, new.options):
        text = f"option {name} {_moved(value, new_value)}"
        changes.append(Change(kind="option", name=name, text=text, old=value, new=new_value))
    for label, key, new_key in _differing(old.others, new.others):
        changes.append(Change(kind="other", name=label, text=f"{label} {_happened(key, new_key)}"))
    return changes


def _source(name: str, before: SourceState | None, after: SourceState | None) -> Change:
    old, new = ((each.commit or each.version or each.sha256) if each else None for each in (before, after))
    if before and after and old and new and old != new:
        what = _moved(*(each.version or (each.commit or each.sha256)[:12] for each in (before, after)))
    else:
        what = _happened(before, after)
    return Change(kind="source", name=name, text=f"source {name} {what}", old=old or None, new=new or None)


def _patches(old: BuildInputs, new: BuildInputs) -> list[Change]:
    before, after = _by_name(old.patches), _by_name(new.patches)
    changes = [
        Change(kind="patch", name=name, text=f"patch {name} {_happened(keys, new_keys)}")
        for name, keys, new_keys in _differing(before, after)
    ]
    if [name for name in before if name in after] != [name for name in after if name in before]:
        changes.append(Change(kind="patch", name="", text="the patches are in another order"))
    return changes


def _by_name(patches: list[tuple[str, str]]) -> dict[str, list[str]]:
    """Two series may each have a patch of one name."""
    found: dict[str, list[str]] = {}
    for name, key in patches:
        found.setdefault(name, []).append(key)
    return found


def _tool(name: str, before: ToolState | None, after: ToolState | None) -> Change:
    old, new = (each.version if each else None for each in (before, after))
    # A tool's version is known only where the recipe demands one.
    what = _moved(old, new) if old != new else f"changed, and is still {new}" if new else "changed"
    return Change(kind="tool", name=name, text=f"tool {name} {what}", old=old, new=new)


def _differing(old: Mapping[str, T], new: Mapping[str, T]) -> Iterator[tuple[str, T | None, T | None]]:
    return ((name, old.get(name), new.get(name)) for name in {**new, **old} if old.get(name) != new.get(name))


def _moved(old: str | None, new: str | None) -> str:
    return _happened(old, new) if old is None or new is None else f"{old or '(none)'} -> {new or '(none)'}"


def _happened(old: object, new: object) -> str:
    return "is new" if old is None else "is gone" if new is None else "changed"
