"""The state file of an edit directory: the series that it was created from, or last saved to."""

from __future__ import annotations

import functools
import hashlib
from collections import Counter
from pathlib import Path
from typing import Optional

import msgspec

from kitbuild.commands.patch.descriptions import PatchHeader
from kitbuild.commands.patch.repository import STATE_DIR, Commit, EditRepository
from kitbuild.core.errors import UsageError
from kitbuild.core.files import expand_user, read_cached_json, write_json


class KnownPatch(msgspec.Struct):
    """A patch of the series, and the commit that represents it."""

    name: str
    sha256: str
    commit: str
    description: PatchHeader


class PendingSave(msgspec.Struct):
    """What a save is about to write. If that is found in the series, the save was complete."""

    listing: Optional[str]
    patches: list[KnownPatch]


class EditState(msgspec.Struct, kw_only=True):
    """The series that an edit directory belongs to, as of its creation or last save."""

    recipe: str
    series: str
    directory: str = msgspec.field(name="folder")  # of the series
    base: str  # the upstream commit that the patches are based on
    strip: int
    fuzz: int
    keep_modes: bool
    listing: Optional[str]  # the series file's sha256; None while there is none
    patches: list[KnownPatch]
    reminder: str = ""  # what the recipe needs before it builds with the saved series
    exclude: list[str] = []
    pending: Optional[PendingSave] = None

    @classmethod
    def read(cls, repository: EditRepository) -> EditState:
        file = repository.state_dir / "series.json"
        try:
            return msgspec.convert(read_cached_json(file), cls)
        except msgspec.ValidationError:
            raise UsageError(
                f"{file} is damaged",
                "Run `kitbuild patch edit` into a new directory, and cherry-pick your commits there.",
            ) from None

    def write(self, repository: EditRepository) -> None:
        write_json(repository.state_dir / "series.json", msgspec.to_builtins(self))

    def match(self, repository: EditRepository, commits: list[Commit]) -> dict[str, KnownPatch]:
        """The patch that each commit came from, by commit id. The most alike pairs are matched first."""

        @functools.cache
        def paths(commit: str) -> set[str]:
            return set(repository.changes(commit)) if repository.repo.is_valid_object(commit) else set()

        pairs = [
            (commit, patch) for commit in commits for patch in self.patches if any(_likeness(commit, patch))
        ]
        rivals = Counter(each for commit, patch in pairs for each in (commit.id, patch.name))

        def rank(pair: tuple[Commit, KnownPatch]) -> tuple[int, ...]:
            commit, patch = pair
            contested = rivals[commit.id] > 1 or rivals[patch.name] > 1
            same_message = commit.description.message == patch.description.message
            shared = len(paths(commit.id) & paths(patch.commit)) if contested else 0
            return *_likeness(commit, patch), same_message, shared

        found: dict[str, KnownPatch] = {}
        for commit, patch in sorted(pairs, key=rank, reverse=True):
            if commit.id not in found and patch not in found.values():
                found[commit.id] = patch
        return found


def _likeness(commit: Commit, patch: KnownPatch) -> tuple[bool, ...]:
    """Amending, reordering, rebasing and cherry-picking all keep a commit's author date."""
    new, old = commit.description, patch.description
    date, subject = new.date == old.date, new.subject == old.subject
    return commit.id == patch.commit, date and subject, date and new.author == old.author, date, subject


def find_edit_dir(directory: Path) -> Path:
    """The root of the edit directory that contains `directory`."""
    path = expand_user(directory).resolve()
    root = next((each for each in (path, *path.parents) if (each / ".git").exists()), path)
    if path.is_dir() and (root / STATE_DIR).is_dir():
        return root
    raise UsageError(
        f"{directory} was not created by `kitbuild patch edit` or `kitbuild patch rebase`",
        "Name the directory that you gave as --dir.",
    )


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_of(file: Path) -> str | None:
    return digest(file.read_bytes()) if file.is_file() else None
