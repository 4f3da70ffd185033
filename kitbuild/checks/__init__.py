"""The table of check kinds. Each is one module, and one struct in `recipe/model.py`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kitbuild.checks import benchdnn, elf, script, wheel
from kitbuild.checks.kind import CheckKind
from kitbuild.recipe import model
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
