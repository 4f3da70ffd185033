"""`kitbuild repro`: two clean builds under different conditions, compared byte for byte."""

from __future__ import annotations

import os
import time
from dataclasses import replace
from pathlib import Path

from kitbuild.core.errors import UsageError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.files import remove
from kitbuild.core.report import Report
from kitbuild.engine.build import Build
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.engine.workdir import WorkDir
from kitbuild.host import facts
from kitbuild.kit.compare import describe_difference
from kitbuild.kit.kit import Kit

_SECONDS_APART = 2  # the resolution of timestamps in a zip file
_MAX_DIFFS_SHOWN = 10


def reproduce(request: Request, reporter: Reporter) -> Report:
    kits = Job.resolve(request).out
    jobs = request.jobs or facts.jobs()
    first, second = (kits.with_name(f"{kits.name}.repro-{number}") for number in (1, 2))
    reports = [_build(request, reporter, first, "first", jobs, 0o022)]
    time.sleep(_SECONDS_APART)
    reports.append(
        _build(request, reporter, second, "a-second-build", jobs - 1 if jobs > 2 else jobs + 1, 0o077)
    )
    if reports[0]["key"] != reports[1]["key"]:
        raise UsageError(
            "the inputs changed between the two builds", "Run it again, and do not edit files while it runs."
        )
    one, other = Kit.open(first), Kit.open(second)
    if not one.manifest.files:
        raise VerifyError("the kit is empty, so there is nothing to compare", "Give the recipe `artifacts`.")
    differing = one.differing_files(other)
    if differing:
        shown = {
            path: describe_difference(first / path, second / path) for path in differing[:_MAX_DIFFS_SHOWN]
        }
        total = len({*one.manifest.files, *other.manifest.files})
        lines = [f"{len(differing)} of {total} files differ between two builds"]
        for path in differing[:50]:
            lines += [f"  {path}", *(f"      {line}" for line in shown.get(path, ()))]
        hint = f"Both kits are kept: {first} and {second}."
        raise VerifyError("\n".join(lines), hint, files=differing, differences=shown)
    for kit in (first, second):
        remove(kit)
    return {
        "recipe": reports[0]["recipe"],
        "files": len(one.manifest.files),
        "seconds": [report["seconds"] for report in reports],
    }


def _build(request: Request, reporter: Reporter, out: Path, suffix: str, jobs: int, umask: int) -> Report:
    job = Job.resolve(replace(request, out=out, jobs=jobs, clean=True, ccache=False), reporter)
    job = replace(job, work_dir=WorkDir(job.cache, f"{job.work_dir.root.name}-{suffix}"))
    reporter.note(f"building in {job.work_dir.work} with {jobs} jobs and umask {umask:03o}")
    old_umask = os.umask(umask)
    try:
        report = Build(job).run()
    finally:
        os.umask(old_umask)
    with job.work_dir.locked(touch=False):
        remove(job.work_dir.root)
    return report
