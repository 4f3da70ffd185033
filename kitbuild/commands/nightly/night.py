"""One night: every build of the matrix, then the reports."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from kitbuild.commands.nightly import changes, junit, one_build, page, slurm, speeds, webhook
from kitbuild.commands.nightly.history import Night, Result
from kitbuild.commands.nightly.matrix import Matrix, Variant
from kitbuild.commands.nightly.one_build import BuildOrder
from kitbuild.commands.nightly.report_dir import JUNIT, PAGE, REPORT, ReportDir, kit_path
from kitbuild.commands.nightly.slurm import Cluster
from kitbuild.commands.nightly.upstream import Upstreams
from kitbuild.core.errors import BuildError
from kitbuild.core.events import Reporter
from kitbuild.core.files import write_atomically, write_json
from kitbuild.core.redaction import redacted
from kitbuild.core.report import Report, finished
from kitbuild.engine.hostinfo import check_host
from kitbuild.engine.job import Job


def run(matrix: Matrix, directory: Path, reporter: Reporter, *, slurm: bool = False) -> Report:
    cluster = Cluster(reporter) if slurm else None
    report_dir = ReportDir(directory, reporter)
    with report_dir.locked():
        return _Run(matrix, report_dir, reporter).run(cluster)


class _Run:
    def __init__(self, matrix: Matrix, directory: ReportDir, reporter: Reporter) -> None:
        self._matrix, self._dir, self._reporter = matrix, directory, reporter
        self._start = time.monotonic()
        self._upstreams = Upstreams()
        now = datetime.now().astimezone()
        stamp = now.strftime("%Y-%m-%d_%H%M%S")
        self._history = directory.load(stamp)
        taken = {night.id for night in self._history.nights}
        names = itertools.chain([stamp], (f"{stamp}-{number}" for number in itertools.count(2)))
        night = next(name for name in names if name not in taken and not directory.is_taken(name))
        # Saved as interrupted until it is known, which stays true if kitbuild is killed.
        self._results = {each.name: Result(name=each.name, night=night) for each in matrix.variants}
        self._night = Night(
            id=night, started=now.isoformat(timespec="seconds"), builds=list(self._results.values())
        )

    def run(self, cluster: Cluster | None) -> Report:
        slurm.cancel_leftovers(self._dir.slurm_mark, self._reporter)
        self._history.nights.append(self._night)
        try:
            if cluster:
                orders = self._orders(builds_here=False)
                cluster.run(orders, self._results, self._dir.slurm_mark, self._conclude)
            else:
                for order in self._orders(builds_here=True):
                    one_build.run(order, self._results[order.variant.name], self._reporter)
                    self._conclude(order.variant)
        except KeyboardInterrupt as interruption:
            self._publish({"exit_code": 128 + getattr(interruption, "number", 2)})
            raise
        settings = self._matrix.settings
        self._dir.prune(self._history, settings.keep)
        outcome: Report = {
            "exit_code": 0 if all(each.good for each in self._night.builds) else BuildError.exit_code
        }
        report = self._publish(outcome)  # first, because the webhook's readers go straight to the page
        if settings.webhook:
            sent = webhook.announce(
                settings.webhook, self._matrix.name, self._night, self._history, self._reporter
            )
            report = self._publish({**outcome, "webhook": sent})
        return report

    def _orders(self, *, builds_here: bool) -> Iterator[BuildOrder]:
        for number, variant in enumerate(self._matrix.variants, 1):
            self._reporter.note(f"build {number} of {len(self._results)}: {variant.name}")
            result, memory = self._results[variant.name], self._history.memory(variant.name)
            good = memory.last_good
            earlier = [kit_path(variant.name, night) for night in memory.kits[-1:]]
            # Claimed before it exists, so that no kit is left over when kitbuild is killed.
            memory.kits.append(self._night.id)
            self._dir.save(self._history)
            result.command = variant.request().command()
            if variant.track:
                self._track(variant, result, builds_here)
            if result.failure:
                self._conclude(variant)
                continue
            yield BuildOrder(
                variant=variant,
                directory=str(self._dir.root),
                night=self._night.id,
                commits=result.tracked,
                kits=[*([good.kit] if good and good.kit else []), *earlier],
                image=good.image if good else None,
            )

    def _track(self, variant: Variant, result: Result, builds_here: bool) -> None:
        with one_build.recorded(result, self._dir.root, self._reporter) as reporter:
            job = Job.resolve(variant.request(), reporter)
            if builds_here:
                check_host(job)  # a host that cannot build it says so before any download
            result.tracked = self._upstreams.resolve(job)
            result.command = variant.request(result.tracked).command()

    def _conclude(self, variant: Variant) -> None:
        result, memory = self._results[variant.name], self._history.memory(variant.name)
        if good := memory.last_good:
            result.last_good = good.night
            if good.ingredients and result.ingredients and result.key != good.key:
                result.changes = changes.between(good.ingredients, result.ingredients)
        result.regressions = speeds.regressions(result, memory, self._matrix.settings.speed.threshold_percent)
        memory.learn(result)
        if result.good:
            self._dir.link_latest(result)
        if result.failure:
            self._reporter.warn(f"{variant.name} failed: {result.failure.headline}")
        self._dir.save(self._history)
        for change in result.changes:
            self._upstreams.add_commits(variant, change)

    def _publish(self, outcome: Report) -> Report:
        night, root, name = self._night, self._dir.root, self._matrix.name
        night.seconds = round(time.monotonic() - self._start, 3)
        for result in night.builds:
            result.ingredients = None
        self._dir.save(self._history)
        builds = [
            {key: value for key, value in each.plain().items() if key != "ingredients"}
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
