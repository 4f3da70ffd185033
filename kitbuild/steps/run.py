"""`run`: a bash script."""

from __future__ import annotations

import re

from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import RunStep, ToolRequirement
from kitbuild.runtime.context import StepContext


def title(step: RunStep) -> str:
    return "run"


def needs(step: RunStep) -> list[ToolRequirement]:
    named = set(re.findall(r"\$\{?(CC|CXX|AR)\b", step.run)) - step.env.keys()
    return [ToolRequirement(tool=f"${name}") for name in sorted(named)]


def survives_kill(step: RunStep) -> bool:
    return False


def extend(step: RunStep, env: dict[str, str]) -> None:
    pass


def run(step: RunStep, context: StepContext) -> ExitStatus:
    return context.run(context.script(step.run))
