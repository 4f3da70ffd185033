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
    if not request.push or dry_run:
        return _build(request, jobs, dry_run=dry_run)
    from kitbuild.commands.push import push_built

    shared = jobs[0].shared()
    cache = shared.destination()
    report = _build(request, jobs, dry_run=False)
    for each in report.get("builds") or [*report["needs"], report]:
        each["pushed"] = push_built(shared, cache, Path(each["kit"]), each["action"])
    return report


def _build(request: Request, jobs: list[Job], *, dry_run: bool) -> Report:
    if request.bundle:
        from kitbuild.commands.bundle.build import build_from

        return build_from(Path(request.bundle), jobs[0], dry_run=dry_run)
    graph = Graph(jobs)
    return graph.combined(graph.explain() if dry_run else graph.run())
