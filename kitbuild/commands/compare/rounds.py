"""Measures two kits in paired rounds until the verdicts are clear. See docs/explanation/comparing.md."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Literal, NamedTuple, Optional, Protocol

import msgspec

from kitbuild.checks.outcome import MEAN
from kitbuild.commands.compare.interval import MIN_SAMPLES, trimmed_mean
from kitbuild.core.events import Reporter
from kitbuild.core.report import counted

ALPHA = 0.05  # the chance that any interval of a comparison misses the truth
DEFAULT_SECONDS = 120.0
_LEAST_DIFFERENCE = 1.01  # two copies of one program can differ by this, through their place in memory
_SAME_WITHIN = 1.05
_FIRST_LOOK = 8
_ZERO_FACTOR = 1000  # a figure that was rounded to 0 counts as this much less than its partner
_MAX_LOG_WIDTH = 20.0  # a wider interval says no more, and could overflow

Verdict = Literal["faster", "slower", "same", "unclear"]
Better = Literal["higher", "lower"]
Key = tuple[str, str]  # the names of a check and of one of its figures


class Measurable(Protocol):
    """A kit that has passed its checks on this host."""

    @property
    def figures(self) -> Mapping[Key, Better]: ...

    def measure(self, check: str) -> Mapping[str, float] | None:
        """One sample of each figure of a check, or None if the check failed."""


class Figure(msgspec.Struct, frozen=True, kw_only=True):
    """One figure of both kits. `speedup` is above 1 when B is better, whatever the unit."""

    check: str
    name: str
    a: float  # the medians
    b: float
    speedup: Optional[float] = None  # None if the samples have no ratio
    low: Optional[float] = None  # None with too few rounds
    high: Optional[float] = None
    verdict: Verdict = "unclear"
    better: Better
    rounds: int

    @property
    def title(self) -> str:
        return f"{self.check}: {self.name}"

    @property
    def text(self) -> str:
        interval = f" ({self.low:.3g} to {self.high:.3g})" if self.low and self.high else ""
        return (
            f"{self.speedup:.3g} times the speed{interval}" if self.speedup else "samples that have no ratio"
        )

    def side_of(self, line: float) -> int:
        """1 if the whole interval is above a speed-up of `line`, -1 if it is below, and otherwise 0."""
        return 0 if self.low is None or self.high is None else (self.low > line) - (self.high < line)


class Limits(NamedTuple):
    """When the rounds end."""

    seconds: float = DEFAULT_SECONDS
    runs: int | None = None  # exactly this many, whatever the time and the verdicts
    is_clear: Callable[[Figure], bool] = lambda figure: figure.verdict != "unclear"


def shared_figures(a: Measurable, b: Measurable) -> list[Key]:
    """Two means count as shared only if they are of the same problems."""
    uneven = {check for check, _ in a.figures.keys() ^ b.figures.keys()}
    shared = [key for key, better in a.figures.items() if b.figures.get(key) == better]
    return [(check, name) for check, name in shared if name != MEAN or check not in uneven]


def compare(
    a: Measurable, b: Measurable, keys: list[Key], limits: Limits, reporter: Reporter
) -> list[Figure]:
    """Returns no figures if a check fails in any round."""
    if not keys:
        return []
    samples: dict[Key, list[tuple[float, float]]] = {key: [] for key in keys}
    found: dict[Key, Figure] = {}
    deadline, next_look, looks = time.monotonic() + limits.seconds, _FIRST_LOOK, 0
    with reporter.task("compare the speed") as task:
        for number in itertools.count(1):
            task.progress(
                sum(map(limits.is_clear, found.values())), len(keys), f"figures are clear; round {number}"
            )
            if not _run_round(a, b, samples, a_first=number % 2 == 1):
                task.failed = True
                return []
            is_late = number >= MIN_SAMPLES and time.monotonic() > deadline
            is_last = number == limits.runs if limits.runs else is_late
            if not is_last and (limits.runs or number < next_look):
                continue
            # Each look is one more chance to err. These shares add up to ALPHA over any number of looks.
            looks, next_look = looks + 1, number + 2 * (number // 4)
            alpha = ALPHA / len(keys) / (1 if limits.runs else looks * (looks + 1))
            found.update(
                {key: _estimate(key, pairs, a.figures[key], alpha) for key, pairs in samples.items()}
            )
            unclear = {each.check for each in found.values() if each.speedup and not limits.is_clear(each)}
            samples = {key: pairs for key, pairs in samples.items() if key[0] in unclear}
            if is_last or not samples:
                break
        task.outcome = counted(number, "round")
    return list(found.values())


def _run_round(
    a: Measurable, b: Measurable, samples: dict[Key, list[tuple[float, float]]], *, a_first: bool
) -> bool:
    for check in dict.fromkeys(check for check, _ in samples):
        first, second = (each.measure(check) for each in ((a, b) if a_first else (b, a)))
        if first is None or second is None:
            return False
        of_a, of_b = (first, second) if a_first else (second, first)
        for (owner, name), pairs in samples.items():
            if owner == check:
                pairs.append((of_a[name], of_b[name]))
    return True


def _estimate(key: Key, pairs: list[tuple[float, float]], better: Better, alpha: float) -> Figure:
    of_a, of_b = map(median, zip(*pairs))
    figure = Figure(check=key[0], name=key[1], a=of_a, b=of_b, better=better, rounds=len(pairs))
    if any(min(pair) < 0 or max(pair) == 0 for pair in pairs):
        return figure
    sign = 1 if better == "higher" else -1
    mean, width = trimmed_mean(
        [sign * math.log((b or a / _ZERO_FACTOR) / (a or b / _ZERO_FACTOR)) for a, b in pairs], alpha
    )
    if width is None:
        return msgspec.structs.replace(figure, speedup=_ratio(mean))
    width = min(width, _MAX_LOG_WIDTH + abs(mean))
    low, high = _ratio(mean - width), _ratio(mean + width)
    return msgspec.structs.replace(
        figure, speedup=_ratio(mean), low=low, high=high, verdict=_verdict(low, high)
    )


def _ratio(logarithm: float) -> float:
    return float(f"{math.exp(logarithm):.5g}")


def _verdict(low: float, high: float) -> Verdict:
    if low > _LEAST_DIFFERENCE:
        return "faster"
    if high < 1 / _LEAST_DIFFERENCE:
        return "slower"
    return "same" if low >= 1 / _SAME_WITHIN and high <= _SAME_WITHIN else "unclear"
