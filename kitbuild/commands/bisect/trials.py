"""Builds the commits of a range. The kits go to a temporary directory, and the lock file is only read."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Optional

import msgspec

from kitbuild.commands.bisect import causes
from kitbuild.commands.bisect.ranges import Range
from kitbuild.commands.compare.rounds import Figure
from kitbuild.core.errors import BuildError, HostError, PatchError, SourceError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.files import DISK_FULL_MESSAGES, key_of, read_cached_json, remove, write_json
from kitbuild.engine.graph import Graph
from kitbuild.engine.job import Job
from kitbuild.kit.kit import Kit

_STAGES = (SourceError, PatchError, BuildError, VerifyError)


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """The result of building one commit."""

    exact: bool
    failure: str = ""
    marks: list[str] = []  # of the failure
    failed_kit: str = ""  # the recipe's, or that of one of its needs
    stage: int = 0  # of the failure, in _STAGES
    figure: Optional[Figure] = None  # of its kit against the good one

    @property
    def depends_on_host(self) -> bool:
        return self.stage >= _STAGES.index(BuildError)


class Builder:
    """The constructor checks the host and fetches the sources of the bad end."""

    def __init__(self, commits: Range, directory: Path, reporter: Reporter) -> None:
        self._range, self._directory, self._reporter = commits, directory, reporter
        self.job = Job.resolve(commits.request(commits.bad), reporter)
        # A cached kit shows only that its build passed once. The host may have broken it since.
        self.distrusted = ""  # the name of the kit that an exact trial builds anew
        builds = Graph([self.job]).builds
        # Without a lock file, a branch could move during the search.
        self._pins = {
            out: {
                name: sources.pin(name)
                for name, origin in sources.origins.items()
                if origin.pin_key and name not in sources.options.refs
            }
            for out, build in builds.items()
            for sources in [build.job.sources]
        }
        for build in builds.values():
            build.job.sources.ids()
        self.key = key_of([msgspec.to_builtins(build.inputs(fetch=False)) for build in builds.values()])

    def build(self, commit: str, slot: str, *, exact: bool) -> tuple[Trial, Kit | None]:
        """The kit stays until the next build in the same `slot`."""
        remove(self._directory / slot)

        def adapt(job: Job) -> Job:
            pinned = job.with_sources(job.sources.with_origins({}, self._pins[job.out]))
            request = replace(job.request, clean=exact and job.kit_name == self.distrusted)
            return replace(pinned, request=request).moved_to(self._directory / slot / job.kit_name)

        job = Job.resolve(replace(self._range.request(commit), exact=exact), self._reporter)
        graph = Graph([job], adapt)
        try:
            reports = graph.run()
        except _STAGES as error:
            cause = causes.summary(error.kind, error.message, error.details.get("excerpt", ()))
            if any(each in cause for each in DISK_FULL_MESSAGES):
                raise HostError(cause, "Free some space, and run the command again.") from None
            is_incremental = any(each.plan.recipe.incremental for each in job.stack().values())
            return Trial(
                exact=exact or not is_incremental or isinstance(error, (PatchError, SourceError)),
                failure=cause,
                marks=causes.marks_of(error),
                failed_kit=error.details.get("kit", job.kit_name),
                stage=[isinstance(error, each) for each in _STAGES].index(True),
            ), None
        kit = graph.builds[job.out].kit
        assert kit
        actions = {graph.builds[out].job.kit_name: report["action"] for out, report in reports.items()}
        return Trial(exact=kit.manifest.exact and actions.get(self.distrusted, "clean") == "clean"), kit


class Journal:
    """The trials of an unfinished search. They are kept in the cache, so that it can resume."""

    def __init__(self, builder: Builder, *question: object) -> None:
        self._file = builder.job.cache.area("bisect") / key_of(builder.key, *question)[:32]
        self.trials: dict[str, Trial] = {}
        with suppress(msgspec.ValidationError):
            self.trials = msgspec.convert(read_cached_json(self._file), dict[str, Trial])

    def record(self, commit: str, trial: Trial) -> None:
        self.trials[commit] = trial
        write_json(self._file, msgspec.to_builtins(self.trials))

    def discard(self) -> None:
        self.trials = {}
        self._file.unlink(missing_ok=True)
