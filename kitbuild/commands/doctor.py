"""Looking into a host or a work directory: `doctor`, `logs` and `shell`."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any

from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, UsageError, nearest
from kitbuild.core.events import Reporter, Task
from kitbuild.engine import hostinfo, worktree
from kitbuild.engine.job import Job
from kitbuild.engine.logs import slug
from kitbuild.engine.request import Request
from kitbuild.engine.step_runner import StepRunner
from kitbuild.engine.workdir import WorkDir
from kitbuild.host import facts, requirements
from kitbuild.recipe.variables import bind


def doctor(request: Request | None) -> dict[str, Any]:
    host = {
        "arch": facts.arch(),
        "cpu": facts.processor().name,
        "jobs": facts.jobs(),
        "memory_gb": round(facts.memory_gb(), 1),
        "cache": str(Cache.default().root),
    }
    if request is None:
        return {"host": host, "recipe": None, "requirements": [], "install": ""}
    job = Job(request)
    findings = hostinfo.for_build(job.plan, job.cache, request.waive, sandbox=request.sandbox).findings
    return {
        "host": host,
        "recipe": job.plan.recipe.name,
        "requirements": [finding.report() for finding in findings],
        "install": requirements.install_line(findings),
        "exit_code": HostError.exit_code if any(finding.missing for finding in findings) else 0,
    }


def logs(request: Request, step: str | None) -> dict[str, Any]:
    job = Job(request)
    directory = _built_dir(job)
    files = [*sorted(directory.logs.glob("step-*.log")), *sorted(directory.logs.glob("check-*.log"))]
    if not files:
        raise UsageError(f"no step of {job.plan.recipe.name} has run yet", f"Run: {request.command()}")
    if step is None:
        chosen = max(reversed(files), key=lambda file: file.stat().st_mtime_ns)
    else:
        chosen = _named_log(files, step)
    return {"log": str(chosen), "logs": [{"name": file.stem, "path": str(file)} for file in files]}


def shell(request: Request, reporter: Reporter, step: str | None, command: str | None) -> int:
    job = Job(request, reporter)
    directory = _built_dir(job, exact=True)
    with job.cache.in_use(), directory.held(on_wait=lambda: reporter.note("waiting for a running build")):
        state = directory.load()
        executor = StepRunner(job, hostinfo.for_build(job.plan, job.cache), directory)
        if state is None or not executor.steps:
            raise UsageError("there is no step to open a shell for", f"Run: {request.command()}")
        index = (
            min(state.done, len(executor.steps) - 1) if step is None else _step_index(executor.names, step)
        )
        executor.go_to(index)
        chosen = executor.steps[index]
        cwd = (
            directory.work / chosen.directory
            if (directory.work / chosen.directory).is_dir()
            else directory.work
        )
        context = executor.bench.context(
            chosen, cwd, directory.live / "shell.log", Task("", reporter.listener)
        )
        if command is None:
            reporter.note(f"step '{executor.names[index]}', in {cwd}")
        started = time.time_ns()
        context.variables = {**bind(job.plan.options, executor.bench.values), **context.variables}
        env = {
            **context.env,
            **context.variables,
            "TERM": os.environ.get("TERM", "dumb"),
            "PS1": r"(kitbuild) \W\$ ",
        }
        argv = ["bash", "--norc", "-i"] if command is None else context.script(command)
        code = process.interact(argv, cwd=cwd, env=env)
        if worktree.was_edited(directory.work, worktree.load_record(directory.tree_record) or {}, started):
            state.edited = True
            directory.save(state)
            reporter.warn(
                "you changed prepared files: --resume builds them into a forced kit, --clean drops them"
            )
        return code if code >= 0 else 128 - code


def _built_dir(job: Job, *, exact: bool = False) -> WorkDir:
    """The directory for these options; with none given, the one that was used last."""
    latest = [] if exact or job.request.options or job.request.target else job.work_dirs()
    for directory in (*latest, job.work_dir):
        if directory.logs.is_dir():
            return directory
    message = f"the cache has no work directory of {job.plan.recipe.name} with these options"
    raise UsageError(message, "Give the same -o options as for the build, or build it first.")


def _named_log(files: list[Path], step: str) -> Path:
    names = {file.stem.split("-", 2)[2]: file for file in reversed(files)}
    numbered = f"step-{step.zfill(2)}-" if step.isdigit() else f"{step}-"
    found = names.get(slug(step)) or next(
        (file for file in files if f"{file.stem}-".startswith(numbered)), None
    )
    if found is None:
        raise UsageError(f"there is no log of '{step}'", nearest(step, names))
    return found


def _step_index(names: list[str], step: str) -> int:
    if step in names:
        return names.index(step)
    if step.isdecimal() and 1 <= int(step) <= len(names):
        return int(step) - 1
    raise UsageError(f"there is no step '{step}'", nearest(step, names))
