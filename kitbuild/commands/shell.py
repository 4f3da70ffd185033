"""`kitbuild shell`: runs bash in a step's directory and environment."""

from __future__ import annotations

import os
from dataclasses import replace

from kitbuild.commands.logs import used_work_dir
from kitbuild.core import process
from kitbuild.core.errors import UsageError, spelling_hint
from kitbuild.core.events import Reporter, Task
from kitbuild.engine import tree_history
from kitbuild.engine.hostinfo import inspect_host
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.engine.step_runner import StepRunner
from kitbuild.recipe.variables import bind


def shell(request: Request, reporter: Reporter, step: str | None, command: str | None) -> int:
    job = Job.resolve(request, reporter)
    work_dir = used_work_dir(job, exact=True)
    with job.cache.in_use(), work_dir.locked(on_wait=lambda: reporter.note("waiting for a running build")):
        state = tree_history.review(work_dir)
        runner = StepRunner(job, inspect_host(job), work_dir)
        if state is None or not runner.steps:
            raise UsageError(
                "there is no earlier build with a step to open a shell for", f"Run: {request.command()}"
            )
        index = min(state.done, len(runner.steps) - 1) if step is None else _step_index(runner.names, step)
        runner.advance_to(index)
        chosen = runner.steps[index]
        cwd = (
            work_dir.work / chosen.directory if (work_dir.work / chosen.directory).is_dir() else work_dir.work
        )
        context = runner.launcher.context(
            chosen, cwd, work_dir.build_root / "shell.log", Task("", reporter.listener)
        )
        if command is None:
            reporter.note(f"step '{runner.names[index]}', in {cwd}")
        if not state.edited:  # so that the shell's changes are not taken for those of a killed step
            state.known_until = work_dir.now()
            work_dir.save(state)
        options = bind(job.plan.options, runner.launcher.values)
        context = replace(context, variables={**options, **context.variables})
        env = {
            **context.env,
            **context.variables,
            "TERM": os.environ.get("TERM", "dumb"),
            "HISTFILE": "",
            "PS1": r"(kitbuild) \W\$ ",
        }
        argv = ["bash", "--norc", "-i"] if command is None else context.script(command)
        code = process.interact(argv, cwd=cwd, env=env)
        after = tree_history.review(work_dir)
        if after and after.edited:
            reporter.warn(
                "you changed prepared files: --resume builds them into a forced kit, --clean discards them"
            )
        elif after and after.caveats != state.caveats:
            reporter.warn("you changed the work directory, so a kit from it is not exact")
        return code if code >= 0 else 128 - code


def _step_index(names: list[str], step: str) -> int:
    if step in names:
        return names.index(step)
    if step.isdecimal() and 1 <= int(step) <= len(names):
        return int(step) - 1
    raise UsageError(f"there is no step '{step}'", spelling_hint(step, names))
