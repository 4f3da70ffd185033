"""`kitbuild patch edit`: creates a git repository from a source and its series, one commit per patch."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from kitbuild import patching
from kitbuild.commands.patch.descriptions import PatchHeader, describe, placeholder_date
from kitbuild.commands.patch.project_series import copy_into_project
from kitbuild.commands.patch.repository import KITBUILD_AUTHOR, STATE_DIR, CommitDraft, EditRepository
from kitbuild.commands.patch.selection import SelectedSeries, select_series
from kitbuild.commands.patch.state import EditState, KnownPatch, digest, digest_of
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import PatchError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user, remove
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.trees.tree import Tree

_OTHER_SOURCE = (
    "Start from the source that the series was made for: give it with --ref or --source, or to "
    "`patch rebase` with --old-ref or --old-source."
)


class Base(NamedTuple):
    """The prepared tree just before a series."""

    job: Job
    tree: Tree
    directory: str  # in which the series applies


class History:
    """The commits to write: the base, and one for each change that is then made to its tree."""

    def __init__(self, repository: EditRepository, base: Base) -> None:
        self._repository, self.base = repository, base
        self.drafts = [base_draft(repository, base)]

    def add_patch(
        self, patch: patching.Patch, description: PatchHeader | None = None
    ) -> patching.PatchResult:
        _, tree, directory = self.base
        applied = patching.apply(tree, directory, patch)
        changed = [path[len(directory) :].lstrip("/") for path in applied.files]
        self.add(description or describe(patch), changed)
        return applied

    def add(self, description: PatchHeader, changed: list[str]) -> None:
        files = self._repository.store(self.base.tree, self.base.directory, changed)
        date = _unused_date(description.date or placeholder_date(len(self.drafts)), self.drafts)
        self.drafts.append(CommitDraft(description._replace(date=date), files))


def edit(
    request: Request,
    reporter: Reporter,
    directory: Path,
    series: str | None = None,
    within: str | None = None,
) -> dict[str, Any]:
    upstream = Upstream.of(request, reporter)
    selected = select_series(upstream, series, within)
    with new_repository(directory) as repository, reporter.task(f"create {directory}"):
        state = commit_series(repository, upstream, selected)
        repository.repo.head.reset(working_tree=True)
        repository.repo.create_tag("upstream", state.base)
        copy_into_project(selected, upstream.job.project, reporter)
        state.write(repository)
    return {
        **summary(repository, state, selected),
        "patches": [
            {"name": each.name, "commit": each.commit, "subject": each.description.subject}
            for each in state.patches
        ],
        "next": f"Commit your changes there, then run: {save_command(repository.root)}",
    }


@contextmanager
def new_repository(directory: Path) -> Iterator[EditRepository]:
    """On a failure, `directory` is left as it was: absent or empty."""
    root = expand_user(directory).resolve()
    existed = root.exists()
    if existed and (not root.is_dir() or any(root.iterdir())):
        ours = (root / STATE_DIR).is_dir()
        hint = f"Continue there and run `{save_command(root)}`, or " if ours else "It was not changed; "
        raise UsageError(
            f"--dir {directory} exists and is not an empty directory", f"{hint}name a new directory."
        )
    root.mkdir(parents=True, exist_ok=True)
    try:
        with EditRepository(root, create=True) as repository:
            yield repository
    except BaseException:
        for path in list(root.iterdir()) if existed else [root]:
            remove(path)
        raise


@contextmanager
def temporary_repository(job: Job) -> Iterator[EditRepository]:
    with job.cache.in_use(), job.cache.scratch() as scratch, new_repository(scratch / "series") as repository:
        yield repository


def commit_series(
    repository: EditRepository,
    upstream: Upstream,
    selected: SelectedSeries,
    add_more: Callable[[History], None] | None = None,
) -> EditState:
    """Writes the branch `main`, but checks out no file."""
    patches, step = selected.patches(), selected.step
    with base_tree(upstream, selected) as start:
        history = History(repository, start)
        for patch in patches:
            try:
                history.add_patch(patch)
            except PatchError as error:
                if error.details["cause"] != "malformed":
                    error.hint = _OTHER_SOURCE
                raise
        if add_more:
            add_more(history)
    base, *commits = repository.write_history("refs/heads/main", history.drafts)
    return EditState(
        recipe=upstream.recipe.name,
        series=step.series,
        directory=str(selected.series_dir),
        base=base.id,
        **step.patch_options(),
        listing=digest_of(selected.origin / "series") if selected.origin else None,
        patches=[
            KnownPatch(patch.name, digest(patch.content), commit.id, commit.description)
            for patch, commit in zip(patches, commits)
        ],
        reminder=selected.reminder,
    )


@contextmanager
def base_tree(upstream: Upstream, selected: SelectedSeries) -> Iterator[Base]:
    with upstream.job.cache.in_use(), upstream.job.cache.scratch() as scratch:
        preparer, tree = upstream.open(selected.earlier, [selected.step.directory], scratch)
        preparer.apply_all(tree)
        yield Base(preparer.job, tree, preparer.patch_dir(tree, selected.step))


def base_draft(repository: EditRepository, base: Base) -> CommitDraft:
    job, tree, directory = base
    sources = [
        " ".join(filter(None, [each.name, each.address, each.ref, each.commit, each.sha256]))
        for each in job.sources.records()
    ]
    message = f"Upstream of {job.plan.recipe.name}: {directory or 'all sources'}\n\n" + "\n".join(sources)
    # An archive may contain a .git directory, which git cannot commit.
    paths = [path for path in tree.below(directory) if ".git" not in path.lower().split("/")]
    files = {path: entry for path, entry in repository.store(tree, directory, paths).items() if entry}
    return CommitDraft(PatchHeader(KITBUILD_AUTHOR, placeholder_date(0), message), dict(files))


def summary(repository: EditRepository, state: EditState, selected: SelectedSeries) -> dict[str, Any]:
    return {
        "recipe": state.recipe,
        "series": state.series,
        "in": selected.step.directory,
        "dir": str(repository.root),
        "folder": state.directory,
        "base": state.base,
    }


def save_command(root: Path) -> str:
    return shlex.join(["kitbuild", "patch", "save", str(root)])


def _unused_date(date: str, earlier: list[CommitDraft]) -> str:
    """The date identifies a patch's commit after git has rewritten it, so no two may share one."""
    seconds, zone = date.split()
    used = {int(each.description.date.split()[0]) for each in earlier}
    return f"{next(each for each in itertools.count(int(seconds)) if each not in used)} {zone}"
