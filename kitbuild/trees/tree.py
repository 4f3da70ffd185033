"""A tree put together from snapshots. Only the files that someone asks for are written."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from kitbuild.trees.folder import FolderSnapshot
from kitbuild.trees.index import EMPTY_FOLDER, LINK, Entry, Index, Snapshot, inside, join, parents

_MOST_LINKS = 40  # the kernel's own limit


class Node(NamedTuple):
    entry: Entry
    snapshot: Snapshot
    origin: str  # its path in the snapshot


class Tree:
    """`scratch` holds files that exist nowhere else, such as patched ones; it must outlive the tree."""

    def __init__(self, scratch: Path) -> None:
        self.nodes: dict[str, Node] = {}
        self._folders: dict[str, int] = {}  # how many children each has
        self._scratch = scratch

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def mount(self, folder: str, snapshot: Snapshot) -> None:
        if folder and not snapshot.index():
            snapshot = FolderSnapshot(self._scratch, {"": Entry(EMPTY_FOLDER, "")})
        for path, entry in snapshot.index().items():
            self.put(join(folder, path), Node(entry, snapshot, path))

    def put(self, path: str, node: Node) -> None:
        """Adds or replaces one node. Raises OSError where a file and a folder would share a name."""
        if path in self._folders:
            if node.entry.mode == EMPTY_FOLDER:
                return
            raise IsADirectoryError(f"{path} is a folder")
        if path not in self.nodes:
            self._count_child(path.rpartition("/")[0])
        self.nodes[path] = node

    def delete(self, path: str) -> None:
        del self.nodes[path]
        for folder in parents(path):
            self._folders[folder] -= 1
            if self._folders[folder]:
                break
            del self._folders[folder]

    def is_folder(self, path: str) -> bool:
        node = self.nodes.get(path)
        return not path or path in self._folders or (node is not None and node.entry.mode == EMPTY_FOLDER)

    def below(self, folder: str) -> dict[str, Node]:
        """The nodes in a folder at any depth, by their path below it."""
        prefix = f"{folder}/" if folder else ""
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
            target = os.readlink(self._written(step))
            followed += 1
            if target.startswith("/") or followed > _MOST_LINKS:
                return None
            remaining = target.split("/") + remaining
        return done

    def read(self, path: str) -> bytes:
        """A regular file's content, or a link's target."""
        written = self._written(path)
        return os.fsencode(os.readlink(written)) if written.is_symlink() else written.read_bytes()

    def write(self, paths: Iterable[str], folder: Path) -> None:
        """Writes the named nodes below `folder`, at their own paths."""
        self.export({path: path for path in paths}, folder)

    def export(self, files: Mapping[str, str], folder: Path) -> None:
        wanted: dict[Snapshot, dict[str, str]] = {}
        for name, path in files.items():
            node = self.nodes[path]
            wanted.setdefault(node.snapshot, {})[name] = node.origin
        for snapshot, its_files in wanted.items():
            snapshot.export(its_files, folder)

    def _written(self, path: str) -> Path:
        folder = self.new_folder()
        self.export({"file": path}, folder)
        return folder / "file"

    def _count_child(self, folder: str) -> None:
        if folder and folder not in self._folders:
            if folder not in self.nodes:
                self._count_child(folder.rpartition("/")[0])
            elif self.nodes[folder].entry.mode == EMPTY_FOLDER:
                del self.nodes[folder]
            else:
                raise NotADirectoryError(f"{folder} is not a folder")
        if folder:
            self._folders[folder] = self._folders.get(folder, 0) + 1
