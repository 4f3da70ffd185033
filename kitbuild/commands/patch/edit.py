"""`kitbuild patch edit`: creates a git repository from a source and its series, one commit per patch."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from kitbuild import patching
from kitbuild.commands.patch.descriptions import PatchHeader, describe
from kitbuild.commands.patch.repository import KITBUILD_AUTHOR, STATE_DIR, CommitDraft, EditRepository
from kitbuild.commands.patch.selection import SelectedSeries, select_series
from kitbuild.commands.patch.state import EditState, KnownPatch, digest, digest_of
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import PatchError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user, remove, write_atomically
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.recipe import catalog, copies
from kitbuild.trees.tree import Tree

# A fixed date gives the same commit ids each time, and cannot equal a new commit's date.
_PLACEHOLDER_DATE = 946684800


class Base(NamedTuple):
    """The prepared tree just before a series."""

    job: Job
    tree: Tree
    directory: str  # in which the series applies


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
        repository.repo.create_tag("upstream", state.base)
        copy_into_project(selected, reporter)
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


def commit_series(repository: EditRepository, upstream: Upstream, selected: SelectedSeries) -> EditState:
    patches, step = selected.patches(), selected.step
    descriptions = []
    with base_tree(upstream, selected) as start:
        _, tree, directory = start
        drafts = [base_draft(repository, start)]
        for number, patch in enumerate(patches, 1):
            try:
                changed = patching.apply(tree, directory, patch).files
            except PatchError as error:
                error.hint = (
                    "Start from the source that the series was made for: give it with --ref or --source to "
                    "`patch edit`, and with --old-ref or --old-source to `patch rebase`."
                )
                raise
            descriptions.append(description := describe(patch))
            files = repository.store(
                tree, directory, [path[len(directory) :].lstrip("/") for path in changed]
            )
            date = _unused_date(description.date or _placeholder_date(number), drafts)
            drafts.append(CommitDraft(description._replace(date=date), files))
    base, *commits = repository.write_history("refs/heads/main", drafts)
    repository.repo.head.reset(working_tree=True)
    return EditState(
        recipe=upstream.recipe.name,
        series=step.series,
        directory=str(selected.series_dir),
        base=base.id,
        strip=step.strip,
        fuzz=step.fuzz,
        keep_modes=step.keep_modes,
        listing=digest_of(selected.origin / "series") if selected.origin else None,
        patches=[
            KnownPatch(
                patch.name, digest(patch.content), commit.id, commit.description, bool(description.date)
            )
            for patch, commit, description in zip(patches, commits, descriptions)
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
    return CommitDraft(PatchHeader(KITBUILD_AUTHOR, _placeholder_date(0), message), dict(files))


def copy_into_project(selected: SelectedSeries, reporter: Reporter) -> None:
    """Copies a series from elsewhere, such as a shipped one, into the project."""
    if selected.origin is None or selected.origin == selected.series_dir:
        return
    files = {selected.series_dir / patch.name: patch.content for patch in selected.patches()}
    files[selected.series_dir / "series"] = (selected.origin / "series").read_bytes()
    if taken := next(
        (file for file, data in files.items() if digest_of(file) not in (None, digest(data))), None
    ):
        raise UsageError(
            f"cannot copy the series into the project: {taken} exists with other contents",
            "Move or delete that file.",
        )
    if catalog.is_shipped(selected.origin):
        mark = copies.mark("series", selected.step.series)
        files[selected.series_dir / copies.MARK_FILE] = f"{mark}\n".encode()
    for file, content in files.items():
        write_atomically(file, content)
    reporter.note(
        f"copied the series {selected.step.series} to {selected.series_dir}; builds now use that copy"
    )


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


def _placeholder_date(number: int) -> str:
    return f"{_PLACEHOLDER_DATE + number} +0000"
