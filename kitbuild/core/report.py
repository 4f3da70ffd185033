"""Builds the report for `--json` and the Python API, and formats counts, durations and lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from kitbuild.core.errors import KitbuildError
from kitbuild.core.redaction import redact_data

FORMAT = 1

Report = dict[str, Any]


def finished(result: Report) -> Report:
    """Builds the redacted report for a result. A non-zero `exit_code` marks it as a failure."""
    return cast(
        Report, redact_data({"format": FORMAT, "ok": not result.get("exit_code"), "exit_code": 0, **result})
    )


def failed(error: KitbuildError) -> Report:
    return finished({"exit_code": error.exit_code, "error": error.report()})


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    minutes, whole = divmod(round(seconds), 60)
    if not minutes:
        return f"{seconds:.1f} s"
    return f"{minutes} min {whole} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def abbreviated(items: Sequence[str], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    listed = ", ".join(items[:most])
    return listed if len(items) <= most else f"{listed} and {len(items) - most} more"
