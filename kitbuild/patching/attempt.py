"""One try at applying a list of changes, which can be taken back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from kitbuild.patching.batch import Batch
from kitbuild.patching.diff import Change
from kitbuild.patching.edits import Edit, locate
from kitbuild.patching.patch import Patch
from kitbuild.trees.index import Entry, parents
from kitbuild.trees.tree import Node, Tree

_LONGEST_NAME = 255  # bytes in one part of a path, on every Linux file system in use


class Attempt:
    def __init__(self, tree: Tree) -> None:
        self.edits: list[Edit] = []  # up to the end of the first batch that failed
        self.kept = False
        self._tree = tree
        self._earlier: dict[str, Node | None] = {}

    @property
    def failed(self) -> list[Edit]:
        return [edit for edit in self.edits if edit.cause]

    def run(self, directory: str, patch: Patch, changes: list[Change]) -> None:
        batch = Batch(self._tree, patch)
        for change in changes:
            edit = locate(self._tree, directory, change, patch.strip)
            if not batch.takes(edit):
                if not self._finish(batch):
                    return
                batch, edit = Batch(self._tree, patch), locate(self._tree, directory, change, patch.strip)
            batch.add(edit)
        self._finish(batch)

    def differences(self) -> dict[str, Entry | None]:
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

    def _finish(self, batch: Batch) -> bool:
        batch.work_out()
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
        if any(len(part.encode(errors="replace")) > _LONGEST_NAME for part in edit.target.split("/")):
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
    """The tree is put back afterwards, unless the attempt is marked as `kept`."""
    attempt = Attempt(tree)
    try:
        attempt.run(directory, patch, changes)
        yield attempt
    finally:
        if not attempt.kept:
            attempt.undo()
