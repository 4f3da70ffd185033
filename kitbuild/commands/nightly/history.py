"""The model of `history.json`: the recent nightly runs, and the long-term history of each build."""

from __future__ import annotations

from typing import Any, Literal, Optional

import msgspec

from kitbuild.commands.compare.inputs import BuildInputs, InputChange
from kitbuild.core.redaction import redacted

FORMAT = 1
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

    @property
    def headline(self) -> str:
        first, *rest = self.message.splitlines() or [self.kind]
        # For these two kinds, the first line only introduces a list.
        return (
            f"{first.rstrip(':')}: {rest[0].strip()}" if rest and self.kind in ("host", "verify") else first
        )


class Regression(_Record, kw_only=True):
    """A figure that dropped below its usual value."""

    figure: str
    night: str
    value: float
    usual: float
    drop_percent: float
    noise_percent: Optional[float]  # None until there are enough measurements
    text: str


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
