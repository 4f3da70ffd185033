"""`kitbuild patch save`: an edit directory's commits written back as the project's series."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kitbuild.commands.patch.repository import Commit, Repository
from kitbuild.commands.patch.series_file import relisted
from kitbuild.commands.patch.state import Record, digest, digest_of, open_dir
from kitbuild.commands.patch.writer import Writer
from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import write_atomically
from kitbuild.patching.series import read_lines
from kitbuild.trees.tree import Tree

_SHOWN_FILES = 5


def save(directory: Path, reporter: Reporter, *, refresh: bool = False) -> dict[str, Any]:
    """`refresh` also writes again the patches that apply only at an offset or with fuzz."""
    repository, record = open_dir(directory)
    commits = _finished_commits(repository, record)
    series_dir = Path(record.directory)
    _require_untouched(record, series_dir)
    cache = Cache.default()
    with cache.in_use(), cache.scratch() as scratch:
        saved = Writer(repository, record, reporter, Tree(scratch), refresh).patches(commits)
    names = [each.known.name for each in saved]
    removed = [each.name for each in record.patches if each.name not in names]
    files: dict[str, bytes | None] = {
        each.known.name: each.content for each in saved if each.status != "unchanged"
    }
    lines = read_lines(series_dir) if record.listing else []
    listing = relisted(lines, names, files.keys(), record.strip)
    if listing != [line.text for line in lines] or not record.listing:
        files["series"] = "".join(f"{line}\n" for line in listing).encode(errors="surrogateescape")
    backup = _replace(repository, series_dir, {**files, **dict.fromkeys(removed)})
    record.patches, record.listing = [each.known for each in saved], digest_of(series_dir / "series")
    record.write(repository)
    if ignored := repository.ignored():
        reporter.warn(f"not saved, because .gitignore hides them: {_some(ignored)}; `git add -f` adds one")
    return {
        "series": record.series,
        "dir": str(repository.root),
        "folder": record.directory,
        "patches": [
            {"name": each.known.name, "status": each.status, "commit": each.known.commit} for each in saved
        ],
        "removed": removed,
        "backup": str(backup) if backup else None,
        "next": record.reminder,
    }


def _finished_commits(repository: Repository, record: Record) -> list[Commit]:
    root = repository.root
    if command := repository.unfinished():
        hint = f"Finish it with `git {command} --continue`, then save again."
        raise UsageError(f"a git {command} is unfinished in {root}; nothing was saved", hint)
    if files := repository.uncommitted():
        raise UsageError(
            f"{root} has uncommitted changes, so nothing was saved: {_some(files)}",
            "Commit them (--amend changes the last patch), or set them aside with `git stash -u`.",
            files=files,
        )
    if repository.run("symbolic-ref", "--quiet", "HEAD").status:
        hint = "Run `git switch main`, or `git switch -c NAME` if these commits are the whole series."
        raise UsageError(f"{root} is on no branch, so patches could be left out; nothing was saved", hint)
    if repository.run("merge-base", "--is-ancestor", record.base, "HEAD").status:
        raise UsageError(
            f"the commits in {root} do not stand on its upstream commit {record.base[:12]}",
            "That commit must stay as it is. `git rebase --onto upstream COMMIT` moves all after COMMIT onto "
            "it; after amending it by mistake, run `git reset --soft upstream` and commit.",
        )
    commits = repository.commits(f"{record.base}..HEAD")
    if merge := next((each for each in commits if len(each.parents) != 1), None):
        raise UsageError(
            f"commit {merge.id[:12]} is a merge, which no patch can be", "Run `git rebase upstream`."
        )
    return commits


def _require_untouched(record: Record, series_dir: Path) -> None:
    expected = {"series": record.listing, **{each.name: each.sha256 for each in record.patches}}
    if changed := [name for name, sha256 in expected.items() if digest_of(series_dir / name) != sha256]:
        raise UsageError(
            f"{series_dir} has changed since this directory was made from it, so nothing was saved: {_some(changed)}",
            "Undo that change. Or keep both: run `kitbuild patch edit` into a new directory, "
            "and bring your commits there with `git fetch THIS_DIR` and `git cherry-pick`.",
            files=changed,
        )


def _replace(repository: Repository, series_dir: Path, files: dict[str, bytes | None]) -> Path | None:
    """Writes or deletes all of `files`, or none. Returns the directory that keeps what they were."""
    earlier = {
        name: (series_dir / name).read_bytes() if (series_dir / name).exists() else None for name in files
    }
    kept = {name: content for name, content in earlier.items() if content is not None}
    backups = repository.private / "replaced"
    backup = backups / f"{len(list(backups.glob('*'))) + 1}"
    _write(backup, kept.items())
    try:
        _write(series_dir, files.items())
    except BaseException:
        _write(
            series_dir,
            [
                (name, old)
                for name, old in earlier.items()
                if digest_of(series_dir / name) != (old and digest(old))
            ],
        )
        raise
    return backup if kept else None


def _write(directory: Path, files: Iterable[tuple[str, bytes | None]]) -> None:
    for name, content in files:
        if content is None:
            (directory / name).unlink(missing_ok=True)
        else:
            write_atomically(directory / name, content)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN_FILES]) + f" and {len(names) - _SHOWN_FILES} more" * (
        len(names) > _SHOWN_FILES
    )
