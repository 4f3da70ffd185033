"""Writes a series into the project. One from elsewhere, such as a shipped one, is copied in the same step."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from kitbuild.commands.patch import transaction
from kitbuild.commands.patch.selection import SelectedSeries
from kitbuild.commands.patch.state import digest, digest_of
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import write_atomically
from kitbuild.core.report import Report
from kitbuild.recipe import catalog, copies

_NAME = re.compile(r"\w[^\s/#]*(/\w[^\s/#]*)*")


def write_series(
    selected: SelectedSeries, project: Path, reporter: Reporter, changes: Mapping[str, bytes | None]
) -> Report:
    """None deletes a file. The caller holds `transaction.exclusive` since it read the series."""
    series_dir, is_copy = selected.series_dir, selected.origin not in (None, selected.series_dir)
    old = {patch.name: patch.content for patch in selected.patches()}
    if selected.origin:
        old["series"] = (selected.origin / "series").read_bytes()
    new = {name: data for name, data in {**old, **changes}.items() if data is not None or not is_copy}
    for name, content in new.items():
        file = series_dir / name
        if file.is_dir():
            raise UsageError(f"{file} is a directory; nothing was written", "Choose another name.")
        if content and digest_of(file) not in (None, digest(content)) and (is_copy or name not in old):
            raise UsageError(f"{file} exists with other contents; nothing was written", "Move or delete it.")
    if is_copy and selected.origin and catalog.is_shipped(selected.origin):
        new[copies.MARK_FILE] = f"{copies.mark('series', selected.step.series)}\n".encode()
    backup = transaction.replace_files(series_dir, new, backups(project, selected.step.series))
    if is_copy:
        reporter.note(f"copied the series {selected.step.series} to {series_dir}; builds now use that copy")
    return {
        "series": selected.step.series,
        "folder": str(series_dir),
        "backup": reported(project, backup),
        "next": selected.reminder,
    }


def copy_into_project(selected: SelectedSeries, project: Path, reporter: Reporter) -> None:
    if selected.origin not in (None, selected.series_dir):
        with transaction.exclusive(selected.series_dir):
            write_series(selected, project, reporter, {})


def backups(project: Path, series: str = "") -> Path:
    return project / "patches/.replaced" / series


def reported(project: Path, backup: Path | None) -> str | None:
    """Also keeps the backups out of version control."""
    if backup:
        write_atomically(backups(project) / ".gitignore", b"*\n")
    return str(backup) if backup else None


def require_name(name: str) -> str:
    if not _NAME.fullmatch(name) or name in ("series", copies.MARK_FILE):
        hint = "Start it with a letter or a digit, and use no space and no #."
        raise UsageError(f"'{name}' cannot be the name of a patch", hint)
    return name
