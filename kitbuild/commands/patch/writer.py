"""Converts commits to patch files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple, Optional

from kitbuild import patching
from kitbuild.commands.patch.descriptions import PatchHeader, existing_preamble, mail_preamble
from kitbuild.commands.patch.repository import BlobSnapshot, Commit, EditRepository
from kitbuild.commands.patch.state import EditState, KnownPatch, digest
from kitbuild.core.errors import PatchError
from kitbuild.core.events import Reporter
from kitbuild.patching import Patch
from kitbuild.patching.application import preview
from kitbuild.trees.index import IndexEntry
from kitbuild.trees.tree import Tree

Changes = dict[str, Optional[IndexEntry]]


class SavedPatch(NamedTuple):
    """A patch file to save, and whether it changed."""

    known: KnownPatch
    content: bytes
    status: str  # unchanged, changed or new


class PatchWriter:
    """Turns commits into patches, and verifies each by applying it as a build would."""

    def __init__(
        self, repository: EditRepository, state: EditState, reporter: Reporter, tree: Tree, refresh: bool
    ) -> None:
        self._repository, self._state, self._reporter = repository, state, reporter
        self._tree, self._refresh, self._series_dir = tree, refresh, Path(state.directory)
        options: dict[str, Any] = {
            "strip": state.strip,
            "fuzz": state.fuzz,
            "keep_modes": state.keep_modes,
        }
        self._old = (
            {each.name: each for each in patching.read_series(self._series_dir, **options)}
            if state.listing
            else {}
        )
        numbers = (re.match(r"\d{1,6}", Path(name).name) for name in self._old)
        self._number = max([len(self._old), *(int(number[0]) for number in numbers if number)])

    def patches(self, commits: list[Commit]) -> list[SavedPatch]:
        self._advance(self._repository.changes(self._state.base))
        matched, saved = self._state.match(commits), []
        for commit in commits:
            changes, known = self._repository.changes(commit.id), matched.get(commit.id)
            if changes or (known and known.commit == commit.id):
                saved.append(self._patch(commit, changes, known))
            else:
                self._reporter.warn(f"left out '{commit.description.subject}': the commit changes nothing")
            self._advance(changes)
        return saved

    def _patch(self, commit: Commit, changes: Changes, known: KnownPatch | None) -> SavedPatch:
        description = commit.description
        dated = not known or known.dated or known.description.date != description.date
        preamble = mail_preamble(description if dated else description._replace(date=""))
        name = known.name if known else self._new_name(description.subject)

        def result(content: bytes, status: str) -> SavedPatch:
            return SavedPatch(
                KnownPatch(name, digest(content), commit.id, description, dated), content, status
            )

        if known and _same_author_and_message(known.description, description):
            old = self._old[name]
            applied = self._outcome(old, changes)
            if applied and not (self._refresh and applied.hunks and changes):
                return result(old.content, "unchanged")
            own = existing_preamble(old.content)
            preamble = preamble if own is None else own
        diff = self._repository.diff(commit.id)
        if not self._outcome(Patch(name, preamble + diff), changes):
            raise PatchError(
                f"commit {commit.id[:12]} ({description.subject}) cannot be saved as a patch "
                "that produces the same files",
                "Nothing was saved. A patch cannot contain a submodule or a nested repository; remove it.",
                patch=name,
            )
        if re.search(rb"^GIT binary patch$", diff, re.MULTILINE):
            self._reporter.warn(f"{name} changes a binary file: kitbuild and git apply it, but quilt cannot")
        if self._state.keep_modes and re.search(rb"^old mode 100755$", diff, re.MULTILINE):
            self._reporter.warn(f"{name} clears an executable bit, which the recipe's keep_modes will keep")
        return result(preamble + diff, "changed" if known else "new")

    def _outcome(self, patch: Patch, changes: Changes) -> patching.PatchResult | None:
        """The result of a dry run; None unless the patch makes exactly `changes`."""
        try:
            applied, made = preview(self._tree, "", patch)
        except PatchError:
            return None
        return applied if made == changes else None

    def _advance(self, changes: Changes) -> None:
        for path in changes.keys() & self._tree.nodes.keys():
            self._tree.delete(path)
        self._tree.mount("", BlobSnapshot(self._repository, changes))

    def _new_name(self, subject: str) -> str:
        slug = re.sub(r"\W+", "-", subject).strip("-")[:52].rstrip("-") or "change"
        while True:
            self._number += 1
            if not (self._series_dir / (name := f"{self._number:04}-{slug}.patch")).exists():
                return name


def _same_author_and_message(old: PatchHeader, new: PatchHeader) -> bool:
    """Compares author and message. When git rewrites a commit, it tidies spaces and may drop # lines."""
    kept = (old.message, re.sub(r"(?m)^#.*", "", old.message))
    return old.author == new.author and new.message.split() in [text.split() for text in kept]
