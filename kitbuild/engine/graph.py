"""Builds jobs and all that they need. Everything is checked before the first step runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

from kitbuild.core.errors import KitbuildError, UsageError
from kitbuild.core.report import Report
from kitbuild.engine.build import Build
from kitbuild.engine.job import Job, require_same
from kitbuild.host import facts
from kitbuild.kit.kit import Kit


def in_order(roots: Sequence[Job]) -> list[Job]:
    """The roots and their needs, each once and after its own needs."""
    found: dict[Path, Job] = {}
    for job in (job for root in roots for job in root.stack().values()):
        require_same(found.setdefault(job.out, job), job.request, job.plan)
    return list({**found, **{root.out: root for root in roots}}.values())  # only a root has --clean


class Graph:
    """The constructor checks the host for every job. `adapt` may change a job's sources and directories."""

    def __init__(self, roots: Sequence[Job], adapt: Callable[[Job], Job] = lambda job: job) -> None:
        self._roots, self._jobs = roots, {job.out: job for job in in_order(roots)}
        self.builds: dict[Path, Build] = {}  # by the directory that the job had before `adapt`
        for out, job in self._jobs.items():
            with self._naming(out):
                self.builds[out] = Build(adapt(job))

    def explain(self) -> dict[Path, Report]:
        reports = {}
        for out in self.builds:
            with self._naming(out):
                reports[out] = self._supply(out).explain()
        return reports

    def run(self) -> dict[Path, Report]:
        """A failure stops only the builds that need the failed one. It is raised after the others end."""
        if len(self.builds) == 1:
            return {out: build.run() for out, build in self.builds.items()}
        reports: dict[Path, Report] = {}
        with self._roots[0].cache.in_use():
            for out in self.builds:
                with self._naming(out):
                    if reports.keys() >= self._needs(out) and (report := self._supply(out).reuse()):
                        reports[out] = report
            if waiting := [out for out in self.builds if out not in reports]:
                self._run_all(waiting, reports)
        return {out: reports[out] for out in self.builds}

    def combined(self, reports: dict[Path, Report]) -> Report:
        """The report of a command."""
        *needs, last = reports.values()
        return {"builds": [*needs, last]} if self._roots[1:] else {**last, "needs": needs}

    def kits_for(self, job: Job) -> dict[str, Kit]:
        """The kits that a job needs, as far as they are built."""
        needs = {**job.needs, **job.indirect}
        return {name: kit for name, need in needs.items() if (kit := self.builds[need.out].kit)}

    def _run_all(self, waiting: list[Path], reports: dict[Path, Report]) -> None:
        from kitbuild.engine.scheduler import run_in_order

        for out in waiting if waiting[1:] else ():
            with self._naming(out):
                self.builds[out].check_ahead()

        def run(out: Path, jobs: int) -> None:
            with self._naming(out):
                reports[out] = self._supply(out, jobs).run()

        jobs = self.builds[waiting[0]].job.request.jobs or facts.jobs()
        failures = run_in_order({out: self._needs(out) - reports.keys() for out in waiting}, jobs, run)
        if failures:
            raise self._summary(failures, reports)

    def _summary(self, failures: dict[Path, KitbuildError], reports: dict[Path, Report]) -> KitbuildError:
        first, *others = failures.values()
        skipped = [job.kit_name for out, job in self._jobs.items() if out not in {*reports, *failures}]
        first.details.update(other_errors=[each.report() for each in others], not_built=skipped)
        return first

    def _needs(self, out: Path) -> set[Path]:
        return {need.out for need in self._jobs[out].needs.values()}

    def _supply(self, out: Path, jobs: int | None = None) -> Build:
        self.builds[out].supply(self.kits_for(self._jobs[out]), jobs)
        return self.builds[out]

    def _naming(self, out: Path) -> AbstractContextManager[None]:
        return naming(self._jobs[out], len(self._jobs))


def with_built_needs(job: Job, adapt: Callable[[Job], Job] = lambda job: job) -> Job:
    """Builds what the job needs, but not the job."""
    if not job.needs:
        return job
    graph = Graph(list(job.needs.values()), adapt)
    graph.run()
    return replace(job, kits={**job.kits, **graph.kits_for(job)})


@contextmanager
def naming(job: Job, count: int) -> Iterator[None]:
    """Says in an error which of `count` jobs it is about."""
    try:
        with naming_kit(job.kit_name, count):
            yield
    except UsageError as error:
        if count > 1 and type(error) is UsageError and job.request.part_of:
            error.hint += f" Its own command is: {job.request.command()}"
        raise


@contextmanager
def naming_kit(name: str, count: int) -> Iterator[None]:
    try:
        yield
    except KitbuildError as error:
        if count > 1:
            error.message, error.details["kit"] = f"{name}: {error.message}", name
        raise
