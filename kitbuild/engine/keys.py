"""What a result depends on, in labelled parts so that a change can be named."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from kitbuild.core.files import key_of
from kitbuild.recipe.model import CONDITIONS, UNKEYED, UNKEYED_BAZEL, Command, Part
from kitbuild.recipe.plan import Plan

# Raise it when the same inputs come to mean another result.
KEY_FORMAT = 1


class Keyed(NamedTuple):
    label: str  # for people; never part of a key
    key: str


class Inputs(msgspec.Struct, frozen=True, kw_only=True):
    surroundings: dict[str, str]  # the environment, compilers, tools and host files
    tree: list[Keyed]  # sources, patches and copies
    steps: list[Keyed]
    artifacts: str
    checks: str

    @property
    def tree_key(self) -> str:
        return key_of([part.key for part in self.tree])

    @property
    def step_keys(self) -> list[str]:
        return [step.key for step in self.steps]

    @property
    def build_key(self) -> str:
        return key_of(KEY_FORMAT, self.surroundings, self.tree_key, self.step_keys)

    @property
    def kit_key(self) -> str:
        return key_of(self.build_key, self.artifacts, self.checks)


def key_fields(entry: Part) -> dict[str, Any]:
    """An entry without what cannot change its result."""
    ignored = (*UNKEYED, *CONDITIONS)
    data = {key: value for key, value in msgspec.to_builtins(entry).items() if key not in ignored}
    if "bazel" in data:
        data["bazel"] = {key: value for key, value in data["bazel"].items() if key not in UNKEYED_BAZEL}
    return data


def command_key(plan: Plan, command: Command) -> str:
    return key_of(key_fields(command), plan.variables_of(command))


def tree_changes(old: Sequence[Keyed], new: Sequence[Keyed]) -> list[str]:
    if [part.key for part in old] == [part.key for part in new]:
        return []
    return changes(_by_label(old), _by_label(new)) or ["the order of the patches or copies changed"]


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    found = [
        f"{label} changed" if label in old else f"{label} is new"
        for label in new
        if old.get(label) != new[label]
    ]
    return found + [f"{label} is gone" for label in old if label not in new]


def _by_label(parts: Sequence[Keyed]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for label, key in parts:
        joined[label] = joined.get(label, "") + key
    return joined
