"""`kitbuild patch import`: makes a series from a fork, an mbox or a changed copy of the source."""

from __future__ import annotations

from collections.abc import Sequence

from kitbuild.commands.patch import edit
from kitbuild.commands.patch.importers import Importer
from kitbuild.commands.patch.project_series import write_series
from kitbuild.commands.patch.selection import select_series
from kitbuild.commands.patch.series_file import listing_of, updated_lines
from kitbuild.commands.patch.transaction import exclusive
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.commands.patch.writer import patches_to_save
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import redact
from kitbuild.core.report import Report, abbreviated, counted
from kitbuild.engine.request import Request
from kitbuild.patching.series import read_lines
from kitbuild.trees.patterns import unmatched


def import_series(
    request: Request,
    reporter: Reporter,
    origin: str,
    series: str | None = None,
    within: str | None = None,
    *,
    commits: str = "",
    exclude: Sequence[str] = (),
    append: bool = False,
    replace: bool = False,
) -> Report:
    if append and replace:
        raise UsageError("--append and --replace cannot be used together", "Remove one of them.")
    upstream = Upstream.of(request, reporter)
    selected = select_series(upstream, series, within, is_new=True)
    with exclusive(selected.series_dir), edit.temporary_repository(upstream.job) as repository:
        old = [each.name for each in selected.patches()]
        if old and not (append or replace):
            raise UsageError(
                f"the series {selected.step.series} already has {counted(len(old), 'patch', 'patches')}",
                "Give --append or --replace, or name a new series with --series.",
            )
        importer = Importer(upstream, origin, commits, [*selected.step.exclude, *exclude])
        with reporter.task(f"import {redact(origin)}"):
            start = selected if append else selected._replace(origin=None)
            state = edit.commit_series(repository, upstream, start, importer.add_to)
            saved = patches_to_save(repository, state, start.origin, reporter)
        if importer.excluded:
            reporter.note(f"excluded {abbreviated(sorted(importer.excluded))}")
        for pattern in unmatched(exclude, importer.excluded):
            reporter.warn(
                f"--exclude {pattern} matches no changed file; paths start at {selected.step.directory}"
            )
        new = {each.known.name: each for each in saved if each.status == "new"}
        if not new:
            raise UsageError(
                f"{redact(origin)} has no change to import", "Check --from, --range and --exclude."
            )
        lines = read_lines(selected.origin) if selected.origin else []
        names = [each.known.name for each in saved]
        files: dict[str, bytes | None] = {name: None for name in old if name not in names}
        files.update({name: each.content for name, each in new.items()})
        files["series"] = listing_of(updated_lines(lines, names, new, state.strip))
        written = write_series(selected, upstream.job.project, reporter, files)
    return {
        **written,
        "patches": [{"name": name, "subject": each.known.description.subject} for name, each in new.items()],
        "removed": [name for name in old if name not in names],
    }
