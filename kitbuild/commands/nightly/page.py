"""Renders `index.html`, a single file without scripts or external resources."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from kitbuild._version import __version__
from kitbuild.commands.nightly import plots
from kitbuild.commands.nightly.history import BuildHistory, History, Result
from kitbuild.core import templates
from kitbuild.core.report import duration


class Row(NamedTuple):
    """One build's row in the table of nightly runs."""

    tonight: Result
    cells: list[Result | None]  # the newest first
    build_history: BuildHistory
    plots: list[plots.Plot]

    @property
    def earlier(self) -> list[Result]:
        """The results of earlier runs in which the build was rebuilt or failed."""
        return [cell for cell in self.cells[1:] if cell and cell.status in ("failed", "built")]


def document(name: str, history: History) -> bytes:
    nights = history.nights[::-1]
    by_name = [{result.name: result for result in night.builds} for night in nights]
    rows = []
    for tonight in nights[0].builds:
        cells = [results.get(tonight.name) for results in by_name]
        slower = {(each.night, each.figure) for cell in cells if cell for each in cell.regressions}
        build_history = history.for_build(tonight.name)
        rows.append(Row(tonight, cells, build_history, plots.of_build(build_history, slower)))
    text = templates.render(
        Path(__file__).with_name("templates") / "index.html",
        {"duration": duration, "when": _when, "number": plots.number},
        name=name,
        nights=nights,
        rows=rows,
        problems_first=sorted(rows, key=lambda row: (row.tonight.good, not row.tonight.regressions)),
        box=plots,
        version=__version__,
    )
    return text.encode(errors="backslashreplace")


def _when(night: str) -> str:
    return f"{night[:10]} {night[11:13]}:{night[13:15]}"
