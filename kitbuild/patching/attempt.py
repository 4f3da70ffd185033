"""Applies a list of changes to a tree in a way that can be undone."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kitbuild.patching import tools
from kitbuild.patching.diff import Change
from kitbuild.patching.edits import Edit, file_at, locate
from kitbuild.patching.hunks import Hunk, split_lines
from kitbuild.patching.matching import find_matches
from kitbuild.patching.patch import Patch
from kitbuild.trees.disk import DirSnapshot, entry_at
from kitbuild.trees.index import EXECUTABLE, FILE, LINK, Index, IndexEntry, blob_id, parents
from kitbuild.trees.tree import Node, Tree

_EMPTY = blob_id(b"")
_MAX_NAME_BYTES = 255  # bytes in one part of a path, on every Linux file system in use


class Attempt:
    """One attempt to apply a patch's changes. It records the replaced nodes so that it can be undone."""

    def __init__(self, tree: Tree) -> None:
        self.edits: list[Edit] = []  # up to the end of the first batch that failed
        self.kept = False
        self._tree = tree
        self._earlier: dict[str, Node | None] = {}

    @property
    def failed(self) -> list[Edit]:
        return [edit for edit in self.edits if edit.cause]

    def run(self, directory: str, patch: Patch, changes: list[Change]) -> None:
        batch = _Batch(self._tree, patch)
        for change in changes:
            edit = locate(self._tree, directory, change, patch.strip)
            if not batch.accepts(edit):
                if not self._finish(batch):
                    return
                batch, edit = _Batch(self._tree, patch), locate(self._tree, directory, change, patch.strip)
            batch.add(edit)
        self._finish(batch)

    def differences(self) -> dict[str, IndexEntry | None]:
        found = {}
        for path, earlier in self._earlier.items():
            node = self._tree.nodes.get(path)
            if (entry := node.entry if node else None) != (earlier.entry if earlier else None):
                found[path] = entry
        return found

    def undo(self) -> None:
        for path in self._earlier.keys() & self._tree.nodes.keys():
            self._tree.delete(path)
        for path, node in self._earlier.items():
            if node:
                self._tree.put(path, node)

    def _finish(self, batch: _Batch) -> bool:
        batch.compute_results()
        self.edits += batch.edits
        if any(edit.cause for edit in batch.edits):
            return False
        for path in {edit.source for edit in batch.edits if edit.removes}:
            self._remember(path)
            self._tree.delete(path)
        for edit in batch.edits:
            if edit.result and edit.change.move != "uncopy":
                self._put(edit, edit.result)
        return not any(edit.cause for edit in batch.edits)

    def _put(self, edit: Edit, node: Node) -> None:
        if any(len(part.encode(errors="replace")) > _MAX_NAME_BYTES for part in edit.target.split("/")):
            edit.fail("malformed", "this name is too long for a file")
            return
        for directory in parents(edit.target):
            if directory in self._tree.nodes:  # an empty directory, which its first file replaces
                self._remember(directory)
        self._remember(edit.target)
        try:
            self._tree.put(edit.target, node)
        except OSError as error:
            edit.fail("conflict", str(error))

    def _remember(self, path: str) -> None:
        self._earlier.setdefault(path, self._tree.nodes.get(path))


@contextmanager
def attempted(tree: Tree, directory: str, patch: Patch, changes: list[Change]) -> Iterator[Attempt]:
    """Applies the changes, and restores the tree afterwards unless the attempt is marked as `kept`."""
    attempt = Attempt(tree)
    try:
        attempt.run(directory, patch, changes)
        yield attempt
    finally:
        if not attempt.kept:
            attempt.undo()


