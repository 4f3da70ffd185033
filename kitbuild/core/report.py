"""The document that `--json` prints and the Python API returns."""

from __future__ import annotations

from typing import Any, cast

from kitbuild.core.errors import KitbuildError
from kitbuild.core.redaction import redact_data

FORMAT = 1

Report = dict[str, Any]


def finished(result: Report) -> Report:
    """A result with a non-zero `exit_code` is a failure that still has something to show."""
    return cast(
        Report, redact_data({"format": FORMAT, "ok": not result.get("exit_code"), "exit_code": 0, **result})
    )


def failed(error: KitbuildError) -> Report:
    return finished({"exit_code": error.exit_code, "error": error.report()})


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
