"""How long to wait before a network request is tried again."""

from __future__ import annotations


def retry_delays(retries: int) -> list[float]:
    """The seconds to wait before the first attempt, and before each retry."""
    return [0, *(min(0.25 * 2 ** min(retry, 10), 10) for retry in range(retries))]
