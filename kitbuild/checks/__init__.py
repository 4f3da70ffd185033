"""The checks of `verify`: one module for each kind."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kitbuild.checks import benchdnn, calls, elf, script, wheel
from kitbuild.checks.linkage import host_libraries, leaks
from kitbuild.checks.outcome import Outcome
from kitbuild.commands import Context
from kitbuild.recipe.model import Check, ProgramCheck, ToolRequirement, WheelCheck

__all__ = ["Outcome", "equip", "host_libraries", "leaks", "needs", "run"]

_KINDS: dict[str, Callable[[Any, Path, Context, Sequence[str]], Outcome]] = {
    "run": script.run,
    "elf": elf.run,
    "benchdnn": benchdnn.run,
    "wheel": wheel.run,
}


def needs(check: Check) -> list[ToolRequirement]:
    """The host tools that running a check implies."""
    return wheel.needs(check) if isinstance(check, WheelCheck) else []


def equip(check: Check, kit: Path, context: Context) -> None:
    """Adds to a kit, before it is sealed, what lets the check run on a host with no compiler."""
    if isinstance(check, ProgramCheck) and check.calls:
        calls.equip(kit, context)


def run(check: Check, kit: Path, context: Context, forbidden: Sequence[str]) -> Outcome:
    """Writes nothing into the kit. No ELF file may name a path in the `forbidden` folders."""
    return _KINDS[check.kind](check, kit, context, forbidden)
