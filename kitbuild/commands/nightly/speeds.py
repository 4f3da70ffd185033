"""Tells a slower kit from a noisy machine."""

from __future__ import annotations

from statistics import median

from kitbuild.commands.nightly.history import BuildHistory, Regression, Result

WINDOW = 10
FEWEST_FOR_NOISE = 3
# Three standard deviations, from the median step between neighbours. Unlike the deviation itself,
# that step is not inflated by one bad night or by an earlier real change of speed.
_NOISE_PER_STEP = 3.145


def regressions(result: Result, memory: BuildHistory, threshold_percent: float) -> list[Regression]:
    """`memory` does not hold this result yet."""
    if not result.measured:
        # The kit is as slow as it was, and Monday's report should still say so.
        same_kit = memory.last_good and memory.last_good.key == result.key
        return memory.last_good.regressions if memory.last_good and same_kit else []
    comparable = [each.figures for each in memory.measurements if each.processor == result.processor]
    found = (
        judge(
            name, result.night, value, [each[name] for each in comparable if name in each], threshold_percent
        )
        for name, value in result.figures.items()
    )
    return [regression for regression in found if regression]


def judge(figure: str, night: str, value: float, earlier: list[float], threshold: float) -> Regression | None:
    earlier = earlier[-WINDOW:]
    if not earlier or (usual := median(earlier)) <= 0:
        return None
    steps = [abs(after - before) for before, after in zip(earlier, earlier[1:])]
    noise = 100 * _NOISE_PER_STEP * median(steps or [0]) / usual
    drop = 100 * (usual - value) / usual
    known = len(earlier) >= FEWEST_FOR_NOISE
    if drop <= max(noise, threshold if known else 2 * threshold):
        return None
    about_noise = f"noise {noise:.0f}%" if known else "noise not known yet"
    return Regression(
        figure=figure,
        night=night,
        value=value,
        usual=usual,
        drop_percent=round(drop, 1),
        noise_percent=round(noise, 1) if known else None,
        text=f"{figure} fell {drop:.0f}%, from {usual:g} to {value:g} ({about_noise})",
    )
