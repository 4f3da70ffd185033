"""The `run` step."""

from __future__ import annotations

from kitbuild.core.process import ExitStatus
from kitbuild.host.toolchain import programs_named
from kitbuild.recipe.model import RunStep, ToolRequirement
from kitbuild.runtime.context import StepContext
from kitbuild.steps.kind import StepKind


class RunKind(StepKind[RunStep]):
    """Runs a bash script.

    Example: {run: $CC $CFLAGS src/main.c -o "$OUT/main"}
    Effect: $OUT/main
    Failure: {run: $CC src/missing.c}
    """

    def required_tools(self, step: RunStep) -> list[ToolRequirement]:
        named = programs_named(step.run) - step.env.keys()
        return [ToolRequirement(tool=f"${name}") for name in sorted(named)]

    def run(self, step: RunStep, context: StepContext) -> ExitStatus:
        return context.run(context.script(step.run))
