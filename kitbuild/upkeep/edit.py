"""`kitbuild patch edit`: a source and its series as a git repository, one commit for each patch."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kitbuild import patching
from kitbuild.engine.request import Request
from kitbuild.errors import PatchError, UsageError
from kitbuild.events import Reporter
from kitbuild.files import remove, write_atomically
from kitbuild.trees.tree import Tree
from kitbuild.upkeep.choice import Choice, choose
from kitbuild.upkeep.descriptions import Description, describe
from kitbuild.upkeep.record import Known, Record, digest, digest_of
from kitbuild.upkeep.repository import KITBUILD, Draft, Repository
from kitbuild.upkeep.upstream import Upstream

# Commits need dates. Fixed ones give the same ids each time, and none that a new commit could have.
_MADE_UP_DATE = 946684800


def edit(
    request: Request, reporter: Reporter, folder: Path, series: str | None = None, within: str | None = None
) -> dict[str, Any]:
    upstream = Upstream(request, reporter)
    choice = choose(upstream, series, within)
    with new_repository(folder) as repository, reporter.task(f"make {folder}"):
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
def new_repository(folder: Path) -> Iterator[Repository]:
    """On a failure, `folder` is left as it was: absent or empty."""
    root = folder.expanduser().resolve()
    existed = root.exists()
    if existed and (not root.is_dir() or any(root.iterdir())):
        ours = Repository(root).private.is_dir()
        hint = (
            f"Go on there and run `{save_command(Repository(root))}`, or " if ours else "It is left alone; "
        )
        raise UsageError(f"--dir {folder} exists and is not an empty folder", f"{hint}name a new one.")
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
    with base_tree(upstream, choice) as (tree, folder):
        repository.create()
        drafts = [base_draft(repository, upstream, tree, folder)]
        for number, patch in enumerate(patches, 1):
            try:
                changed = patching.apply(tree, folder, patch).files
            except PatchError as error:
                error.hint = (
                    "Start from the source that the series was made for: give it with --ref or --source to "
                    "`patch edit`, and with --old-ref or --old-source to `patch rebase`."
                )
                raise
            descriptions.append(description := describe(patch))
            files = repository.store(tree, folder, [path[len(folder) :].lstrip("/") for path in changed])
            drafts.append(Draft(description._replace(date=description.date or _made_up(number)), files))
    base, *commits = repository.write_history("refs/heads/main", drafts)
    repository.git("reset", "--hard", "--quiet")
    return Record(
        recipe=upstream.recipe.name,
        series=step.series,
        folder=str(choice.home),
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
    """The prepared tree just before the series, and the folder in which the series applies."""
    with upstream.job.home.in_use(), upstream.job.home.scratch() as scratch:
        preparer, tree = upstream.open(choice.earlier, [choice.step.folder], scratch)
        preparer.apply_all(tree)
        yield tree, preparer.folder_of(tree, choice.step)


def base_draft(repository: Repository, upstream: Upstream, tree: Tree, folder: str) -> Draft:
    sources = [
        " ".join(str(each[key]) for key in ("name", "address", "ref", "commit", "sha256") if each[key])
        for each in upstream.job.sources.records()
    ]
    message = f"Upstream of {upstream.recipe.name}: {folder or 'all sources'}\n\n" + "\n".join(sources)
    # An archive may hold a .git folder, which no commit can.
    paths = [path for path in tree.below(folder) if ".git" not in path.lower().split("/")]
    files = {path: entry for path, entry in repository.store(tree, folder, paths).items() if entry}
    return Draft(Description(KITBUILD, _made_up(0), message), dict(files))


def adopt(choice: Choice, reporter: Reporter) -> None:
    """Copies a series from elsewhere, such as a shipped one, into the project."""
    if choice.origin is None or choice.origin == choice.home:
        return
    files = {choice.home / patch.name: patch.content for patch in choice.patches()}
    files[choice.home / "series"] = (choice.origin / "series").read_bytes()
    if taken := next(
        (file for file, data in files.items() if digest_of(file) not in (None, digest(data))), None
    ):
        raise UsageError(f"cannot copy the series into the project: {taken} is in the way", "Move it away.")
    for file, content in files.items():
        write_atomically(file, content)
    reporter.note(f"copied the series {choice.step.series} to {choice.home}; builds now use that copy")


def summary(repository: Repository, record: Record, choice: Choice) -> dict[str, Any]:
    return {
        "recipe": record.recipe,
        "series": record.series,
        "in": choice.step.folder,
        "dir": str(repository.root),
        "folder": record.folder,
        "base": record.base,
    }


def save_command(repository: Repository) -> str:
    return shlex.join(["kitbuild", "patch", "save", str(repository.root)])


def _made_up(number: int) -> str:
    return f"{_MADE_UP_DATE + number} +0000"
