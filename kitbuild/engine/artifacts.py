"""Gathers a kit's files from the work folder."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from kitbuild.engine.manifest import DOCUMENTS
from kitbuild.engine.prepare import renamed
from kitbuild.engine.workfolder import WorkFolder
from kitbuild.errors import BuildError
from kitbuild.files import fresh_folder, remove
from kitbuild.recipe.model import Copy
from kitbuild.recipe.variables import bind, shown
from kitbuild.trees.folder import FolderSnapshot, select
from kitbuild.trees.index import EMPTY_FOLDER, LINK, join
from kitbuild.trees.patterns import Pattern
from kitbuild.trees.tree import Node, Tree


def collect(artifacts: Iterable[Copy], folder: WorkFolder) -> None:
    """Fills `folder.kit` with what the steps left in ${OUT}, and with the artifacts."""
    kit = Tree(folder.root)
    origins: dict[str, str] = {}

    def add(name: str, snapshot: FolderSnapshot, path: str) -> None:
        entry, origin = snapshot.index()[path], f"{snapshot.root}/{path}"
        if entry.mode == LINK and not os.path.exists(origin):
            raise BuildError(
                f"the artifact {origin} is a link to nothing", "Build its target, or exclude it."
            )
        if name in DOCUMENTS:
            raise BuildError(
                f"an artifact cannot be named {name}: the kit has its own", "Use `to` or `rename`."
            )
        if origins.setdefault(name, origin) != origin and entry.mode != EMPTY_FOLDER:
            message = f"two artifacts would both be {name}: {origins[name]} and {origin}"
            raise BuildError(message, "Give one of them another `to`, or `rename` it.")
        try:
            kit.put(name, Node(entry, snapshot, path))
        except OSError as error:
            raise BuildError(f"cannot put {name} in the kit: {error}", "Choose another `to`.") from None

    installed = select(folder.out, hasher=_no_digest)
    for path in installed.index():
        add(path, installed, path)
    for artifact in artifacts:
        matches = _matches(artifact, folder)
        if not matches.index():
            message = f"the artifact {shown(artifact.copy)} matches no file in {folder.work}"
            raise BuildError(message, "Correct the pattern, or the step that should make it.")
        for name, path in renamed({path: path for path in matches.index()}, artifact, BuildError).items():
            add(join(artifact.to, name), matches, path)
    kit.write(kit.nodes, fresh_folder(folder.kit))


def delete_built(artifacts: Iterable[Copy], folder: WorkFolder, prepared: Collection[str]) -> None:
    """Before steps run again in place: what they no longer make must not reach the next kit."""
    doomed = []
    for artifact in artifacts:
        matches = _matches(artifact, folder)
        for path, entry in matches.index().items():
            parent, name = os.path.split(f"{matches.root}/{path}")
            real = Path(os.path.realpath(parent), name)
            ours = folder.live in real.parents and os.path.relpath(real, folder.work) not in prepared
            if ours and entry.mode != EMPTY_FOLDER and os.access(real.parent, os.W_OK):
                doomed.append(real)
    for real in doomed:
        remove(real)
    fresh_folder(folder.out)


def _matches(artifact: Copy, folder: WorkFolder) -> FolderSnapshot:
    # ${WORK} stays out of the pattern, where a bracket in its path would be a wildcard.
    relative = {"WORK": ".", "OUT": os.path.relpath(folder.out, folder.work)}
    pattern = Pattern(bind(artifact.copy, relative), artifact.exclude)
    return select(folder.work / pattern.base, pattern, _no_digest)


def _no_digest(path: str) -> str:
    return ""
