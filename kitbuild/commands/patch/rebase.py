"""`kitbuild patch rebase`: moves a series to another upstream version with git's three-way rebase."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kitbuild.commands.patch import edit
from kitbuild.commands.patch.repository import CommitDraft, EditRepository
from kitbuild.commands.patch.save import save
from kitbuild.commands.patch.selection import select_series
from kitbuild.commands.patch.state import EditState
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import PatchError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import redact
from kitbuild.engine.request import Request


def rebase(
    request: Request,
    reporter: Reporter,
    directory: Path,
    series: str | None = None,
    within: str | None = None,
    *,
    old_sources: Mapping[str, str] | None = None,
    old_refs: Mapping[str, str] | None = None,
    then_save: bool = True,
) -> dict[str, Any]:
    """The request's sources and refs name the new upstream. The old one is the recipe's, unless given."""
    old_request = dataclasses.replace(request, sources=old_sources or {}, refs=old_refs or {})
    if old_request == request:
        raise UsageError(
            "there is nothing to rebase onto", "Give --ref NAME=REF or --source NAME=PATH_OR_URL."
        )
    # A mirror of a repository serves the new ref as well as the old one.
    mirrors = {name: where for name, where in old_request.sources.items() if name in request.refs}
    request = dataclasses.replace(request, sources={**mirrors, **request.sources})
    old, new = Upstream.of(old_request, reporter), Upstream.of(request, reporter)
    selected = select_series(old, series, within)
    if selected.origin is None:
        raise UsageError(f"there is no series '{selected.step.series}'", "`kitbuild patch edit` starts one.")
    with edit.new_repository(directory) as repository, reporter.task(f"create {directory}"):
        # Fetch the new upstream first, so that a mistyped ref fails early.
        with edit.base_tree(new, selected) as base:
            state = edit.commit_series(repository, old, selected)
            draft = edit.base_draft(repository, base)
        repository.repo.create_tag("old-upstream", state.base)
        repository.repo.create_tag("old-series", "main")
        state.base = repository.write_history("refs/tags/upstream", [draft])[0].id
        state.reminder = " ".join(filter(None, [state.reminder, _reminder(request)]))
        conflicts, deleted, notices = repository.rebase("main", since="old-upstream", onto="upstream")
        for notice in notices:
            reporter.warn(notice)
        for path in deleted:
            reporter.warn(
                f"upstream has deleted {path}, which the patch changes: "
                "`git rm` it, and make the change where the code is now if it is still needed"
            )
        edit.copy_into_project(selected, reporter)
        state.write(repository)
        _warn_of_duplicate_files(repository, state, draft, reporter)
        patches = _outcomes(repository, state, conflicts)
    report = {
        **edit.summary(repository, state, selected),
        "patches": patches,
        "dropped": [each["name"] for each in patches if each["outcome"] == "dropped"],
        "conflicts": conflicts,
        "saved": None,
        "next": f"Review the result, then run: {edit.save_command(repository.root)}",
    }
    if conflicts:
        steps = (
            f"Resolve the conflicts in {repository.root}, `git add` the files and run `git rebase --continue`"
        )
        return {
            **report,
            "next": f"{steps}. Then: {edit.save_command(repository.root)}",
            "exit_code": PatchError.exit_code,
        }
    if then_save:
        saved = save(repository.root, reporter)
        report |= {"saved": saved, "next": saved["next"]}
    return report


def _outcomes(repository: EditRepository, state: EditState, conflicts: list[str]) -> list[dict[str, str]]:
    """Each patch's outcome. Git drops a commit that has become empty: upstream has adopted it."""
    kept = {each.name for each in state.match(repository, repository.commits("upstream..HEAD")).values()}
    stopped = repository.repo.git.rev_parse("REBASE_HEAD") if conflicts else ""
    outcomes, reached = [], True
    for patch in state.patches:
        outcome = "waiting" if not reached else "rebased" if patch.name in kept else "dropped"
        if patch.commit == stopped:
            outcome, reached = "conflicts", False
        outcomes.append({"name": patch.name, "outcome": outcome})
    return outcomes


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
