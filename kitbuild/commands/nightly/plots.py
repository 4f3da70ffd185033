"""Computes the coordinates for the line plots in `index.html`."""

from __future__ import annotations

import math
from typing import NamedTuple

from kitbuild.commands.nightly.history import BuildHistory

LEFT, RIGHT, TOP, BOTTOM = 44, 290, 10, 100  # in the template's view box


class Point(NamedTuple):
    """One measurement in a plot."""

    x: float
    y: float
    night: str
    value: str
    slower: bool


class Plot(NamedTuple):
    """A line plot of build time or of one figure."""

    title: str
    points: list[Point]
    ticks: list[tuple[float, str]]  # the axis starts at zero, so that noise is not exaggerated


def of_build(build_history: BuildHistory, slower: set[tuple[str, str]]) -> list[Plot]:
    """Returns a build's plots. `slower` contains the night and the figure of each regression."""
    measurements = build_history.measurements
    times = [(each.night, each.build_seconds) for each in measurements if each.build_seconds is not None]
    plots = []
    if times:
        longest = max(seconds for _, seconds in times)
        unit, size = (
            ("hours", 3600) if longest > 10800 else ("minutes", 60) if longest > 180 else ("seconds", 1)
        )
        plots.append(_plot(f"build time, {unit}", [(night, value / size) for night, value in times], slower))
    for figure in measurements[-1].figures if measurements else ():
        values = [(each.night, each.figures[figure]) for each in measurements if figure in each.figures]
        plots.append(_plot(figure, values, slower))
    return plots


def number(value: float) -> str:
    return f"{value:.0f}" if 1000 <= value < 100_000 else f"{value:.3g}"


def _plot(title: str, values: list[tuple[str, float]], slower: set[tuple[str, str]]) -> Plot:
    top = _round_up(max(value for _, value in values))

    def height(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * max(value, 0) / top, 1)

    step = (RIGHT - LEFT - 8) / max(len(values) - 1, 1)
    points = [
        Point(round(RIGHT - step * back, 1), height(value), night, number(value), (night, title) in slower)
        for back, (night, value) in enumerate(reversed(values))
    ]
    return Plot(title, points[::-1], [(height(tick), number(tick)) for tick in (0, top / 2, top)])


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12) if step * power >= value)
