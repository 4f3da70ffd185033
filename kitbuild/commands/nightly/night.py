"""Performs one nightly run: every build of the matrix, then the reports."""

from __future__ import annotations

import itertools
import time
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path

from kitbuild.commands.compare import inputs
from kitbuild.commands.nightly import junit, one_build, page, posting, slurm, webhook
from kitbuild.commands.nightly.history import Night, Result
from kitbuild.commands.nightly.matrix import Matrix, Variant
from kitbuild.commands.nightly.report_dir import JUNIT, PAGE, REPORT, ReportDir, kit_path
from kitbuild.commands.nightly.slurm import Cluster
from kitbuild.commands.nightly.spec import BuildSpec
from kitbuild.commands.nightly.upstream import Upstreams
from kitbuild.core.errors import BuildError, FlagError, VerifyError, exit_code_of, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import write_atomically, write_json
from kitbuild.core.redaction import redacted
from kitbuild.core.report import Report, finished
from kitbuild.engine.hostinfo import check_host
from kitbuild.engine.job import Job


def run(
    matrix: Matrix, directory: Path, reporter: Reporter, *, slurm: bool = False, pin: Collection[str] = ()
) -> Report:
    """`pin` names the builds whose kits become their baselines."""
    _check_pins(matrix, pin)
    cluster = Cluster(reporter, posting.secret_variables(matrix.settings.webhook)) if slurm else None
    report_dir = ReportDir(directory, reporter)
    with report_dir.locked():
        return _Run(matrix, report_dir, reporter, pin).run(cluster)


def _check_pins(matrix: Matrix, pin: Collection[str]) -> None:
    variants = {each.name: each for each in matrix.variants}
    for name in pin:
        if name not in variants:
            raise FlagError("--pin", f"there is no build '{name}'", spelling_hint(name, variants))
        if variants[name].baseline:
            raise FlagError(
                "--pin", f"the nightly file gives {name} a `baseline`", "Change or remove that key."
            )


