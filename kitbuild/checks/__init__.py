"""The checks of `verify`: one module for each kind. They load late, as most builds have nothing to do."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from kitbuild.checks.outcome import Outcome
from kitbuild.recipe.model import Check, ProgramCheck, ToolRequirement, WheelCheck
from kitbuild.runtime.context import StepContext

__all__ = ["Outcome", "equip", "host_libraries", "leaks", "needs", "run"]

# kind -> the module whose `run` has the signature of the one below
_KINDS = {"run": "script", "elf": "elf", "benchdnn": "benchdnn", "wheel": "wheel"}


def needs(check: Check) -> list[ToolRequirement]:
    """The host tools that running a check implies."""
    if isinstance(check, WheelCheck) and (check.wheel.run or check.wheel.install):
        from kitbuild.runtime import venvs

        return [venvs.requirement(check.wheel.python)]
    return []


def equip(check: Check, kit: Path, context: StepContext) -> None:
    """Adds to a kit, before it is sealed, what lets the check run on a host with no compiler."""
    if isinstance(check, ProgramCheck) and check.calls:
        from kitbuild.checks import calls

        calls.equip(kit, context)


def run(check: Check, kit: Path, context: StepContext, forbidden: Sequence[str]) -> Outcome:
    """Writes nothing into the kit. No ELF file may name a path in the `forbidden` directories."""
    outcome: Outcome = import_module(f"{__name__}.{_KINDS[check.kind]}").run(check, kit, context, forbidden)
    return outcome


def leaks(kit: Path, forbidden: Sequence[str]) -> list[str]:
    from kitbuild.checks import linkage

    return linkage.leaks(kit, forbidden)


def host_libraries(kit: Path, context: StepContext) -> list[dict[str, Any]]:
    from kitbuild.checks import linkage

    return linkage.host_libraries(kit, context)
