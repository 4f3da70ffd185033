"""Combines snapshots into one tree. Files are written to disk only on request."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from kitbuild.trees.disk import DirSnapshot
from kitbuild.trees.index import EMPTY_DIR, LINK, Index, IndexEntry, Snapshot, inside, join, parents

_MAX_SYMLINKS = 40  # the kernel's own limit


class Node(NamedTuple):
    """One path of a tree: its index entry and the snapshot that has its content."""

    entry: IndexEntry
    snapshot: Snapshot
    origin: str  # its path in the snapshot


class Tree:
    """An in-memory file tree whose content is in snapshots.

    `scratch` stores files that exist nowhere else, such as patched ones. It must outlive the tree.
    """

    def __init__(self, scratch: Path) -> None:
        self.nodes: dict[str, Node] = {}
        self.generation = 0  # increased before each patch or copy
        self.changed_in: dict[str, int] = {}  # the generation of each file that is not as in its source
        self._dirs: dict[str, int] = {}  # how many children each has
        self._scratch = scratch

    def new_dir(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def mount(self, directory: str, snapshot: Snapshot) -> None:
        if directory and not snapshot.index():
            snapshot = DirSnapshot(self._scratch, {"": IndexEntry(EMPTY_DIR, "")})
        for path, entry in snapshot.index().items():
            self.put(join(directory, path), Node(entry, snapshot, path))

    def put(self, path: str, node: Node) -> None:
        """Adds or replaces one node. Raises OSError where a file and a directory would share a name."""
        if path in self._dirs:
            if node.entry.mode == EMPTY_DIR:
                return
            raise IsADirectoryError(f"{path} is a directory")
        if path not in self.nodes:
            self._count_child(path.rpartition("/")[0])
        if self.generation and (path not in self.nodes or self.nodes[path].entry.digest != node.entry.digest):
            self.changed_in[path] = self.generation
        self.nodes[path] = node

    def delete(self, path: str) -> None:
        del self.nodes[path]
        for directory in parents(path):
            self._dirs[directory] -= 1
            if self._dirs[directory]:
                break
            del self._dirs[directory]

    def is_dir(self, path: str) -> bool:
        node = self.nodes.get(path)
        return not path or path in self._dirs or (node is not None and node.entry.mode == EMPTY_DIR)

    def below(self, directory: str) -> dict[str, Node]:
        """The nodes in a directory at any depth, by their path below it."""
        prefix = f"{directory}/" if directory else ""
        return {path[len(prefix) :]: node for path, node in self.nodes.items() if path.startswith(prefix)}

    def index(self) -> Index:
        return {path: node.entry for path, node in self.nodes.items()}

    def resolve(self, path: str) -> str | None:
        """`path` with every link followed, whether or not it exists; None when it leaves the tree."""
        done, remaining, followed = "", path.split("/"), 0
        while remaining:
            step = inside(join(done, remaining.pop(0)))
            if step is None:
                return None
            node = self.nodes.get(step)
            if node is None or node.entry.mode != LINK:
                done = step
                continue
            target = os.readlink(self._export_to_scratch(step))
            followed += 1
            if target.startswith("/") or followed > _MAX_SYMLINKS:
                return None
            remaining = target.split("/") + remaining
        return done

    def read(self, path: str) -> bytes:
        """A regular file's content, or a link's target."""
        written = self._export_to_scratch(path)
        return os.fsencode(os.readlink(written)) if written.is_symlink() else written.read_bytes()

    def write(self, paths: Iterable[str], directory: Path) -> None:
        """Writes the named nodes below `directory`, at their own paths."""
        self.export({path: path for path in paths}, directory)

    def export(self, files: Mapping[str, str], directory: Path) -> None:
        wanted: dict[Snapshot, dict[str, str]] = {}
        for name, path in files.items():
            node = self.nodes[path]
            wanted.setdefault(node.snapshot, {})[name] = node.origin
        for snapshot, its_files in wanted.items():
            snapshot.export(its_files, directory)

    def _export_to_scratch(self, path: str) -> Path:
        directory = self.new_dir()
        self.export({"file": path}, directory)
        return directory / "file"

    def _count_child(self, directory: str) -> None:
        if directory and directory not in self._dirs:
            if directory not in self.nodes:
                self._count_child(directory.rpartition("/")[0])
            elif self.nodes[directory].entry.mode == EMPTY_DIR:
                del self.nodes[directory]
            else:
                raise NotADirectoryError(f"{directory} is not a directory")
        if directory:
            self._dirs[directory] = self._dirs.get(directory, 0) + 1
