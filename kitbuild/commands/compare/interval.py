"""The confidence interval of a trimmed mean (Tukey and McLaughlin, 1963)."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from statistics import fmean

MIN_SAMPLES = 3


def trimmed_mean(samples: Sequence[float], alpha: float) -> tuple[float, float | None]:
    """Returns the mean and the half-width of an interval that misses the truth with probability `alpha`."""
    ordered = sorted(samples)
    # Nearly a fifth of each end. In fewer than eight samples, a few that happen to agree would look certain.
    cut = max(len(ordered) - 3, 0) // 5
    kept = ordered[cut : len(ordered) - cut]
    if len(kept) < MIN_SAMPLES:
        return fmean(kept), None
    winsorized = [*kept, *[kept[0], kept[-1]] * cut]
    centre = fmean(winsorized)
    squares = sum((each - centre) ** 2 for each in winsorized)
    standard_error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return fmean(kept), student_quantile(alpha, len(kept) - 1) * standard_error


@functools.cache
def student_quantile(alpha: float, freedom: int) -> float:
    """The value that Student's t exceeds, in either direction, with probability `alpha`."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _probability_within(angle, freedom) < 1 - alpha else (low, angle)
    return math.sqrt(freedom) * math.tan(high)


def _probability_within(angle: float, freedom: int) -> float:
    """P(|t| < sqrt(freedom) * tan(angle)). For whole degrees of freedom, it is a finite series."""
    is_odd, cosine = freedom % 2, math.cos(angle)
    term, total = cosine if is_odd else 1.0, 0.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if is_odd else math.sin(angle) * total