class _Run:
    """The state of one nightly run."""

    def __init__(
        self, matrix: Matrix, directory: ReportDir, reporter: Reporter, pin: Collection[str]
    ) -> None:
        self._matrix, self._dir, self._reporter, self._pin = matrix, directory, reporter, pin
        self._start = time.monotonic()
        self._upstreams = Upstreams()
        now = datetime.now().astimezone()
        stamp = now.strftime("%Y-%m-%d_%H%M%S")
        self._history = directory.load(stamp)
        taken = {night.id for night in self._history.nights}
        names = itertools.chain([stamp], (f"{stamp}-{number}" for number in itertools.count(2)))
        night = next(name for name in names if name not in taken and not directory.is_taken(name))
        # Each result starts as interrupted, so that the history is correct if kitbuild is killed.
        self._results = {each.name: Result(name=each.name, night=night) for each in matrix.variants}
        self._night = Night(
            id=night, started=now.isoformat(timespec="seconds"), builds=list(self._results.values())
        )

    def run(self, cluster: Cluster | None) -> Report:
        slurm.cancel_leftovers(self._dir.slurm_token_file, self._reporter)
        self._history.nights.append(self._night)
        try:
            if cluster:
                specs = self._build_specs(builds_here=False)
                cluster.run(specs, self._results, self._dir.slurm_token_file, self._finish_build)
            else:
                for spec in self._build_specs(builds_here=True):
                    one_build.run(spec, self._results[spec.variant.name], self._reporter)
                    self._finish_build(spec.variant)
        except KeyboardInterrupt as interruption:
            self._write_reports({"exit_code": exit_code_of(interruption)})
            raise
        settings = self._matrix.settings
        self._dir.prune(self._history, settings.keep)
        outcome: Report = {"exit_code": self._exit_code()}
        report = self._write_reports(outcome)  # before the webhook, whose message links to the page
        if settings.webhook:
            sent = webhook.announce(
                settings.webhook, self._matrix.name, self._night, self._history, self._reporter
            )
            report = self._write_reports({**outcome, "webhook": sent})
        return report

    def _exit_code(self) -> int:
        if not all(each.good for each in self._night.builds):
            return BuildError.exit_code
        is_slower = any(each.regressions for each in self._night.builds)
        return VerifyError.exit_code if is_slower and self._matrix.settings.speed.fail else 0

    def _build_specs(self, *, builds_here: bool) -> Iterator[BuildSpec]:
        for number, variant in enumerate(self._matrix.variants, 1):
            self._reporter.note(f"build {number} of {len(self._results)}: {variant.name}")
            result, build_history = self._results[variant.name], self._history.for_build(variant.name)
            good = build_history.last_good
            earlier = [kit_path(variant.name, night) for night in build_history.kits[-1:]]
            # Record the kit before it exists, so that it can be pruned even if kitbuild is killed.
            build_history.kits.append(self._night.id)
            self._dir.save(self._history)
            result.command = variant.request().command()
            if failure := one_build.failure_of_needs(variant, self._results):
                result.fail(failure)
            elif variant.track:
                self._resolve_tracked(variant, result, builds_here)
            if result.failure:
                self._finish_build(variant)
                continue
            yield BuildSpec(
                variant=variant,
                directory=str(self._dir.root),
                night=self._night.id,
                commits=result.tracked,
                kits=[*([good.kit] if good and good.kit else []), *earlier],
                last_good=good,
                previous=self._history.previous(variant.name),
                pin=variant.name in self._pin,
            )

    def _resolve_tracked(self, variant: Variant, result: Result, builds_here: bool) -> None:
        with one_build.recording(result, self._dir.root, self._reporter) as reporter:
            job = Job.resolve(variant.request(), reporter)
            if builds_here:
                check_host(job)  # fail before any download if this host cannot build it
            result.tracked = self._upstreams.resolve(job)
            result.command = variant.request(result.tracked).command()

    def _finish_build(self, variant: Variant) -> None:
        result, build_history = self._results[variant.name], self._history.for_build(variant.name)
        if good := build_history.last_good:
            result.last_good = good.night
            if good.ingredients and result.ingredients and result.key != good.key:
                result.changes = inputs.between(good.ingredients, result.ingredients)
        previous = self._history.previous(variant.name)
        if result.failure and previous and previous.failure and not result.failure.is_like(previous.failure):
            result.failure.earlier = previous.failure.cause
        build_history.record(result)
        if result.good:
            self._dir.link_latest(result)
        if result.failure:
            self._reporter.warn(f"{variant.name} failed: {result.failure.headline}")
        if variant.name in self._pin and result.good and result.baseline:
            self._reporter.note(f"pinned {result.baseline} as the baseline of {variant.name}")
        elif variant.name in self._pin:
            self._reporter.warn(f"{variant.name} was not pinned: that needs a good kit with figures")
        self._dir.save(self._history)
        for change in result.changes:
            self._upstreams.add_commits(variant, change)

    def _write_reports(self, outcome: Report) -> Report:
        night, root, name = self._night, self._dir.root, self._matrix.name
        night.seconds = round(time.monotonic() - self._start, 3)
        for result in night.builds:
            result.ingredients = None
        self._dir.save(self._history)
        builds = [
            {key: value for key, value in each.to_data().items() if key != "ingredients"}
            for each in night.builds
        ]
        report = finished(
            {
                "name": name,
                "night": night.id,
                "started": night.started,
                "seconds": night.seconds,
                "summary": night.summary,
                "folder": str(root),
                "builds": builds,
                "webhook": None,
                **outcome,
            }
        )
        write_json(root / REPORT, report)
        shown = redacted(self._history)
        write_atomically(root / JUNIT, junit.document(name, shown.nights[-1]))
        write_atomically(root / PAGE, page.document(name, shown))
        return report
