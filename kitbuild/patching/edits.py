"""Finds the files in a tree that a change refers to."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field
from typing import NamedTuple

from kitbuild.patching.diff import Change
from kitbuild.patching.hunks import Hunk
from kitbuild.patching.names import stripped
from kitbuild.patching.tools import Placement
from kitbuild.trees.index import EMPTY_DIR, inside, join, parents
from kitbuild.trees.tree import Node, Tree


class Repeat(NamedTuple):
    """A hunk that fits although the file seems to have its result."""

    result_at: int | None  # None if it only fits in the wrong function
    fits_at: int
    certain: bool


@dataclass
class Edit:
    """One change, the files in the tree that it refers to, and its result or failure."""

    change: Change
    name: str  # for messages: the path below the patch's directory
    source: str = ""  # paths in the tree; a new file has no source, and a deleted one no target
    target: str = ""
    unresolved_target: str = ""  # the target before links are followed
    candidates: list[str] = field(default_factory=list)  # every path that its names could mean
    node: Node | None = None  # the source
    before: bytes = b""  # the source's content, when there are hunks
    hunks: list[Hunk] = field(default_factory=list)  # with the file's own line endings
    placements: list[Placement] = field(default_factory=list)
    repeats: dict[int, Repeat] = field(default_factory=dict)  # by hunk number
    result: Node | None = None
    cause: str = ""  # why it failed; empty if it did not
    problem: str = ""

    def fail(self, cause: str, problem: str = "") -> Edit:
        self.cause, self.problem = cause, problem
        return self

    @property
    def removes(self) -> bool:
        return self.change.deletes or self.change.move in ("rename", "uncopy")


def file_at(tree: Tree, path: str) -> Node | None:
    node = tree.nodes.get(path)
    return node if node and node.entry.mode != EMPTY_DIR else None


def locate(tree: Tree, directory: str, change: Change, strip: int) -> Edit:
    """Selects the files that a change refers to, by git's rules for git headers, else by GNU patch's."""
    level = max(strip - 1, 0) if change.move else strip
    written = [name for name in (change.old, change.new) if name]
    # Without a tab after it, GNU patch ends a name at its first space.
    fallbacks = [] if change.git else [change.other, *(name.split(" ")[0] for name in written)]
    names = [name for each in written or [change.other] if (name := stripped(each, level))]
    if not names or (change.move and len(names) < 2):
        name = change.new or change.old or change.other
        return Edit(change, name).fail("missing", f"-p{strip} removes every component of this path")
    paths = {name: path for name in names if (path := _path(tree, directory, name))}
    if not paths or (change.git and len(paths) < len(set(names))):
        name = next(name for name in names if name not in paths)
        return Edit(change, name).fail(
            "outside", "this path is outside the directory that the patch applies in"
        )

    if change.move:
        edit = Edit(change, names[0], paths[names[0]], paths[names[1]])
    else:
        if not change.creates and not any(file_at(tree, path) for path in paths.values()):
            others = {
                name: _path(tree, directory, name) for each in fallbacks if (name := stripped(each, level))
            }
            paths.update({name: path for name, path in others.items() if file_at(tree, path)})
        name = min(paths, key=lambda name: _rank(tree, name, paths[name]))
        edit = Edit(
            change, name, "" if change.creates else paths[name], "" if change.deletes else paths[name]
        )
    edit.unresolved_target = join(directory, posixpath.normpath(names[1] if change.move else edit.name))
    edit.candidates = list(paths.values())
    edit.node = file_at(tree, edit.source)
    if not change.creates and not edit.node:
        verb = "deletes" if change.deletes else "moves or copies" if change.move else "changes"
        return edit.fail("missing", f"the patch {verb} this file, but the source has no such file")
    return edit


def _path(tree: Tree, directory: str, name: str) -> str:
    """The path of `name` in the tree, with directory symlinks resolved; empty if outside `directory`."""
    if ".." in name.split("/") or "\0" in name or not (normal := inside(name)):
        return ""
    parent, base = posixpath.split(normal)
    real = tree.resolve(join(directory, parent))
    if real is None or (directory and not f"{real}/".startswith(f"{directory}/")):
        return ""
    return join(real, base)


def _rank(tree: Tree, name: str, path: str) -> tuple[int, ...]:
    new_dirs = sum(not tree.is_dir(each) for each in parents(path))
    return not file_at(tree, path), new_dirs, name.count("/"), len(posixpath.basename(name)), len(name)
