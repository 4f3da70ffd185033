"""Detects speed regressions, allowing for measurement noise."""

from __future__ import annotations

from statistics import median

from kitbuild.commands.nightly.history import BuildHistory, Regression, Result

WINDOW = 10
MIN_SAMPLES_FOR_NOISE = 3
# Estimates three standard deviations from the median difference between consecutive measurements. Unlike
# the standard deviation, that median is not inflated by one outlier or by an earlier real change of speed.
_NOISE_PER_STEP = 3.145


def regressions(result: Result, build_history: BuildHistory, threshold_percent: float) -> list[Regression]:
    """Compares a result's figures with earlier ones. `build_history` must not contain the result yet."""
    if not result.measured:
        # An unchanged kit is still slow, so later reports repeat its regressions.
        same_kit = build_history.last_good and build_history.last_good.key == result.key
        return build_history.last_good.regressions if build_history.last_good and same_kit else []
    comparable = [each.figures for each in build_history.measurements if each.processor == result.processor]
    found = (
        find_regression(
            name, result.night, value, [each[name] for each in comparable if name in each], threshold_percent
        )
        for name, value in result.figures.items()
    )
    return [regression for regression in found if regression]


def find_regression(
    figure: str, night: str, value: float, earlier: list[float], threshold: float
) -> Regression | None:
    earlier = earlier[-WINDOW:]
    if not earlier or (usual := median(earlier)) <= 0:
        return None
    steps = [abs(after - before) for before, after in zip(earlier, earlier[1:])]
    noise = 100 * _NOISE_PER_STEP * median(steps or [0]) / usual
    drop = 100 * (usual - value) / usual
    known = len(earlier) >= MIN_SAMPLES_FOR_NOISE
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