class _Batch:
    """Edits that do not depend on each other, computed together in one scratch directory.

    As in one git diff, every edit reads the tree as it was before any of them.
    """

    def __init__(self, tree: Tree, patch: Patch) -> None:
        self.edits: list[Edit] = []
        self._tree, self._patch = tree, patch
        self._written: dict[str, Edit] = {}
        self._removed: set[str] = set()

    def accepts(self, edit: Edit) -> bool:
        """False when `edit` needs the result of an edit in this batch."""
        if self.edits and self.edits[0].change.commit != edit.change.commit:
            return False
        above = [*parents(edit.target), *parents(edit.unresolved_target)] if edit.target else []
        if any(directory in self._written or directory in self._removed for directory in above):
            return False
        if edit.change.move and edit.node:
            writer = self._written.get(edit.source)
            edited = writer is not None and writer.source == writer.target and edit.change.move == "rename"
            return not edited and edit.target not in self._written
        return not any(
            path in self._written or (path in self._removed and not edit.change.creates)
            for path in edit.candidates
        )

    def add(self, edit: Edit) -> None:
        self.edits.append(edit)
        if edit.target:
            self._written[edit.target] = edit
        if edit.removes:
            self._removed.add(edit.source)

    def compute_results(self) -> None:
        """Gives each edit a result or a cause of failure. The tree is only read."""
        files: dict[str, Edit] = {}
        for edit in self.edits:
            if not edit.cause:
                self._check(edit)
            if edit.cause:
                continue
            if edit.node and not (edit.change.hunks or edit.change.binary or edit.change.deletes):
                edit.result = edit.node if self._mode(edit) == edit.node.entry.mode else None
            if not edit.result:
                files[str(len(files))] = edit
        if files:
            directory = self._tree.new_dir()
            self._write(directory, files)
            self._patch_text(directory, {name: edit for name, edit in files.items() if edit.hunks})
            self._patch_binary(directory, {name: edit for name, edit in files.items() if edit.change.binary})
            self._collect(directory, {name: edit for name, edit in files.items() if not edit.cause})

    def _check(self, edit: Edit) -> None:
        change = edit.change
        if edit.target not in ("", edit.source) and edit.target not in self._removed:
            present = file_at(self._tree, edit.target)
            if present and change.move != "uncopy" and (change.move or present.entry.digest != _EMPTY):
                edit.fail("exists", f"{'its new name' if change.move else 'the file'} exists already")
            elif present and change.creates and not (change.hunks or change.binary):
                edit.fail("exists", "the file exists already")
        if not edit.node:
            return
        is_link = edit.node.entry.mode == LINK
        if is_link != (change.old_mode == LINK) and (change.old_mode or change.hunks or change.binary):
            link = os.fsdecode(self._tree.read(edit.source)) if is_link else ""
            found = f"a link to {link}, not a file" if is_link else "a file, not a link"
            edit.fail("conflict", f"this is {found} as the patch expects")
        elif (change.binary or change.by_id) and not edit.node.entry.digest.startswith(change.old_id):
            edit.fail("conflict", "this binary file is not the one that the patch was made from")

    def _mode(self, edit: Edit) -> int:
        present = edit.node or file_at(self._tree, edit.target)
        was = present.entry.mode if present else FILE
        stated = edit.change.new_mode if edit.change.new_mode != edit.change.old_mode else 0
        mode = stated or (was if edit.node else FILE)
        return EXECUTABLE if self._patch.keep_modes and (was, mode) == (EXECUTABLE, FILE) else mode

    def _write(self, directory: Path, files: dict[str, Edit]) -> None:
        self._tree.export({name: edit.source for name, edit in files.items() if edit.node}, directory)
        for name, edit in files.items():
            file = directory / name
            if file.is_symlink():  # a link is patched as a file that holds its target
                target = os.fsencode(os.readlink(file))
                file.unlink()
                file.write_bytes(target)
            elif not edit.node and not edit.change.binary:
                file.touch()
            if edit.change.hunks:
                edit.before = file.read_bytes()
                edit.hunks = [_with_file_line_endings(hunk, edit) for hunk in edit.change.hunks]

    def _patch_text(self, directory: Path, files: dict[str, Edit]) -> None:
        if not files:
            return
        placed = tools.gnu_patch(
            directory, {name: edit.hunks for name, edit in files.items()}, self._patch.fuzz
        )
        for name, edit in files.items():
            edit.placements = placed[name]
            if not any(each.failed for each in edit.placements):
                continue
            lines, by_git = split_lines(edit.before), None
            if all(find_matches(lines, hunk.old) for hunk in edit.hunks):
                (directory / name).write_bytes(edit.before)
                by_git = tools.git_apply_text(directory, name, edit.hunks)
            if by_git is None:
                edit.fail("conflict")
            else:
                edit.placements = by_git

    def _patch_binary(self, directory: Path, files: dict[str, Edit]) -> None:
        if files and (error := tools.git_apply_binary(directory, {n: e.change for n, e in files.items()})):
            for edit in files.values():
                edit.fail("malformed", f"the patch's binary data is damaged ({error.splitlines()[0]})")

    def _collect(self, directory: Path, files: dict[str, Edit]) -> None:
        index: Index = {}
        snapshot = DirSnapshot(directory, index)
        for name, edit in files.items():
            file, mode = directory / name, self._mode(edit)
            if edit.change.deletes:
                if file.exists() and file.stat().st_size and not edit.change.by_id:
                    edit.fail("conflict", "the file has more lines than the patch deletes")
                continue
            if mode == LINK:
                target = file.read_bytes()
                if not 0 < len(target) < 4096 or b"\0" in target:
                    edit.fail("malformed", "the patch gives this symbolic link an invalid target")
                    continue
                file.unlink()
                file.symlink_to(os.fsdecode(target))
            else:
                file.chmod(stat.S_IMODE(mode))
            index[name] = entry_at(str(file))
            edit.result = Node(index[name], snapshot, name)


def _with_file_line_endings(hunk: Hunk, edit: Edit) -> Hunk:
    """Gives a hunk the file's line endings if the patch was saved with CRLF, which hides its own."""
    if not edit.change.crlf or b"\r\n" not in edit.before:
        return hunk
    with_crlf = hunk.with_endings(b"\r\n", b"\n").with_endings(b"\n", b"\r\n")
    if edit.before.count(b"\n") == edit.before.count(b"\r\n"):
        return with_crlf
    # In a file with both, each old line keeps its own ending, and a new one takes that of the line before.
    lines = split_lines(edit.before)
    found = find_matches(
        [line.replace(b"\r\n", b"\n") for line in lines], hunk.with_endings(b"\r\n", b"\n").old
    )
    if not found:
        return hunk
    at = min(found, key=lambda place: abs(place - hunk.old_at))
    rows, previous = [], lines[at]
    for (sign, plain), (_, with_cr) in zip(hunk.rows, with_crlf.rows):
        if sign != b"+":
            previous, at = lines[at], at + 1
        rows.append((sign, previous if sign != b"+" else with_cr if previous.endswith(b"\r\n") else plain))
    return hunk._replace(rows=rows)
