"""`kitbuild patch export`: writes a series as an mbox that `git am` takes."""

from __future__ import annotations

import base64
import re
from pathlib import Path

from kitbuild.commands.patch import edit, project_series
from kitbuild.commands.patch.descriptions import UNKNOWN_AUTHOR, PatchHeader
from kitbuild.commands.patch.headers import mail_header
from kitbuild.commands.patch.selection import select_series
from kitbuild.commands.patch.transaction import back_up
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import FlagError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user, replacing, unwritable_part
from kitbuild.core.report import Report
from kitbuild.engine.request import Request


def export(
    request: Request, reporter: Reporter, to: Path, series: str | None = None, within: str | None = None
) -> Report:
    """Each diff is made anew, because `git am` allows no fuzz, and only one format and strip level."""
    upstream, file = Upstream.of(request, reporter), expand_user(to).resolve()
    selected, project = select_series(upstream, series, within), upstream.job.project
    if file.parent == selected.require_existing().resolve() or (file.exists() and not file.is_file()):
        raise FlagError("--to", f"{to} is not a file, or is in the series' directory", "Choose another.")
    if directory := unwritable_part(file.parent):
        raise FlagError("--to", f"{directory} is not a directory that you can write to", "Choose another.")
    mails = {}
    with edit.temporary_repository(upstream.job) as repository, reporter.task("apply the series"):
        for patch in edit.commit_series(repository, upstream, selected).patches:
            if diff := repository.diff(patch.commit):
                mails[patch.name] = _mail(patch.description, diff)
            else:
                reporter.warn(f"left out {patch.name}, which changes nothing")
    if not mails:
        raise UsageError(f"the series {selected.step.series} changes nothing", "Add a patch first.")
    backup = back_up({file.name: file}, project_series.backups(project, selected.step.series))
    with replacing(file, large=True) as partial:
        partial.write_bytes(b"\n".join(mails.values()))
    return {
        "series": selected.step.series,
        "in": selected.step.directory,
        "file": str(file),
        "patches": [{"name": name} for name in mails],
        "backup": project_series.reported(project, backup),
    }


def _mail(description: PatchHeader, diff: bytes) -> bytes:
    message = re.sub(
        r"(?<=\n)(?=---\s*$|From \S+ .*\d\d:\d\d)", "> ", description.message, flags=re.MULTILINE
    )
    text = mail_header(description._replace(message=message)).encode(errors="surrogateescape")
    head, _, body = text.partition(b"\n\n")
    is_encoded = b"\r" in diff  # `git am` would remove plain carriage returns
    fields = [f"From: {UNKNOWN_AUTHOR}"] * (description.author == UNKNOWN_AUTHOR)
    fields += ["MIME-Version: 1.0", "Content-Type: text/plain; charset=UTF-8"]
    fields += [f"Content-Transfer-Encoding: {'base64' if is_encoded else '8bit'}"]
    body = base64.encodebytes(body + diff) if is_encoded else body + diff
    return b"\n".join([head, *map(str.encode, fields), b"", body])
