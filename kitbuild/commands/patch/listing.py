"""`kitbuild patch list`: the author, origin and files of each patch. It applies none of them."""

from __future__ import annotations

from collections import Counter

from kitbuild.commands.patch import dep3
from kitbuild.commands.patch.descriptions import UNKNOWN_AUTHOR, describe, header_texts
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import PatchError, SourceError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report
from kitbuild.engine.request import Request
from kitbuild.patching import Patch
from kitbuild.patching.diff import Change, parse
from kitbuild.patching.hunks import MalformedPatch
from kitbuild.patching.sections import changes_only_mode, files_of, is_selected
from kitbuild.recipe.model import Copy, Series
from kitbuild.recipe.variables import for_display

_UNREAD: Report = {
    **dict.fromkeys(("author", "subject", "origin", "forwarded", "applied_upstream", "problem")),
    **dict.fromkeys(("added", "removed", "modes"), 0),
    **dict.fromkeys(("files", "excluded"), ()),
    "changes": {},
}


def listing(request: Request, reporter: Reporter) -> Report:
    reports = [_listing(Upstream(job)) for job in Upstream.of(request, reporter).job.stack().values()]
    return {**reports[-1], "needs": reports[:-1]}


def _listing(upstream: Upstream) -> Report:
    found = []
    for at, step in enumerate(upstream.recipe.prepare):
        if isinstance(step, Copy):
            continue
        place = {"series": step.series if isinstance(step, Series) else None, "in": step.directory}
        try:
            found += [{"name": each.name, **place, **_about(each)} for each in upstream.patches(at)]
        except (PatchError, SourceError) as error:
            name = for_display(getattr(step, step.kind))
            found.append({"name": name, **place, **_UNREAD, "problem": error.message})
    return {"recipe": upstream.recipe.name, "patches": found}


def _about(patch: Patch) -> Report:
    try:
        changes = parse(patch.content)
    except MalformedPatch as error:
        return {**_UNREAD, "problem": error.problem}
    header, description = header_texts(patch.content)[0], describe(patch)
    used = [each for each in changes if not is_selected(each, patch.strip, patch.exclude)]
    signs = Counter(sign for change in used for hunk in change.hunks for sign, _ in hunk.rows)
    files: dict[str, str] = {}
    for change in used:
        for name in files_of(change, patch.strip):
            files[name] = _kind(change) if files.get(name) in (None, _kind(change)) else "changed"
    every = {name for change in changes for name in files_of(change, patch.strip)}
    return {
        "author": None if description.author == UNKNOWN_AUTHOR else description.author,
        "subject": description.subject,
        "origin": dep3.field(header, "Origin") or None,
        "forwarded": dep3.forwarded(header),
        "applied_upstream": dep3.field(header, "Applied-Upstream") or None,
        "files": sorted(files),
        "changes": files,
        "excluded": sorted(every - files.keys()),
        "added": signs[b"+"],
        "removed": signs[b"-"],
        "modes": sum(map(changes_only_mode, used)),
        "problem": next((each.problem.problem for each in used if each.problem), None),
    }


def _kind(change: Change) -> str:
    if changes_only_mode(change):
        return "mode"
    return change.move or ("new" if change.creates else "deleted" if change.deletes else "changed")
