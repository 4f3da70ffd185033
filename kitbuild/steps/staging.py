"""Installs into the kit through DESTDIR, so that a file with a fixed path never lands on the host."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from kitbuild.core.process import ExitStatus
from kitbuild.runtime.context import StepContext
from kitbuild.steps import commands
from kitbuild.trees.disk import walk

# The audit uses it to give the installed files relative run paths.
TOOLS = ["patchelf"]


def directory(context: StepContext) -> Path:
    """The value for DESTDIR."""
    return context.scratch / "stage"


def install(context: StepContext, argv: Sequence[str], *, cwd: Path | None = None) -> ExitStatus:
    """Runs an install command, and moves what it put under DESTDIR to ${OUT}."""
    stage, out = directory(context), Path(context.env["OUT"])
    stage.mkdir()
    ended = commands.run(context, argv, env={"DESTDIR": str(stage)}, cwd=cwd)
    if not ended.ok:
        return ended
    places = {f"/{name}": _in_kit(f"/{name}", out) for name in walk(str(stage))}
    for path, place in places.items():
        staged = Path(f"{stage}{path}")
        if staged.is_dir() and not staged.is_symlink():
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        os.replace(staged, place)
        target = os.readlink(place).removeprefix(str(stage)) if place.is_symlink() else ""
        if target in places:
            place.unlink()
            place.symlink_to(os.path.relpath(places[target], place.parent))
    return ended


def _in_kit(path: str, out: Path) -> Path:
    """Where a file belongs that was meant for `path`, even if the project ignored the prefix."""
    prefix = next(each for each in (out, "/usr/local", "/usr", "/") if Path(path).is_relative_to(each))
    return out / Path(path).relative_to(prefix)
