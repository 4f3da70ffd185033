"""The statistics, on kits that only draw numbers."""

import random

import pytest

from kitbuild.checks.outcome import MEAN
from kitbuild.commands.compare import rounds
from kitbuild.commands.compare.interval import student_quantile, trimmed_mean
from kitbuild.commands.compare.rounds import Limits
from kitbuild.core.events import Reporter


class Drawn:
    def __init__(self, draw, names=("x",), better="higher", trace=None):
        self.draw, self.trace = draw, [] if trace is None else trace
        self.figures = {("speed", name): better for name in names}

    def measure(self, check):
        self.trace.append(self)
        return {name: self.draw() for _, name in self.figures}


def compare(a, b, **limits):
    return rounds.compare(a, b, rounds.shared_figures(a, b), Limits(**limits), Reporter())


def up_to(count):
    """Ends the rounds as a time limit would."""
    return lambda figure: figure.verdict != "unclear" or figure.rounds >= count


@pytest.mark.parametrize(
    ("alpha", "freedom", "value"),
    [
        (0.05, 1, 12.706),
        (0.05, 2, 4.303),
        (0.05, 7, 2.365),
        (0.01, 10, 3.169),
        (0.001, 5, 6.869),
        (0.05, 120, 1.980),
    ],
)
def test_the_quantiles_are_those_of_the_tables(alpha, freedom, value):
    assert student_quantile(alpha, freedom) == pytest.approx(value, abs=0.001)


def test_the_interval_by_hand():
    assert trimmed_mean([1, 2, 3], 0.05) == pytest.approx((2, 4.303 / 3**0.5), abs=0.001)
    # Winsorized to 2 2 3 4 5 6 7 7, whose squares add up to 30. Six values are kept.
    assert trimmed_mean([-50, 2, 3, 4, 5, 6, 7, 900], 0.05) == pytest.approx((4.5, 2.571), abs=0.001)
    assert trimmed_mean([1, 3], 0.05) == (2, None)


@pytest.mark.parametrize(
    ("b", "better", "speedup", "verdict"),
    [
        (50, "higher", 0.5, "slower"),
        (50, "lower", 2, "faster"),
        (103, "higher", 1.03, "faster"),
        (100.5, "higher", 1.005, "same"),
        (0, "higher", 0.001, "slower"),
        (-1, "higher", None, "unclear"),
    ],
)
def test_the_speedup_is_above_one_when_b_is_better(b, better, speedup, verdict):
    [figure] = compare(Drawn(lambda: 100, better=better), Drawn(lambda: b, better=better))
    assert (figure.a, figure.b, figure.rounds) == (100, b, 8)
    assert (figure.speedup, figure.low, figure.high, figure.verdict) == (*[speedup] * 3, verdict)


def test_the_order_alternates_so_a_drift_favours_neither():
    trace, speeds = [], (100 * 0.97**number for number in range(100))
    a, b = (Drawn(lambda: next(speeds), trace=trace) for _ in "ab")
    [figure] = compare(a, b, runs=10)
    assert trace == [a, b, b, a] * 5
    assert (figure.speedup, figure.verdict) == (1, "same")


def test_too_few_rounds_are_unclear():
    [figure] = compare(Drawn(lambda: 100), Drawn(lambda: 50), runs=2)
    assert (figure.rounds, figure.speedup, figure.low, figure.verdict) == (2, 0.5, None, "unclear")


def test_the_time_limit_leaves_enough_rounds_for_a_verdict():
    [figure] = compare(Drawn(lambda: 100), Drawn(lambda: 50), seconds=0)
    assert (figure.rounds, figure.verdict) == (3, "slower")


NOISES = {
    "normal": lambda r: r.lognormvariate(0, 0.15),
    "a load that comes and goes": lambda r: r.choice([1, 0.5]) * r.gauss(1, 0.005),
    "stalls": lambda r: r.gauss(1, 0.05) / (30 if r.random() < 0.15 else 1),
    "few digits": lambda r: r.choice([9, 10]),
}


@pytest.mark.parametrize("noise", NOISES)
def test_noise_is_seldom_called_a_difference_in_any_of_many_figures_and_looks(noise):
    source, wrong = random.Random(1), 0
    for _ in range(200):
        a, b = (Drawn(lambda: NOISES[noise](source), "uvwxyz") for _ in "ab")
        wrong += any(each.verdict in ("faster", "slower") for each in compare(a, b, is_clear=up_to(40)))
    assert wrong <= 10


def test_a_slowdown_is_found_between_stalls():
    source = random.Random(2)
    a, b = (Drawn(lambda speed=speed: speed * NOISES["stalls"](source)) for speed in (100, 90))
    verdicts = [compare(a, b, is_clear=up_to(400))[0].verdict for _ in range(50)]
    assert verdicts.count("slower") >= 45


def test_figures_that_mean_different_things_are_not_compared():
    one, more = Drawn(float, ["x", MEAN]), Drawn(float, ["x", "y", MEAN])
    assert rounds.shared_figures(one, one) == [("speed", "x"), ("speed", MEAN)]
    assert rounds.shared_figures(one, more) == [("speed", "x")]
    assert rounds.shared_figures(Drawn(float), Drawn(float, better="lower")) == []
