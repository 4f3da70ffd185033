"""Tells each step what went into its cache key."""

from __future__ import annotations

from dataclasses import replace

from kitbuild.core.files import key_of
from kitbuild.engine.step_runner import StepRunner
from kitbuild.engine.workdir import State
from kitbuild.runtime.context import StepContext, StepInputs


class InformedRunner(StepRunner):
    """Runs the steps of a build, each with its `StepInputs`."""

    def run(self, index: int, context: StepContext, state: State | None = None) -> None:
        assert state
        inputs = state.inputs
        # Not the later steps, which can be edited without running this one again.
        host = sorted(each for each in inputs.host if each.kind != "sandbox")
        key = key_of(host, inputs.tree_key, inputs.step_keys[: index + 1])
        super().run(index, replace(context, inputs=StepInputs(key, len(state.patches))), state)
