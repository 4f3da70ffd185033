"""Runs the build steps, recording each one as it ends."""

from __future__ import annotations

import signal
from typing import Any

from kitbuild import steps
from kitbuild.core.errors import BuildError
from kitbuild.core.events import Task
from kitbuild.engine.hostinfo import HostInfo
from kitbuild.engine.job import Job
from kitbuild.engine.launcher import Workbench
from kitbuild.engine.logs import distinct, first_error, log_path
from kitbuild.engine.workdir import State, WorkDir
from kitbuild.recipe.model import Step
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.variables import bind, shown


def step_names(plan: Plan) -> list[str]:
    return distinct([shown(step.name or steps.kind_of(step).title(step)) for step in plan.recipe.build])


class StepRunner:
    def __init__(self, job: Job, survey: HostInfo, directory: WorkDir) -> None:
        self._job, self._dir = job, directory
        self.bench = Workbench(
            survey, job.request, directory.live, out=directory.out, work=directory.work, mark=directory.mark
        )
        self.steps = [bind(step, self.bench.values) for step in job.plan.recipe.build]
        self.names = step_names(job.plan)

    def go_to(self, index: int) -> None:
        """Gives the environment what the steps before this one add to it."""
        for step in self.steps[:index]:
            steps.kind_of(step).extend(step, self.bench.env)

    def run(self, state: State) -> list[dict[str, Any]]:
        """Runs the steps from `state.done` on, and returns their names, times and logs."""
        self.go_to(state.done)
        records = []
        for index in range(state.done, len(self.steps)):
            step = self.steps[index]
            with self._job.reporter.task(self.names[index]) as task:
                log = self._run_step(index, step, state, task)
            records.append({"name": task.name, "seconds": task.seconds, "log": log})
            steps.kind_of(step).extend(step, self.bench.env)
        return records

    def _run_step(self, index: int, step: Step, state: State, task: Task) -> str:
        directory, kind = self._dir, steps.kind_of(step)
        log = log_path(directory.logs, "step", index + 1, task.name)
        context = self.bench.context(step, directory.work / step.directory, log, task)
        context.patched = state.patched
        resume = self._job.request.command()
        details = {"step": task.name, "log": str(log), "resume": resume}
        if not context.cwd.is_dir():
            message = f"step '{task.name}' cannot run in '{step.directory}': there is no such directory"
            raise BuildError(message, f"Correct `in`, then go on with: {resume}", **details)
        state.dirty = not kind.survives_kill(step)
        directory.save(state)
        killed = False
        try:
            ended = kind.run(step, context)
            killed = ended.status in (-signal.SIGKILL, 128 + signal.SIGKILL)
            if ended.ok:
                state.done = index + 1
                state.reached = max(state.reached, state.done)
        finally:
            state.dirty = state.dirty and killed
            directory.save(state)
        if ended.ok:
            return str(log)
        hint = f"Fix the cause, then go on with: {resume}"
        if ended.timed_out:
            hint = f"Its `timeout` is {step.timeout:g} s. Go on with: {resume}"
        elif killed:
            hint = f"Memory may have run out; -j sets fewer jobs. Go on with: {resume}"
        raise BuildError(f"step '{task.name}' {ended}", hint, excerpt=first_error(log), **details)
