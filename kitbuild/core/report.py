"""Builds the report for `--json` and the Python API, and formats counts, durations and lists."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from kitbuild.core.errors import KitbuildError
from kitbuild.core.events import Listener, Reporter
from kitbuild.core.redaction import redacted
from kitbuild.core.streams import open_closed_streams

FORMAT = 1

Report = dict[str, Any]


def run_command(work: Callable[[Reporter], Report], listener: Listener | None = None) -> Report:
    """Runs a command's work and returns its report. The run's secrets are masked in any error."""
    open_closed_streams()
    reporter = Reporter(listener)
    with reporter.secrets.masking_errors():
        return finished(work(reporter))


def finished(result: Report) -> Report:
    """Builds the redacted report for a result. A non-zero `exit_code` marks it as a failure."""
    return redacted({"format": FORMAT, "ok": not result.get("exit_code"), "exit_code": 0, **result})


def failed(error: KitbuildError) -> Report:
    return finished({"exit_code": error.exit_code, "error": error.report()})


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def duration(seconds: float) -> str:
    minutes, whole = divmod(round(seconds), 60)
    if not minutes:
        return f"{seconds:.1f} s"
    return f"{minutes} min {whole} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def utc_time(seconds: float | None = None) -> str:
    """As records and reports write a moment. The default is now."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def abbreviated(items: Sequence[str], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    listed = ", ".join(items[:most])
    return listed if len(items) <= most else f"{listed} and {len(items) - most} more"
