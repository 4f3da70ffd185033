"""Runs the build steps, and records each one as it ends."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from kitbuild import steps
from kitbuild.core.errors import BuildError
from kitbuild.core.files import DISK_FULL_MESSAGES, disk_is_full, key_of
from kitbuild.core.process import ExitStatus
from kitbuild.engine import tree_history
from kitbuild.engine.hostinfo import HostInfo
from kitbuild.engine.job import Job
from kitbuild.engine.keys import key_fields
from kitbuild.engine.launcher import HostLauncher
from kitbuild.engine.logs import first_error, log_path
from kitbuild.engine.workdir import State, WorkDir
from kitbuild.host.named_programs import texts_of
from kitbuild.host.tools import TUNING_FLAG
from kitbuild.recipe.model import Step
from kitbuild.recipe.variables import bind
from kitbuild.runtime.context import StepContext, StepInputs
from kitbuild.runtime.wheelhouse import Pinned
from kitbuild.trees.disk import walk


class StepResult(msgspec.Struct, frozen=True):
    """A finished step, as listed in the build report."""

    name: str
    seconds: float
    log: str


class StepRunner:
    """Runs a job's steps in a work directory that the caller has locked. Steps are identified by index."""

    def __init__(
        self, job: Job, host: HostInfo, work_dir: WorkDir, packages: Mapping[int, Pinned] | None = None
    ) -> None:
        self._job, self._work_dir, self._packages = job, work_dir, packages or {}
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
    def context(self, index: int, title: str = "", expected_seconds: float = 0.0) -> Iterator[StepContext]:
        """Shows a task and starts the step's log."""
        self.advance_to(index)
        step, name = self.steps[index], self.names[index]
        reporter = self._job.reporter.with_fields(
            recipe=self._job.plan.recipe.name,
            step=index + 1,
            steps=len(self.steps),
            expected_seconds=expected_seconds,
        )
        with reporter.task(title or name) as task:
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
        elif " " in str(self._work_dir.root):
            hint += " Many makefiles fail if the path has a space: set KITBUILD_HOME to one without."
        raise BuildError(f"step '{name}' {status}", hint, **self.failure_details(index, context))

    def run_remaining(self, state: State) -> list[StepResult]:
        """Runs the steps from `state.done` on."""
        results = []
        times, time_keys = self._work_dir.step_times(), self._time_keys(state)
        try:
            for index in range(state.done, len(self.steps)):
                key = time_keys.get(index, "")
                with self.context(index, expected_seconds=times.get(key, 0.0)) as context:
                    patches = len(state.patches) + self._job.patches_of_needs
                    inputs = StepInputs(state.inputs.key_until(index), patches)
                    pinned = [each for step, each in self._packages.items() if step <= index]
                    self.run(
                        index, replace(context, patched=state.patched, inputs=inputs, packages=pinned), state
                    )
                results.append(StepResult(self.names[index], context.task.seconds, str(context.log)))
                if key:
                    self._work_dir.save_step_time(key, results[-1].seconds)
        except BuildError as error:
            error.details["resume"] = (self._job.request.part_of or self._job.request).command()
            error.hint += f" Resume with: {error.details['resume']}"
            raise
        return results

    def failure_details(self, index: int, context: StepContext) -> dict[str, Any]:
        """The details for an error about a step that failed."""
        return {"step": self.names[index], "log": str(context.log), "excerpt": first_error(context.log)}

    def _time_keys(self, state: State) -> dict[int, str]:
        """Returns the key of its stored time for each step that has all its work to do.

        A step that ran in this tree before may have any part of its work left, so no other run is like it.
        """
        request, inputs = self._job.request, state.inputs
        conditions = [inputs.host, self.launcher.values["JOBS"], request.ccache]
        return {
            index: key_of(step.name, step.key, conditions)
            for index, step in enumerate(inputs.steps)
            if state.mode == "clean" or (index > state.reached and not state.forced)
        }

    def _run_and_save_state(self, index: int, context: StepContext, state: State) -> ExitStatus:
        step, label, work_dir = self.steps[index], f"step '{self.names[index]}'", self._work_dir
        kind, status = steps.kind_of(step), None
        is_fragile, killed = (
            not kind.survives_kill(step),
            f"{label} was killed and may have left half-written files",
        )
        if not state.partial:
            state.out_before = list(walk(str(work_dir.out)))
        if _asks_for_tuning(step, context):
            work_dir.tuned_mark.touch()
        state.running, state.damaged = True, killed if is_fragile else ""  # in case kitbuild is killed too
        work_dir.save(state)
        try:
            status = kind.run(step, context)
            return status
        finally:
            state.running, state.damaged = False, ""
            disk_was_full = _disk_was_full(context.log)
            if status is not None and status.ok:
                state.done, state.partial = index + 1, False
                state.reached = max(state.reached, state.done)
                state.caveats += [f"a disk was full during {label}"] if disk_was_full else []
            elif any(tree_history.changes_since(work_dir, state.known_until)):
                state.partial = True
                if is_fragile and status is not None and _was_killed(status):
                    state.damaged = killed
                elif is_fragile and disk_was_full:
                    state.damaged = f"{label} found the disk full and may have left half-written files"
                elif is_fragile:
                    state.caveats.append(f"{label} wrote files in a run that did not finish")
            state.known_until = work_dir.now()
            work_dir.save(state)


def _asks_for_tuning(step: Step, context: StepContext) -> bool:
    """The compilers' wrappers see the flags of a project's own files. Not every compiler runs through one."""
    return any(TUNING_FLAG in text for text in texts_of([key_fields(step), context.env, context.variables]))


def _disk_was_full(log: Path) -> bool:
    if disk_is_full(log):
        return True
    causes = [each.encode() for each in DISK_FULL_MESSAGES]
    with open(log, "rb") as file:
        return any(cause in chunk for chunk in iter(partial(file.read, 1 << 20), b"") for cause in causes)


def _was_killed(status: ExitStatus) -> bool:
    return status.status in (-signal.SIGKILL, 128 + signal.SIGKILL)
