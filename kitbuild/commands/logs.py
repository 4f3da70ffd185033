"""`kitbuild logs`: finds the logs of a build's steps and checks."""

from __future__ import annotations

from pathlib import Path

from kitbuild.core.errors import UsageError, spelling_hint
from kitbuild.core.report import Report
from kitbuild.engine.job import Job
from kitbuild.engine.logs import slug
from kitbuild.engine.request import Request
from kitbuild.engine.workdir import WorkDir


def logs(request: Request, step: str | None) -> Report:
    job = Job.resolve(request)
    work_dir = used_work_dir(job)
    files = [*sorted(work_dir.logs.glob("step-*.log")), *sorted(work_dir.logs.glob("check-*.log"))]
    if not files:
        raise UsageError(f"no step of {job.plan.recipe.name} has run yet", f"Run: {request.command()}")
    if step is None:
        chosen = max(reversed(files), key=lambda file: file.stat().st_mtime_ns)
    else:
        chosen = _named_log(files, step)
    return {"log": str(chosen), "logs": [{"name": file.stem, "path": str(file)} for file in files]}


def used_work_dir(job: Job, *, exact: bool = False) -> WorkDir:
    """Returns the work directory for these options, or the most recently used one if none are given."""
    latest = [] if exact or job.request.options or job.request.target else job.work_dirs()
    for work_dir in (*latest, job.work_dir):
        if work_dir.logs.is_dir():
            return work_dir
    message = f"the cache has no work directory of {job.plan.recipe.name} with these options"
    raise UsageError(message, "Give the same -o options as for the build, or build it first.")


def _named_log(files: list[Path], step: str) -> Path:
    names = {file.stem.split("-", 2)[2]: file for file in reversed(files)}
    numbered = f"step-{step.zfill(2)}-" if step.isdigit() else f"{step}-"
    found = names.get(slug(step)) or next(
        (file for file in files if f"{file.stem}-".startswith(numbered)), None
    )
    if found is None:
        raise UsageError(f"there is no log of '{step}'", spelling_hint(step, names))
    return found
