"""Implements `kitbuild build` and `kitbuild why`."""

from __future__ import annotations

from pathlib import Path

from kitbuild.core.events import Reporter
from kitbuild.core.report import Report
from kitbuild.engine.build import Build
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request


def build(request: Request, reporter: Reporter, *, dry_run: bool = False) -> Report:
    job = Job.resolve(request, reporter)
    if request.bundle:
        from kitbuild.commands.bundle.build import build_from

        return build_from(Path(request.bundle), job, dry_run=dry_run)
    return Build(job).explain() if dry_run else Build(job).run()
