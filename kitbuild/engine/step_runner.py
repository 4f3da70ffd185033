"""Runs the build steps, and records each one as it ends."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec

from kitbuild import steps
from kitbuild.core.errors import BuildError
from kitbuild.core.process import ExitStatus
from kitbuild.engine.hostinfo import HostInfo
from kitbuild.engine.job import Job
from kitbuild.engine.launcher import HostLauncher
from kitbuild.engine.logs import first_error, log_path
from kitbuild.engine.workdir import State, WorkDir
from kitbuild.recipe.variables import bind
from kitbuild.runtime.context import StepContext


class StepResult(msgspec.Struct, frozen=True):
    """A finished step, as listed in the build report."""

    name: str
    seconds: float
    log: str


class StepRunner:
    """Runs a job's steps in a work directory that the caller has locked. Steps are identified by index."""

    def __init__(self, job: Job, host: HostInfo, work_dir: WorkDir) -> None:
        self._job, self._work_dir = job, work_dir
        self.launcher = HostLauncher(
            host, job.request, work_dir.build_root, out=work_dir.out, work=work_dir.work, mark=work_dir.mark
        )
        self.steps = [bind(step, self.launcher.values) for step in job.plan.recipe.build]
        self.names = steps.names(job.plan.recipe.build)
        self._position = 0

    def advance_to(self, index: int) -> None:
        """Applies the environment changes of the steps before `index`."""
        for step in self.steps[self._position : index]:
            steps.kind_of(step).extend_env(step, self.launcher.env)
        self._position = index

    @contextmanager
    def context(self, index: int, title: str = "") -> Iterator[StepContext]:
        """Shows a task and starts the step's log."""
        self.advance_to(index)
        step, name = self.steps[index], self.names[index]
        with self._job.reporter.task(title or name) as task:
            log = log_path(self._work_dir.logs, "step", index + 1, name)
            context = self.launcher.context(step, self._work_dir.work / step.directory, log, task)
            if not context.cwd.is_dir():
                message = f"step '{name}' cannot run in '{step.directory}': there is no such directory"
                raise BuildError(message, "Correct `in`.", step=name, log=str(log))
            yield context

    def run(self, index: int, context: StepContext, state: State | None = None) -> None:
        """Raises unless the step succeeds. A `state` is saved before and after it."""
        step, name = self.steps[index], self.names[index]
        status = (
            self._run_and_save_state(index, context, state)
            if state
            else steps.kind_of(step).run(step, context)
        )
        if status.ok:
            return
        hint = "Fix the cause."
        if status.timed_out:
            hint = f"Its `timeout` is {step.timeout:g} s."
        elif _was_killed(status):
            hint = "Memory may have run out; use -j to run fewer jobs."
        raise BuildError(f"step '{name}' {status}", hint, **self.failure_details(index, context))

    def run_remaining(self, state: State) -> list[StepResult]:
        """Runs the steps from `state.done` on."""
        results = []
        try:
            for index in range(state.done, len(self.steps)):
                with self.context(index) as context:
                    self.run(index, replace(context, patched=state.patched), state)
                results.append(StepResult(self.names[index], context.task.seconds, str(context.log)))
        except BuildError as error:
            error.details["resume"] = self._job.request.command()
            error.hint += f" Resume with: {error.details['resume']}"
            raise
        return results

    def failure_details(self, index: int, context: StepContext) -> dict[str, Any]:
        """The details for an error about a step that failed."""
        return {"step": self.names[index], "log": str(context.log), "excerpt": first_error(context.log)}

    def _run_and_save_state(self, index: int, context: StepContext, state: State) -> ExitStatus:
        step, killed = self.steps[index], False
        kind = steps.kind_of(step)
        state.dirty = not kind.survives_kill(step)
        self._work_dir.save(state)
        try:
            status = kind.run(step, context)
            killed = _was_killed(status)
            if status.ok:
                state.done = index + 1
                state.reached = max(state.reached, state.done)
        finally:
            state.dirty = state.dirty and killed
            self._work_dir.save(state)
        return status


def _was_killed(status: ExitStatus) -> bool:
    return status.status in (-signal.SIGKILL, 128 + signal.SIGKILL)
