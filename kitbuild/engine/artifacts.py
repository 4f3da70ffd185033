"""Collects a kit's files from the work directory."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from kitbuild.core.errors import BuildError
from kitbuild.core.events import Reporter
from kitbuild.core.files import fresh_dir, remove
from kitbuild.core.report import abbreviated
from kitbuild.engine.prepare import renamed
from kitbuild.engine.workdir import WorkDir
from kitbuild.kit.manifest import DOCUMENTS, SIGNATURE
from kitbuild.recipe.model import Copy
from kitbuild.recipe.variables import bind, for_display
from kitbuild.trees.disk import DirSnapshot, parent_dirs, select, walk
from kitbuild.trees.index import EMPTY_DIR, LINK, join, parents
from kitbuild.trees.patterns import Pattern
from kitbuild.trees.tree import Node, Tree


def collect(
    artifacts: Iterable[Copy], from_host: Iterable[DirSnapshot | None], work_dir: WorkDir, reporter: Reporter
) -> dict[str, str]:
    """Fills `work_dir.kit` with what the steps left in ${OUT}, and with the artifacts.

    `from_host` has the files of each artifact that is not in the work directory. Returns each file's origin.
    """
    kit = Tree(work_dir.root)
    origins: dict[str, str] = {}

    def add(name: str, snapshot: DirSnapshot, path: str) -> None:
        entry, origin = snapshot.index()[path], f"{snapshot.root}/{path}"
        if entry.mode == LINK and not os.path.exists(origin):
            raise BuildError(f"the artifact {origin} is a broken symlink", "Build its target, or exclude it.")
        if name in (*DOCUMENTS, SIGNATURE):
            raise BuildError(
                f"an artifact cannot be named {name}: the kit reserves that name",
                "Give it another path with `to` or `rename`.",
            )
        if origins.setdefault(name, origin) != origin and entry.mode != EMPTY_DIR:
            message = f"two artifacts would both be {name}: {origins[name]} and {origin}"
            raise BuildError(message, "Give one of them another `to`, or `rename` it.")
        try:
            kit.put(name, Node(entry, snapshot, path))
        except OSError as error:
            raise BuildError(f"cannot put {name} in the kit: {error}", "Choose another `to`.") from None

    installed = select(work_dir.out, hasher=_no_digest)
    for path in installed.index():
        add(path, installed, path)
    _warn_of_host_files(origins, work_dir, reporter)
    for artifact, host_files in zip(artifacts, from_host):
        matches = host_files or _matches(artifact, work_dir)
        if not matches.index():
            message = f"the artifact {for_display(artifact.copy)} matches no file in {work_dir.work}"
            raise BuildError(message, "Correct the pattern, or the step that should create the file.")
        for name, path in renamed({path: path for path in matches.index()}, artifact, BuildError).items():
            add(join(artifact.to, name), matches, path)
    kit.write(kit.nodes, fresh_dir(work_dir.kit))
    return origins


def _warn_of_host_files(origins: dict[str, str], work_dir: WorkDir, reporter: Reporter) -> None:
    inside, real_dir = os.path.realpath(work_dir.build_root) + "/", cache(os.path.realpath)
    targets = {
        name: os.path.realpath(origin)
        for name, origin in origins.items()
        if os.path.islink(origin) or not f"{real_dir(os.path.dirname(origin))}/".startswith(inside)
    }
    if outside := [f"{name} ({target})" for name, target in targets.items() if not target.startswith(inside)]:
        reporter.warn(f"links in $OUT leave the build, so the kit has copies: {abbreviated(outside, 3)}")


def delete_leftovers(work_dir: WorkDir, keep: Collection[str]) -> None:
    """Deletes what an unfinished step put into ${OUT}, before another step takes its place."""
    kept = {"", *keep, *parent_dirs(keep)}
    for path in list(walk(str(work_dir.out))):
        if added := [each for each in (path, *parents(path)) if each not in kept]:
            remove(work_dir.out / added[-1])


def delete_built(artifacts: Iterable[Copy], work_dir: WorkDir, prepared: Collection[str]) -> None:
    """Deletes built artifacts before the steps run again, so that stale ones cannot reach the next kit."""
    to_delete = []
    for artifact in artifacts:
        matches = _matches(artifact, work_dir)
        for path, entry in matches.index().items():
            parent, name = os.path.split(f"{matches.root}/{path}")
            real = Path(os.path.realpath(parent), name)
            is_built = (
                work_dir.build_root in real.parents and os.path.relpath(real, work_dir.work) not in prepared
            )
            if is_built and entry.mode != EMPTY_DIR and os.access(real.parent, os.W_OK):
                to_delete.append(real)
    for real in to_delete:
        remove(real)
    fresh_dir(work_dir.out)


def _matches(artifact: Copy, work_dir: WorkDir) -> DirSnapshot:
    # ${WORK} stays out of the pattern, where a bracket in its path would be a wildcard.
    relative = {"WORK": ".", "OUT": os.path.relpath(work_dir.out, work_dir.work)}
    pattern = Pattern(bind(artifact.copy, relative), artifact.exclude)
    return select(work_dir.work / pattern.base, pattern, _no_digest)


def _no_digest(path: str) -> str:
    return ""
