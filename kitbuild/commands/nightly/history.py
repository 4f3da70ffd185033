"""The model of `history.json`: the recent nightly runs, and the long-term history of each build."""

from __future__ import annotations

from typing import Any, Literal, Optional

import msgspec

from kitbuild.commands.bisect import causes
from kitbuild.commands.compare.inputs import BuildInputs, InputChange
from kitbuild.core.redaction import redacted

FORMAT = 1
FURTHER_PERCENT = 10  # a loss against the baseline that has changed by this is another loss
_MAX_MEASUREMENTS = 60

Status = Literal["built", "unchanged", "failed", "interrupted"]
GOOD = ("built", "unchanged")


class _Record(msgspec.Struct, kw_only=True):
    """The base class of the records in `history.json`."""

    def to_data(self) -> Any:
        """The record as JSON data, with credentials redacted."""
        return redacted(msgspec.to_builtins(self))


class Failure(_Record, kw_only=True):
    """The reason why a build failed."""

    kind: str  # the error's kind, or image, need, slurm or internal
    message: str
    hint: str = ""
    step: Optional[str] = None
    patch: Optional[str] = None
    excerpt: list[str] = []
    marks: list[str] = []  # see `causes`; release 0.1.0 wrote none
    earlier: Optional[str] = None  # the headline of the previous run's failure, if that had another cause

    @property
    def headline(self) -> str:
        return causes.headline(self.kind, self.message)

    @property
    def cause(self) -> str:
        """The headline, with the error that a failed step printed."""
        return causes.summary(self.kind, self.message, self.excerpt)

    def is_like(self, other: Failure) -> bool:
        if self.marks and other.marks:
            return causes.are_alike(self.marks, other.marks)
        return causes.marks_of_text(self.kind, self.message) == causes.marks_of_text(
            other.kind, other.message
        )


class Regression(_Record, kw_only=True):
    """A figure that a paired comparison found worse than in an earlier kit."""

    figure: str
    night: str
    value: float
    usual: float  # that of the earlier kit
    drop_percent: float
    noise_percent: Optional[float]  # half the width of the drop's interval
    text: str
    against: Literal["last good kit", "baseline"] = "last good kit"
    kit: Optional[str] = None  # the earlier kit
    total_percent: float = 0.0  # the loss against the baseline, if that was measured; otherwise the drop


class Bisection(_Record, kw_only=True):
    """The outcome of the search for the commit or patch behind a failure or a regression."""

    text: str
    culprit: Optional[dict[str, Optional[str]]] = (
        None  # as `kitbuild bisect` reports it, with `source` or `series`
    )
    confirmed: bool = False  # by exact builds
    figure: Optional[str] = None  # if it searched for a regression
    total_percent: float = 0.0  # of that regression
    night: str = ""  # of the search
    key: str = ""  # of the question; empty if the search did not end


class Result(_Record, kw_only=True):
    """The result of one build in one nightly run. Paths are relative to the report directory."""

    name: str
    night: str
    status: Status = "interrupted"
    command: str = ""  # the command that repeats this build
    host: str = ""
    processor: str = ""
    action: Optional[str] = None  # as `kitbuild build` reports it
    seconds: float = 0.0
    build_seconds: Optional[float] = None  # set only for a clean build
    key: Optional[str] = None
    kit: Optional[str] = None
    log: Optional[str] = None
    tracked: dict[str, str] = {}  # source -> commit
    figures: dict[str, float] = {}
    measured: bool = False  # the figures were measured in this run, not read from an older kit
    image: Optional[dict[str, Any]] = None
    job: Optional[dict[str, str]] = None  # Slurm's id and state
    failure: Optional[Failure] = None
    last_good: Optional[str] = None  # the nightly run that `changes` are relative to
    changes: list[InputChange] = []
    regressions: list[Regression] = []
    speed_notes: list[str] = []  # what the comparisons could not decide
    baseline: Optional[str] = None  # the kit that the next run is compared with, besides the last good one
    bisection: Optional[Bisection] = None
    ingredients: Optional[BuildInputs] = None

    @property
    def good(self) -> bool:
        return self.status in GOOD

    @property
    def patch_stopped_applying(self) -> bool:
        """Whether a patch failed that applied before. A new or edited patch does not count."""
        touched = [change.name for change in self.changes if change.kind == "patch"]
        patch = self.failure.patch if self.failure else None
        return bool(patch and self.last_good and patch not in touched)

    @property
    def bisection_text(self) -> str:
        found = self.bisection
        if not found or found.night == self.night:
            return found.text if found else ""
        return f"{found.text} (from the search of {found.night[:10]})"

    @property
    def findings(self) -> list[str]:
        """What the run learned beyond the status and the changes, in lines of text."""
        earlier = self.failure.earlier if self.failure else None
        return [
            *([f"the cause has changed; it was: {earlier}"] if earlier else []),
            *(f"slower: {each.text}" for each in self.regressions),
            *self.speed_notes,
            *([self.bisection_text] if self.bisection else []),
        ]

    def fail(self, failure: Failure) -> None:
        self.status, self.failure = "failed", failure


class Night(_Record, kw_only=True):
    """One nightly run and the results of its builds."""

    id: str
    started: str
    seconds: float = 0.0
    builds: list[Result] = []

    @property
    def summary(self) -> str:
        statuses: list[str] = [result.status for result in self.builds]
        counts = {name: statuses.count(name) for name in ("failed", "interrupted", *GOOD)}
        text = ", ".join(f"{count} {name}" for name, count in counts.items() if count)
        slower = sum(bool(result.regressions) for result in self.builds)
        return f"{text} ({slower} slower)" if slower else text


class Measurement(_Record, kw_only=True):
    """The build time and figures of one build in one nightly run."""

    night: str
    processor: str
    build_seconds: Optional[float]
    figures: dict[str, float]


class BuildHistory(_Record, kw_only=True):
    """The long-term history of one build.

    It is kept longer than the nightly runs, because a build may stay unchanged or broken for months.
    """

    last_good: Optional[Result] = None
    kits: list[str] = []  # the ids of the runs whose kit directories kitbuild owns, the oldest first
    measurements: list[Measurement] = []
    announced_broken: bool = False  # the state that was last sent to the webhook
    announced_failure: Optional[Failure] = None
    announced_regressions: list[Regression] = []
    announced_culprit: Optional[dict[str, Optional[str]]] = None

    def record(self, result: Result) -> None:
        if result.measured:
            new = Measurement(
                night=result.night,
                processor=result.processor,
                build_seconds=result.build_seconds,
                figures=result.figures,
            )
            self.measurements = [*self.measurements, new][-_MAX_MEASUREMENTS:]
        if result.good:
            self.last_good = msgspec.structs.replace(result)
        result.ingredients = None  # only the inputs of the last successful build are needed later


class History(_Record, kw_only=True):
    """The contents of `history.json`."""

    format: int = FORMAT
    nights: list[Night] = []  # the oldest first
    builds: dict[str, BuildHistory] = {}

    def for_build(self, name: str) -> BuildHistory:
        return self.builds.setdefault(name, BuildHistory())

    def previous(self, name: str) -> Result | None:
        """The build's latest result before tonight's that was not interrupted."""
        results = (each for night in self.nights[-2::-1] for each in night.builds if each.name == name)
        return next((each for each in results if each.status != "interrupted"), None)
