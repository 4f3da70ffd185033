"""The state file of an edit directory: the series that it was created from, or last saved to."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Optional

import msgspec

from kitbuild.commands.patch.descriptions import PatchHeader
from kitbuild.commands.patch.repository import STATE_DIR, Commit, EditRepository
from kitbuild.core.errors import UsageError
from kitbuild.core.files import read_cached_json, write_json


class KnownPatch(msgspec.Struct):
    """A patch of the series, and the commit that represents it."""

    name: str
    sha256: str
    commit: str
    description: PatchHeader
    dated: bool  # False if the date is a placeholder, which only identifies the commit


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

    def write(self, repository: EditRepository) -> None:
        write_json(repository.state_dir / "series.json", msgspec.to_builtins(self))

    def match(self, commits: list[Commit]) -> dict[str, KnownPatch]:
        """The patch that each commit came from, by commit id.

        Amending, reordering, rebasing and cherry-picking all keep a commit's author date.
        """
        found: dict[str, KnownPatch] = {}
        free = list(self.patches)
        for fields in (("date", "subject"), ("date", "author"), ("subject",)):
            for commit in commits:
                wanted = [getattr(commit.description, field) for field in fields]
                alike = [each for each in free if [getattr(each.description, f) for f in fields] == wanted]
                if alike and commit.id not in found:
                    found[commit.id] = next((each for each in alike if each.commit == commit.id), alike[0])
                    free.remove(found[commit.id])
        return found


def find_edit_dir(directory: Path) -> tuple[Path, EditState]:
    """The root of the edit directory that contains `directory`, and its state."""
    path = directory.expanduser().resolve()
    root = next((each for each in (path, *path.parents) if (each / ".git").exists()), path)
    try:
        if path.is_dir() and (root / STATE_DIR).is_dir():
            return root, msgspec.convert(read_cached_json(root / STATE_DIR / "series.json"), EditState)
    except msgspec.ValidationError:
        raise UsageError(
            f"{root / STATE_DIR / 'series.json'} is damaged",
            "Run `kitbuild patch edit` into a new directory, and cherry-pick your commits there.",
        ) from None
    raise UsageError(
        f"{directory} was not created by `kitbuild patch edit` or `kitbuild patch rebase`",
        "Name the directory that you gave as --dir.",
    )


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_of(file: Path) -> str | None:
    return digest(file.read_bytes()) if file.is_file() else None
