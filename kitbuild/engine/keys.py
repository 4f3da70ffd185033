"""Cache keys: one for each input of a kit, so that a rebuild can say which input changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from kitbuild.core.files import key_of
from kitbuild.recipe.model import Command, Part
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.reader import to_data

N = TypeVar("N")
T = TypeVar("T")

# Increase it when the same inputs would produce a different kit.
KEY_FORMAT = 3
_LABELS = {
    "target": "the target",
    "environment": "the environment",
    "sandbox": "--sandbox",
    "processor": "the processor",
    "artifacts": "the list of artifacts",
    "checks": "the list of checks",
    "audit": "the audit or patchelf",
    "compiler": "the compiler {name}",
    "step": "step '{name}'",
    "packages": "the package list of step '{name}'",
}


class Input(NamedTuple):
    """One thing that a kit depends on."""

    kind: str  # source, need, patch, copy, variable, a requirement's kind, or a key of _LABELS
    name: str
    key: str  # empty for a source that only a fetch can identify, and for a need that is not built yet

    @property
    def label(self) -> str:
        """The input's name in messages. It is never part of a cache key."""
        return _LABELS.get(self.kind, "{kind} {name}").format(kind=self.kind, name=self.name)


class Inputs(msgspec.Struct, frozen=True, kw_only=True):
    """All the inputs of one build."""

    host: list[Input]  # the target, the environment, the compilers and the requirements
    tree: list[Input]  # sources, needs, patches and copies, in order
    steps: list[Input]
    programs: list[Input]  # and Python packages, that only some steps use; their keys include them
    processor: str  # counts only for a build that turns out to be tuned to it
    artifacts: str
    checks: str
    audit: str  # so that a new rule also reaches the kits that are already built
    variables: list[Input] = []  # only to name what differs in the environment, whose key covers them

    @property
    def target(self) -> str:
        return next(each.key for each in self.host if each.kind == "target")

    @property
    def tree_key(self) -> str:
        return key_of([part.key for part in self.tree])

    @property
    def step_keys(self) -> list[str]:
        return [step.key for step in self.steps]

    def key_until(self, step: int) -> str:
        """Covers no later step, because that can be edited without running this one again."""
        host = sorted(each for each in self.host if each.kind != "sandbox")
        return key_of(host, self.tree_key, self.step_keys[: step + 1])

    @property
    def build_key(self) -> str:
        return key_of(KEY_FORMAT, sorted(self.host), self.tree_key, self.step_keys)

    @property
    def kit_key(self) -> str:
        return key_of(self.build_key, self.artifacts, self.checks, self.audit)

    @property
    def tuned_kit_key(self) -> str:
        return key_of(self.kit_key, self.processor)

    @property
    def kit_keys(self) -> tuple[str, str]:
        """The keys of the kits that are right for this host."""
        return self.kit_key, self.tuned_kit_key

    @property
    def are_known(self) -> bool:
        return all(each.key for each in (*self.tree, *self.programs))

    def recorded(self, plan: Plan, *, is_tuned: bool) -> list[Input]:
        """What a manifest keeps, so that another host can tell why its own key differs."""
        rest = [Input(kind, "", getattr(self, kind)) for kind in ("artifacts", "checks", "audit")]
        rest += [Input("processor", "", self.processor)] * is_tuned + self.variables
        return [
            Input(kind, plan.secrets.public(name), key and key_of(key)[:12])
            for kind, name, key in (*self.host, *self.tree, *self.programs, *self.steps, *rest)
        ]


def key_fields(entry: Part) -> dict[str, Any]:
    """Returns a recipe entry as plain data, without the fields that cannot affect its result."""
    return dict(to_data(entry, keyed_only=True))


def command_key(plan: Plan, command: Command) -> str:
    return key_of(key_fields(command), plan.variables_of(command))


def diff_mappings(old: Mapping[N, T], new: Mapping[N, T]) -> Iterator[tuple[N, T | None, T | None]]:
    """Each name whose value differs, with both values."""
    return ((name, old.get(name), new.get(name)) for name in {**new, **old} if old.get(name) != new.get(name))


def describe_change(old: object, new: object) -> str:
    return "is new" if old is None else "is gone" if new is None else "changed"


def changes(old: Sequence[Input], new: Sequence[Input]) -> list[str]:
    """One sentence for each input that differs."""
    return [
        f"{each.label} {'is built first' if each.kind == 'need' else 'has no pin'}, so it may have changed"
        if before and after == ""
        else f"{each.label} {describe_change(before, after)}"
        for each, before, after in diff_mappings(_by_name(old), _by_name(new))
    ]


def changed_variables(old: Sequence[Input], new: Sequence[Input]) -> list[str]:
    """A record from an earlier release has no variables, so it names none."""
    return sorted(each.name for each, _, _ in diff_mappings(_by_name(old), _by_name(new))) if old else []


def tree_changes(old: Sequence[Input], new: Sequence[Input]) -> list[str]:
    if [part.key for part in old] == [part.key for part in new]:
        return []
    return changes(old, new) or ["the order of the patches or copies changed"]


def _by_name(inputs: Sequence[Input]) -> dict[Input, str]:
    """Joins the keys of inputs with the same name, such as patches of two series."""
    joined: dict[Input, str] = {}
    for each in inputs:
        name = each._replace(key="")
        joined[name] = joined.get(name, "") + each.key
    return joined
