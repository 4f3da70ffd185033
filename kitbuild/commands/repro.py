"""`kitbuild repro`: two clean builds under different conditions, compared byte for byte."""

from __future__ import annotations

import os
import time
from dataclasses import replace
from typing import NamedTuple

from kitbuild.core.errors import UsageError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.files import remove
from kitbuild.core.report import Report
from kitbuild.engine.graph import Graph, naming
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.engine.workdir import WorkDir
from kitbuild.host import facts
from kitbuild.kit.file_diff import describe_difference
from kitbuild.kit.kit import Kit

_SECONDS_APART = 2  # the resolution of timestamps in a zip file
_MAX_DIFFS_SHOWN = 10
_SUFFIXES = {1: "first", 2: "a-second-build"}  # of different lengths, so that a stored path changes sizes too


class _Built(NamedTuple):
    """A finished build."""

    job: Job
    seconds: float


def reproduce(request: Request, reporter: Reporter) -> Report:
    """Builds the needs twice too, and reports the lowest kit that differs."""
    jobs = request.jobs or facts.jobs()
    first = _build(replace(request, jobs=jobs), reporter, 1, 0o022)
    time.sleep(_SECONDS_APART)
    second = _build(replace(request, jobs=jobs - 1 if jobs > 2 else jobs + 1), reporter, 2, 0o077)
    for one, other in zip(first, second):
        with naming(one.job, len(first)):
            files = _compare(Kit.open(one.job.out), Kit.open(other.job.out))
    for each in (*first, *second):
        remove(each.job.out)
    return {
        "recipe": first[-1].job.plan.recipe.name,
        "files": files,
        "seconds": [round(sum(each.seconds for each in built), 3) for built in (first, second)],
        "needs": [each.job.kit_name for each in first[:-1]],
    }


def _compare(one: Kit, other: Kit) -> int:
    """Returns the number of files."""
    if one.manifest.key != other.manifest.key:
        raise UsageError(
            "the inputs changed between the two builds", "Run it again, and do not edit files while it runs."
        )
    if not one.manifest.files:
        raise VerifyError("the kit is empty, so there is nothing to compare", "Give the recipe `artifacts`.")
    if not (differing := one.differing_files(other)):
        return len(one.manifest.files)
    shown = {
        path: describe_difference(one.path / path, other.path / path) for path in differing[:_MAX_DIFFS_SHOWN]
    }
    total = len({*one.manifest.files, *other.manifest.files})
    lines = [f"{len(differing)} of {total} files differ between two builds"]
    for path in differing[:50]:
        lines += [f"  {path}", *(f"      {line}" for line in shown.get(path, ()))]
    hint = f"Both kits are kept: {one.path} and {other.path}."
    raise VerifyError("\n".join(lines), hint, files=differing, differences=shown)


def _build(request: Request, reporter: Reporter, number: int, umask: int) -> list[_Built]:
    def moved(job: Job) -> Job:
        out = job.out.with_name(f"{job.out.name}.repro-{number}")
        work_dir = WorkDir(job.cache, f"{job.work_dir.root.name}-{_SUFFIXES[number]}")
        job.reporter.note(f"building in {work_dir.work} with {request.jobs} jobs and umask {umask:03o}")
        return replace(job, work_dir=work_dir, request=replace(job.request, clean=True)).moved_to(out)

    graph = Graph([Job.resolve(replace(request, ccache=False), reporter)], moved)
    old_umask = os.umask(umask)
    try:
        reports = graph.run()
    finally:
        os.umask(old_umask)
    for build in graph.builds.values():
        with build.job.work_dir.locked(touch=False):
            remove(build.job.work_dir.root)
    return [_Built(build.job, reports[out]["seconds"]) for out, build in graph.builds.items()]
