"""Applies patches and quilt series to a tree. A patch is applied completely or not at all."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kitbuild.patching.patch import Patch, PatchResult
from kitbuild.patching.series import read_series

if TYPE_CHECKING:
    from kitbuild.trees.tree import Tree

__all__ = ["Patch", "PatchResult", "apply", "read_series"]


def apply(tree: Tree, directory: str, patch: Patch) -> PatchResult:
    """Applies `patch` in `directory` of the tree, or raises PatchError and leaves the tree as it was."""
    from kitbuild.patching.application import apply_atomically

    return apply_atomically(tree, directory, patch)
