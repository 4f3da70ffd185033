"""`kitbuild patch rename` and `renumber`. Neither reads a source or changes what a patch contains."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable

from kitbuild.commands.patch.project_series import require_name, write_series
from kitbuild.commands.patch.selection import named, select_series
from kitbuild.commands.patch.series_file import with_names
from kitbuild.commands.patch.transaction import exclusive
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report
from kitbuild.engine.request import Request


def rename(
    request: Request,
    reporter: Reporter,
    old: str,
    new: str,
    series: str | None = None,
    within: str | None = None,
) -> Report:
    def choose(names: list[str]) -> dict[str, str]:
        name = named(old, names)
        if new in names and new != name:
            raise UsageError(f"the series already has a patch {new}", "Choose another name.")
        return {name: require_name(new)}

    return _rename(request, reporter, series, within, choose)


def renumber(
    request: Request, reporter: Reporter, series: str | None = None, within: str | None = None
) -> Report:
    def choose(names: list[str]) -> dict[str, str]:
        return {
            name: posixpath.join(directory, f"{number:04}-" + re.sub(r"^\d{1,4}[-_]", "", file))
            for number, name in enumerate(names, 1)
            for directory, file in [posixpath.split(name)]
        }

    return _rename(request, reporter, series, within, choose)


def _rename(
    request: Request,
    reporter: Reporter,
    series: str | None,
    within: str | None,
    choose: Callable[[list[str]], dict[str, str]],
) -> Report:
    upstream = Upstream.of(request, reporter)
    selected = select_series(upstream, series, within)
    with exclusive(selected.series_dir):
        listing = (selected.require_existing() / "series").read_bytes()
        contents = {patch.name: patch.content for patch in selected.patches()}
        renamed = {old: new for old, new in choose(list(contents)).items() if old != new}
        files: dict[str, bytes | None] = dict.fromkeys(renamed)
        files.update({new: contents[old] for old, new in renamed.items()})
        files["series"] = with_names(listing, {old: [new] for old, new in renamed.items()})
        return {**write_series(selected, upstream.job.project, reporter, files), "renamed": renamed}
