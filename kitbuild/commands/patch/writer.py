"""Converts commits to patch files."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Optional

from kitbuild import patching
from kitbuild.commands.patch.descriptions import HeaderText, PatchHeader, header_texts
from kitbuild.commands.patch.headers import edited_header, mail_header
from kitbuild.commands.patch.mailbox import with_new_diff
from kitbuild.commands.patch.repository import BlobSnapshot, Commit, EditRepository
from kitbuild.commands.patch.state import EditState, KnownPatch, digest
from kitbuild.core.cache import Cache
from kitbuild.core.errors import PatchError
from kitbuild.core.events import Reporter
from kitbuild.patching import Patch
from kitbuild.patching.application import preview
from kitbuild.patching.hunks import split_lines
from kitbuild.patching.sections import is_selected, sections
from kitbuild.recipe.model import PATCH_OPTIONS
from kitbuild.trees.index import IndexEntry
from kitbuild.trees.patterns import matches
from kitbuild.trees.tree import Tree

Changes = dict[str, Optional[IndexEntry]]


class SavedPatch(NamedTuple):
    """A patch file to save, and whether it changed."""

    known: KnownPatch
    content: bytes
    status: str  # unchanged, changed or new


def patches_to_save(
    repository: EditRepository,
    state: EditState,
    earlier: Path | None,
    reporter: Reporter,
    *,
    refresh: bool = False,
) -> list[SavedPatch]:
    """A patch for each commit. `earlier` is the directory with the patches of `state`. Nothing is written."""
    cache = Cache.default()
    with cache.in_use(), cache.scratch() as scratch:
        writer = _PatchWriter(repository, state, earlier or scratch, reporter, Tree(scratch), refresh)
        return writer.patches(repository.commits(f"{state.base}..HEAD"))


class _PatchWriter:
    """Turns commits into patches, and verifies each by applying it as a build would."""

    def __init__(
        self,
        repository: EditRepository,
        state: EditState,
        series_dir: Path,
        reporter: Reporter,
        tree: Tree,
        refresh: bool,
    ) -> None:
        self._repository, self._state, self._reporter = repository, state, reporter
        self._tree, self._refresh, self._series_dir = tree, refresh, series_dir
        options = {name: getattr(state, name) for name in PATCH_OPTIONS}
        old = patching.read_series(series_dir, **options) if state.listing else []
        self._old = {each.name: each for each in old}
        numbers = (re.match(r"\d{1,6}", Path(name).name) for name in self._old)
        self._number = max([len(self._old), *(int(number[0]) for number in numbers if number)])

    def patches(self, commits: list[Commit]) -> list[SavedPatch]:
        self._advance(self._repository.changes(self._state.base))
        matched, saved = self._state.match(self._repository, commits), []
        for commit in commits:
            changes, known = self._repository.changes(commit.id), matched.get(commit.id)
            if changes or (known and self._outcome(self._old[known.name], changes)):
                saved.append(self._patch(commit, changes, known))
            else:
                self._reporter.warn(f"left out '{commit.description.subject}': the commit changes nothing")
            self._advance(changes)
        return saved

    def _patch(self, commit: Commit, changes: Changes, known: KnownPatch | None) -> SavedPatch:
        description = commit.description
        header = mail_header(description)
        name = known.name if known else self._new_name(description.subject)

        def result(content: bytes, status: str) -> SavedPatch:
            return SavedPatch(KnownPatch(name, digest(content), commit.id, description), content, status)

        old = self._old.get(name)
        reworded = not known or not _same_author_and_message(known.description, description)
        applied = self._outcome(old, changes) if old else None
        keeps_diff = bool(applied and not (self._refresh and applied.hunks and changes))
        if old and keeps_diff and not reworded:
            return result(old.content, "unchanged")
        if excluded := [path for path in changes if matches(path, self._state.exclude)]:
            raise PatchError(
                f"commit {commit.id[:12]} ({description.subject}) changes {excluded[0]}, "
                "which the recipe's `exclude` would leave out",
                "Nothing was saved. Undo that change; or narrow `exclude`, and edit the series again.",
                patch=name,
            )
        diff = self._repository.diff(commit.id) + (_excluded_sections(old) if old else b"")
        versions = [_encoded(header) + diff]
        if old and known:
            edit = (known.description, description) if reworded else None
            versions = [*_in_old_form(old, edit, diff, keeps_diff), *versions]
        candidates = (Patch(name, each, exclude=self._state.exclude) for each in versions)
        content = next((each.content for each in candidates if self._outcome(each, changes)), None)
        if content is None:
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
        return result(content, "changed" if known else "new")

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


def _in_old_form(
    old: Patch, edit: tuple[PatchHeader, PatchHeader] | None, diff: bytes, keeps_diff: bool
) -> Iterator[bytes]:
    """New contents for a patch file that keep its headers, best first. `edit` is a change of description."""
    text, *later = header_texts(old.content)
    if later and not edit:
        yield from (with_new_diff(old.content, diff, split=split) for split in (True, False))
    elif (header := edited_header(text, *edit) if edit else text) is not None:
        if keeps_diff and not later and old.strip == 1:
            lines = split_lines(old.content.removeprefix(codecs.BOM_UTF8))
            ending = "\r\n" if lines[0].endswith(b"\r\n") else "\n"
            yield _encoded(header.replace("\n", ending)) + b"".join(lines[text.count("\n") :])
        yield _encoded(HeaderText.parse(header).without_diffstat().text) + diff


def _excluded_sections(old: Patch) -> bytes:
    """No commit has them. At another strip level they cannot join a new diff, and stay in the backup."""
    found = sections(old.content) if old.strip == 1 else ()
    return b"".join(text for change, text in found if is_selected(change, 1, old.exclude))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _same_author_and_message(old: PatchHeader, new: PatchHeader) -> bool:
    """Compares author and message. When git rewrites a commit, it tidies spaces and may drop # lines."""
    kept = (old.message, re.sub(r"(?m)^#.*", "", old.message))
    return _words(old.author) == _words(new.author) and _words(new.message) in map(_words, kept)


def _words(text: str) -> list[str]:
    """When git rewrites a commit, it reads each byte that is not UTF-8 as Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text).split()
