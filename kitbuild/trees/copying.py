"""Selects files for `copy` within a tree, with the same rules for links as `disk.select`."""

from __future__ import annotations

import os
import posixpath

from kitbuild.trees.index import LINK, inside, join
from kitbuild.trees.patterns import Pattern
from kitbuild.trees.tree import Node, Tree


def select_nodes(tree: Tree, pattern: Pattern) -> dict[str, Node]:
    """The nodes that a pattern selects, by their path below its base."""
    selected: dict[str, Node] = {}

    def visit(directory: str, name: str, ancestors: tuple[str, ...]) -> None:
        for below, node in tree.below(directory).items():
            path = join(name, below)
            if (
                node.entry.mode == LINK
                and pattern.may_enter(path)
                and not stays_inside(path, join(directory, below))
            ):
                target = tree.resolve(join(directory, below))
                if target is not None and tree.is_dir(target):
                    if not any(f"{each}/".startswith(f"{target}/") for each in ancestors):
                        visit(target, path, (*ancestors, target))
                    continue
                node = tree.nodes.get(target or "", node)
            if pattern.selects(path):
                selected[path] = node

    def stays_inside(path: str, link: str) -> bool:
        target = inside(posixpath.join(posixpath.dirname(path), os.fsdecode(tree.read(link))))
        return pattern.selects(path) and target is not None and pattern.selects(target)

    base = tree.resolve(pattern.base)
    if base is not None:
        visit(base, "", (base,))
    return selected
