"""`kitbuild patch rebase`: moves a series to another upstream version with git's three-way rebase."""

from __future__ import annotations

import dataclasses
import fnmatch
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kitbuild.commands.patch import edit
from kitbuild.commands.patch.adopted import adopted_commits
from kitbuild.commands.patch.outcomes import conflict_sizes, outcomes
from kitbuild.commands.patch.project_series import copy_into_project
from kitbuild.commands.patch.repository import CommitDraft, EditRepository
from kitbuild.commands.patch.save import save
from kitbuild.commands.patch.selection import named, select_series
from kitbuild.commands.patch.state import EditState
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.commands.patch.writer import patches_to_save
from kitbuild.core.errors import PatchError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import redact
from kitbuild.core.report import Report
from kitbuild.engine.request import Request


def rebase(
    request: Request,
    reporter: Reporter,
    directory: Path | None,
    series: str | None = None,
    within: str | None = None,
    *,
    old_sources: Mapping[str, str] | None = None,
    old_refs: Mapping[str, str] | None = None,
    drop: Sequence[str] = (),
    then_save: bool = True,
) -> dict[str, Any]:
    """The request's sources and refs name the new upstream. The old one is the recipe's, unless given.

    Without `directory`, it is a dry run: it skips each patch that conflicts, and writes nothing.
    """
    old, new = _ends(request, old_sources or {}, old_refs or {}, reporter)
    selected = select_series(old, series, within)
    selected.require_existing()
    listed = selected.patches()
    dropped = {name: {"reason": "requested"} for name in _named_by(drop, [each.name for each in listed])}
    opened = edit.new_repository(directory) if directory else edit.temporary_repository(new.job)
    with opened as repository, reporter.task(f"create {directory}" if directory else "try the rebase"):
        # Fetch the new upstream first, so that a mistyped ref fails early.
        with edit.base_tree(new, selected) as base:
            state = edit.commit_series(repository, old, selected)
            draft = edit.base_draft(repository, base)
            kept = [each for each in listed if each.name not in dropped]
            for name, commit in adopted_commits(kept, old.job, base).items():
                dropped[name] = {"reason": "commit", "commit": commit}
        repository.repo.head.reset(working_tree=True)
        repository.repo.create_tag("old-upstream", state.base)
        repository.repo.create_tag("old-series", "main")
        state.base = repository.write_history("refs/tags/upstream", [draft])[0].id
        state.reminder = " ".join(filter(None, [state.reminder, _reminder(new.job.own_flags)]))
        picks = [each.commit for each in state.patches if each.name not in dropped]
        stops = _run(repository, picks, reporter, to_the_end=not directory)
        if directory:
            copy_into_project(selected, new.job.project, reporter)
            state.write(repository)
        _warn_of_duplicate_files(repository, state, draft, reporter)
        patches = outcomes(repository, state, listed, dropped, stops)
        refusal = None if directory else _try_to_save(repository, state, selected.origin)
    report = {
        **edit.summary(repository, state, selected),
        "patches": patches,
        "dropped": [each["name"] for each in patches if each["outcome"] == "dropped"],
        "conflicts": sorted({each["file"] for conflicts in stops.values() for each in conflicts}),
        "saved": None,
        "dry_run": not directory,
        "exit_code": PatchError.exit_code if stops or refusal else 0,
    }
    if not directory:
        outlook = f"The save would fail: {refusal}.\n" if refusal else ""
        return {**report, "dir": None, "next": f"{outlook}Nothing was written."}
    command = edit.save_command(repository.root)
    if stops:
        steps = (
            f"Resolve the conflicts in {repository.root}, `git add` the files and run `git rebase --continue`"
        )
        return {**report, "next": f"{steps}. Then: {command}"}
    saved = save(repository.root, reporter) if then_save else None
    return {
        **report,
        "saved": saved,
        "next": saved["next"] if saved else f"Review the result, then run: {command}",
    }


def _ends(
    request: Request, sources: Mapping[str, str], refs: Mapping[str, str], reporter: Reporter
) -> tuple[Upstream, Upstream]:
    old = dataclasses.replace(request, sources=sources, refs=refs)
    if old == request:
        raise UsageError(
            "there is nothing to rebase onto", "Give --ref NAME=REF or --source NAME=PATH_OR_URL."
        )
    # A mirror of a repository serves the new ref as well as the old one.
    mirrors = {name: where for name, where in sources.items() if name in request.refs}
    new = dataclasses.replace(request, sources={**mirrors, **request.sources})
    return Upstream.of(old, reporter), Upstream.of(new, reporter)


def _named_by(values: Sequence[str], names: list[str]) -> Iterator[str]:
    """Each value is a name or a pattern, or several with commas between them."""
    for value in values:
        for each in [value] if value in names else filter(None, map(str.strip, value.split(","))):
            yield from [each] if each in names else fnmatch.filter(names, each) or [named(each, names)]


def _run(
    repository: EditRepository, picks: list[str], reporter: Reporter, *, to_the_end: bool
) -> dict[str, list[Report]]:
    """Returns the conflicts of each commit at which git stopped."""
    result, stops = repository.rebase(picks, since="old-upstream", onto="upstream"), {}
    while True:
        for notice in result.notices:
            reporter.warn(notice)
        if result.conflicts:
            stops[repository.repo.git.rev_parse("REBASE_HEAD")] = conflict_sizes(repository, result)
        if not (result.conflicts and to_the_end):
            break
        result = repository.skip()
    for path in result.deleted:
        reporter.warn(
            f"upstream has deleted {path}, which the patch changes: "
            "`git rm` it, and make the change where the code is now if it is still needed"
        )
    return stops


def _try_to_save(repository: EditRepository, state: EditState, earlier: Path | None) -> str | None:
    """Returns why `patch save` would refuse."""
    try:
        patches_to_save(repository, state, earlier, Reporter())
    except PatchError as error:
        return error.message
    return None


def _warn_of_duplicate_files(
    repository: EditRepository, state: EditState, upstream: CommitDraft, reporter: Reporter
) -> None:
    """Wheels contain some headers twice. When such a file moves, git follows it to just one of its copies."""
    before = {path for patch in state.patches for path in repository.changes(patch.commit)}
    now = {path for commit in repository.commits("upstream..HEAD") for path in repository.changes(commit.id)}
    for path in sorted((now - before) & upstream.files.keys()):
        same = (other for other, entry in upstream.files.items() if entry == upstream.files[path])
        if copies := [other for other in same if other != path]:
            reporter.warn(
                f"git followed a moved file to {path}, but {', '.join(copies[:3])} is an identical file; "
                "check which one the build uses"
            )


def _reminder(request: Request) -> str:
    flags = [("--source", request.sources), ("--ref", request.refs)]
    words = [
        word for flag, given in flags for name, value in given.items() for word in (flag, f"{name}={value}")
    ]
    if not words:
        return ""
    return redact(f"Now put the new upstream in the recipe, or build with {shlex.join(words)}")
