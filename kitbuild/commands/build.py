"""Implements `kitbuild build` and `kitbuild why`."""

from __future__ import annotations

from pathlib import Path

from kitbuild.core.events import Reporter
from kitbuild.core.report import Report
from kitbuild.engine.graph import Graph
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request


def build(request: Request, reporter: Reporter, *, dry_run: bool = False) -> Report:
    jobs = [Job.resolve(each, reporter) for each in request.for_each_recipe()]
    if request.bundle:
        from kitbuild.commands.bundle.build import build_from

        return build_from(Path(request.bundle), jobs[0], dry_run=dry_run)
    graph = Graph(jobs)
    return graph.combined(graph.explain() if dry_run else graph.run())
