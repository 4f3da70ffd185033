"""`kitbuild patch edit`: a source and its series as a git repository, one commit for each patch."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kitbuild import patching
from kitbuild.commands.patch.descriptions import Description, describe
from kitbuild.commands.patch.repository import KITBUILD, Draft, Repository
from kitbuild.commands.patch.selection import Choice, choose
from kitbuild.commands.patch.state import Known, Record, digest, digest_of
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import PatchError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import remove, write_atomically
from kitbuild.engine.request import Request
from kitbuild.trees.tree import Tree

# Commits need dates. Fixed ones give the same ids each time, and none that a new commit could have.
_MADE_UP_DATE = 946684800


def edit(
    request: Request,
    reporter: Reporter,
    directory: Path,
    series: str | None = None,
    within: str | None = None,
) -> dict[str, Any]:
    upstream = Upstream(request, reporter)
    choice = choose(upstream, series, within)
    with new_repository(directory) as repository, reporter.task(f"make {directory}"):
        record = commit_series(repository, upstream, choice)
        repository.git("tag", "upstream", record.base)
        adopt(choice, reporter)
        record.write(repository)
    return {
        **summary(repository, record, choice),
        "patches": [
            {"name": each.name, "commit": each.commit, "subject": each.description.subject}
            for each in record.patches
        ],
        "next": f"Commit your changes there, then run: {save_command(repository)}",
    }


@contextmanager
def new_repository(directory: Path) -> Iterator[Repository]:
    """On a failure, `directory` is left as it was: absent or empty."""
    root = directory.expanduser().resolve()
    existed = root.exists()
    if existed and (not root.is_dir() or any(root.iterdir())):
        ours = Repository(root).private.is_dir()
        hint = (
            f"Go on there and run `{save_command(Repository(root))}`, or " if ours else "It is left alone; "
        )
        raise UsageError(f"--dir {directory} exists and is not an empty directory", f"{hint}name a new one.")
    root.mkdir(parents=True, exist_ok=True)
    try:
        yield Repository(root)
    except BaseException:
        for path in list(root.iterdir()) if existed else [root]:
            remove(path)
        raise


def commit_series(repository: Repository, upstream: Upstream, choice: Choice) -> Record:
    patches, step = choice.patches(), choice.step
    descriptions = []
    with base_tree(upstream, choice) as (tree, directory):
        repository.create()
        drafts = [base_draft(repository, upstream, tree, directory)]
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
            drafts.append(Draft(description._replace(date=description.date or _made_up(number)), files))
    base, *commits = repository.write_history("refs/heads/main", drafts)
    repository.git("reset", "--hard", "--quiet")
    return Record(
        recipe=upstream.recipe.name,
        series=step.series,
        directory=str(choice.series_dir),
        base=base.id,
        strip=step.strip,
        fuzz=step.fuzz,
        keep_modes=step.keep_modes,
        listing=digest_of(choice.origin / "series") if choice.origin else None,
        patches=[
            Known(patch.name, digest(patch.content), commit.id, commit.description, bool(description.date))
            for patch, commit, description in zip(patches, commits, descriptions)
        ],
        reminder=choice.reminder,
    )


@contextmanager
def base_tree(upstream: Upstream, choice: Choice) -> Iterator[tuple[Tree, str]]:
    """The prepared tree just before the series, and the directory in which the series applies."""
    with upstream.job.cache.in_use(), upstream.job.cache.scratch() as scratch:
        preparer, tree = upstream.open(choice.earlier, [choice.step.directory], scratch)
        preparer.apply_all(tree)
        yield tree, preparer.patch_dir(tree, choice.step)


def base_draft(repository: Repository, upstream: Upstream, tree: Tree, directory: str) -> Draft:
    sources = [
        " ".join(str(each[key]) for key in ("name", "address", "ref", "commit", "sha256") if each[key])
        for each in upstream.job.sources.records()
    ]
    message = f"Upstream of {upstream.recipe.name}: {directory or 'all sources'}\n\n" + "\n".join(sources)
    # An archive may hold a .git directory, which no commit can.
    paths = [path for path in tree.below(directory) if ".git" not in path.lower().split("/")]
    files = {path: entry for path, entry in repository.store(tree, directory, paths).items() if entry}
    return Draft(Description(KITBUILD, _made_up(0), message), dict(files))


def adopt(choice: Choice, reporter: Reporter) -> None:
    """Copies a series from elsewhere, such as a shipped one, into the project."""
    if choice.origin is None or choice.origin == choice.series_dir:
        return
    files = {choice.series_dir / patch.name: patch.content for patch in choice.patches()}
    files[choice.series_dir / "series"] = (choice.origin / "series").read_bytes()
    if taken := next(
        (file for file, data in files.items() if digest_of(file) not in (None, digest(data))), None
    ):
        raise UsageError(f"cannot copy the series into the project: {taken} is in the way", "Move it away.")
    for file, content in files.items():
        write_atomically(file, content)
    reporter.note(f"copied the series {choice.step.series} to {choice.series_dir}; builds now use that copy")


def summary(repository: Repository, record: Record, choice: Choice) -> dict[str, Any]:
    return {
        "recipe": record.recipe,
        "series": record.series,
        "in": choice.step.directory,
        "dir": str(repository.root),
        "folder": record.directory,
        "base": record.base,
    }


def save_command(repository: Repository) -> str:
    return shlex.join(["kitbuild", "patch", "save", str(repository.root)])


def _made_up(number: int) -> str:
    return f"{_MADE_UP_DATE + number} +0000"
