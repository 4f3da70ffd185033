"""`kitbuild lock`: pins sources without building."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from kitbuild.core.arch import host_arch
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report
from kitbuild.engine.graph import in_order, naming, with_built_needs
from kitbuild.engine.job import Job
from kitbuild.engine.packages import StepPackages, installers, waits_for_wheels
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.request import Request
from kitbuild.host.toolchain import Toolchain


def lock(
    request: Request, recipes: Sequence[str], reporter: Reporter, *, update: bool, only: Sequence[str] = ()
) -> dict[str, Any]:
    """`request` gives the project, options and target for each of `recipes`."""
    names = recipes or sorted(file.parent.name for file in request.project.glob("recipes/*/recipe.yaml"))
    if not names:
        raise UsageError("this project has no recipes of its own", "Name one: kitbuild lock RECIPE")
    roots = [Job.resolve(replace(request, recipe=name), reporter) for name in names]
    jobs = in_order(roots)
    pins: list[Report] = []
    packages: list[Report] = []
    chosen = [root.owner_of(name) for root in roots for name in only]
    for job in jobs:
        sources = [name for owner, name in chosen if owner and owner.out == job.out]
        with naming(job, len(jobs)), job.cache.in_use():
            updated = job.sources.update(sources) if sources or (update and not only) else []
            pins += _pins(job, {each["name"]: each for each in updated})
            packages += _pin_packages(job, update=update and not only)
    # Two kits of one recipe may share a pin. Only the first shows that it changed.
    unique = {(each["recipe"], each["name"], each["new"]): each for each in reversed(pins)}
    return {"lock": str(jobs[0].sources.lock.path), "pins": list(unique.values())[::-1], "packages": packages}


def _pins(job: Job, updated: Mapping[str, Report]) -> Iterator[Report]:
    for record in job.sources.records():
        if job.sources.origins[record.name].pin_key:
            pin = record.commit or record.sha256
            unchanged = {"name": record.name, "kind": record.kind, "old": pin, "new": pin, "changed": False}
            yield {"recipe": job.plan.recipe.name, **updated.get(record.name, unchanged)}


def _pin_packages(job: Job, *, update: bool) -> Iterator[Report]:
    """Pins them for a build on this host, and for one on the target itself."""
    if not any(installers(job.plan.recipe)):
        return
    if waits_for_wheels(job):
        job.reporter.note("building its needs, because the packages to pin depend on their wheels")
        job = with_built_needs(job)
    recipe = job.plan.recipe
    for arch in sorted({job.plan.arch, host_arch()}):
        packages = StepPackages(Toolchain(job.plan), arch=arch)
        packages.inputs(Preparer(job), fetch=True, update=update)
        yield from ({"recipe": recipe.name, **msgspec.to_builtins(each)} for each in packages.records())
