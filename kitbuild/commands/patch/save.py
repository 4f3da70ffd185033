"""`kitbuild patch save`: writes an edit directory's commits back to the project's series."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kitbuild.commands.patch.repository import EditRepository
from kitbuild.commands.patch.series_file import has_title, listing_of, updated_lines
from kitbuild.commands.patch.state import EditState, PendingSave, digest, digest_of, find_edit_dir
from kitbuild.commands.patch.transaction import exclusive, replace_files
from kitbuild.commands.patch.writer import patches_to_save
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import locked
from kitbuild.core.report import abbreviated
from kitbuild.patching.series import read_lines


def save(directory: Path, reporter: Reporter, *, refresh: bool = False) -> dict[str, Any]:
    """`refresh` also rewrites the patches that apply only at an offset or with fuzz."""
    root = find_edit_dir(directory)
    with EditRepository(root) as repository, locked(repository.state_dir / "lock"):
        state = EditState.read(repository)
        with exclusive(series_dir := Path(state.directory)):
            if state.pending and not _changed_files(state.pending, series_dir):
                state.listing, state.patches = state.pending.listing, state.pending.patches
            return _save(repository, state, reporter, refresh)


def _save(repository: EditRepository, state: EditState, reporter: Reporter, refresh: bool) -> dict[str, Any]:
    _require_finished(repository, state)
    series_dir = Path(state.directory)
    _require_unchanged(state, series_dir)
    saved = patches_to_save(repository, state, series_dir, reporter, refresh=refresh)
    names = [each.known.name for each in saved]
    removed = [each.name for each in state.patches if each.name not in names]
    files: dict[str, bytes | None] = {
        each.known.name: each.content for each in saved if each.status != "unchanged"
    }
    lines = read_lines(series_dir) if state.listing else []
    listing = updated_lines(lines, names, files.keys(), state.strip)
    if listing != [line.text for line in lines] or not state.listing:
        files["series"] = listing_of(listing)
    checksum = digest(listing_of(listing)) if "series" in files else state.listing
    state.pending = PendingSave(checksum, [each.known for each in saved])
    state.write(repository)
    backup = replace_files(series_dir, {**files, **dict.fromkeys(removed)}, repository.state_dir / "replaced")
    state.listing, state.patches, state.pending = checksum, state.pending.patches, None
    state.write(repository)
    first = next((line for line in lines if line.name), None)
    if first and first.name in removed and has_title(lines):
        reporter.warn(
            f"kept the comment at the top of {series_dir / 'series'}; delete it if it was about {first.name}"
        )
    if ignored := repository.ignored():
        reporter.warn(
            f"not saved, because .gitignore hides them: {abbreviated(ignored)}; `git add -f` adds one"
        )
    return {
        "series": state.series,
        "dir": str(repository.root),
        "folder": state.directory,
        "patches": [
            {"name": each.known.name, "status": each.status, "commit": each.known.commit} for each in saved
        ],
        "removed": removed,
        "backup": str(backup) if backup else None,
        "next": state.reminder,
    }


def _require_finished(repository: EditRepository, state: EditState) -> None:
    root = repository.root
    if command := repository.unfinished():
        hint = f"Finish it with `git {command} --continue`, then save again."
        raise UsageError(f"a git {command} is unfinished in {root}; nothing was saved", hint)
    if files := repository.uncommitted():
        raise UsageError(
            f"{root} has uncommitted changes, so nothing was saved: {abbreviated(files)}",
            "Commit them (--amend changes the last patch), or set them aside with `git stash -u`.",
            files=files,
        )
    if repository.repo.head.is_detached:
        hint = "Run `git switch main`, or `git switch -c NAME` if these commits are the whole series."
        raise UsageError(f"{root} has a detached HEAD, so patches could be left out; nothing was saved", hint)
    if not repository.is_based_on(state.base):
        raise UsageError(
            f"the commits in {root} are not based on its upstream commit {state.base[:12]}",
            "Do not change that commit. `git rebase --onto upstream COMMIT` moves the commits after COMMIT "
            "onto it. If you amended it by mistake, run `git reset --soft upstream` and commit.",
        )
    commits = repository.commits(f"{state.base}..HEAD")
    if merge := next((each for each in commits if len(each.parents) != 1), None):
        raise UsageError(
            f"commit {merge.id[:12]} is a merge, which cannot be saved as a patch",
            "Run `git rebase upstream`.",
        )


def _changed_files(known: EditState | PendingSave, series_dir: Path) -> list[str]:
    expected = {"series": known.listing, **{each.name: each.sha256 for each in known.patches}}
    return [name for name, sha256 in expected.items() if digest_of(series_dir / name) != sha256]


def _require_unchanged(state: EditState, series_dir: Path) -> None:
    if changed := _changed_files(state, series_dir):
        raise UsageError(
            f"{series_dir} has changed since this directory was created from it, "
            f"so nothing was saved: {abbreviated(changed)}",
            "Undo that change. Or keep both: run `kitbuild patch edit` into a new directory, "
            "and copy your commits there with `git fetch THIS_DIR` and `git cherry-pick`.",
            files=changed,
        )
