"""The table of check kinds. Each is one module, and one struct in `recipe/model.py`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kitbuild.checks import benchdnn, elf, script, wheel
from kitbuild.checks.kind import CheckKind
from kitbuild.core.arch import host_arch
from kitbuild.recipe import model
from kitbuild.recipe.plan import Plan, resolve
from kitbuild.runtime.kind import distinct_names

KINDS: dict[type[model.Check], CheckKind[Any]] = {
    model.RunCheck: script.ScriptKind(),
    model.ElfCheck: elf.ElfKind(),
    model.BenchdnnCheck: benchdnn.BenchdnnKind(),
    model.WheelCheck: wheel.WheelKind(),
}


def kind_of(check: model.Check) -> CheckKind[Any]:
    return KINDS[type(check)]


def names(checks: Iterable[model.Check]) -> list[str]:
    return distinct_names([check.name or kind_of(check).title(check) for check in checks])


def left_out(plan: Plan) -> list[str]:
    """The names of the checks that a cross build skips, because they need a host like the target."""
    if plan.arch == host_arch():
        return []
    native = resolve(plan.loaded, plan.given, arch=plan.arch, host_arch=plan.arch).recipe.verify
    here = [(each.name, each.when, each.unless) for each in plan.recipe.verify]
    return [
        name for name, each in zip(names(native), native) if (each.name, each.when, each.unless) not in here
    ]
