"""The results of checks."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Union

import msgspec

MEAN = "geometric mean"  # the name of the figure that sums up a timing's other figures


class Outcome(NamedTuple):
    """The value that a check's implementation returns."""

    passed: bool
    summary: str  # one line: what was proved, or the first problem
    problems: list[str]
    details: dict[str, Any]
    figures: dict[str, float]


class CheckResult(msgspec.Struct, frozen=True, kw_only=True):
    """The result of a check, as stored in manifests and reports."""

    name: str
    kind: str
    passed: bool
    summary: str
    problems: list[str]
    details: dict[str, Any]  # its keys depend on the kind
    figures: dict[str, float]
    seconds: float
    log: Union[str, msgspec.UnsetType] = msgspec.UNSET  # only in the report of a failure


@dataclass
class Findings:
    """Collects results while a check runs. The check passes if there are no problems."""

    proved: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)

    def outcome(self) -> Outcome:
        summary = self.problems[0] if self.problems else "; ".join(self.proved) or "passed"
        return Outcome(not self.problems, summary, self.problems, self.details, self.figures)


def failure(problem: str) -> Outcome:
    return Findings(problems=[problem]).outcome()
