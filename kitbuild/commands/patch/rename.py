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

_NUMBER = re.compile(r"^(?!20\d\d-\d\d-)\d{1,4}[-_]")  # not a date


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
        places = list(map(posixpath.split, names))
        is_numbered = sum(bool(_NUMBER.match(file)) for _, file in places) * 2 > len(names)
        return {
            name: posixpath.join(directory, f"{at:04}-{_without_number(file, is_numbered)}")
            for at, (name, (directory, file)) in enumerate(zip(names, places), 1)
        }

    return _rename(request, reporter, series, within, choose)


def _without_number(file: str, is_numbered: bool) -> str:
    """Among patches without numbers, that of 64-bit.patch is part of its name."""
    return _NUMBER.sub("", file) if is_numbered or file.startswith("0") else file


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
