"""Renders a comparison as one HTML file without scripts or external resources."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kitbuild._version import __version__
from kitbuild.commands.compare import wording
from kitbuild.core import templates
from kitbuild.core.errors import FlagError
from kitbuild.core.files import expand_user, unwritable_part, write_atomically
from kitbuild.core.report import Report

_STEPS = (1.05, 1.1, 1.25, 1.5, 2, 4, 10, 100, 1e4)  # the factor between two ticks
_MAX_STEPS = 4


class Axis(NamedTuple):
    """A logarithmic axis of speed-ups, on which twice as fast is as far from 1 as half as fast."""

    ticks: list[float]

    @classmethod
    def of(cls, figures: list[Report]) -> Axis:
        """An unclear interval may be huge, so the axis fits only its centre."""
        values = [1 / _STEPS[0], _STEPS[0]]
        for each in figures:
            keys = ("speedup",) if each["verdict"] == "unclear" else ("low", "high")
            values += [each[key] for key in keys if each[key]]
        for step in _STEPS:
            first, last = (round(math.log(each, step), 6) for each in (min(values), max(values)))
            if math.ceil(last) - math.floor(first) <= _MAX_STEPS:
                break
        return cls([step**power for power in range(math.floor(first), math.ceil(last) + 1)])

    def place(self, value: float) -> str:
        low, high = self.ticks[0], self.ticks[-1]
        return f"{100 * math.log(min(max(value, low), high) / low, high / low):.2f}%"


def require_writable(file: Path, kits: Iterable[Path]) -> None:
    """Fails before the measurements, which take minutes."""
    if file.is_dir() or unwritable_part(file.parent):
        raise FlagError("--html", f"cannot write {file}", "Name a file in a directory that you can write to.")
    if any(file.resolve().is_relative_to(expand_user(kit).resolve()) for kit in kits):
        raise FlagError("--html", f"writing {file} would change a kit", "Name a file outside both kits.")


def write(report: Report, file: Path) -> None:
    text = templates.render(
        Path(__file__).with_name("compare.html"),
        {"number": wording.number, "speedup": wording.speedup, "interval": wording.interval},
        report=report,
        names=[os.path.basename(report[side]["kit"]) for side in "ab"],
        summary=wording.summary(report),
        sections=wording.differences(report),
        axis=Axis.of(report["figures"]),
        version=__version__,
    )
    write_atomically(file, text.encode(errors="backslashreplace"))
