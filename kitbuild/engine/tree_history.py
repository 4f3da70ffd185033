"""Finds out what has happened to a work directory since kitbuild last looked, from the files' times."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from kitbuild.core.report import abbreviated
from kitbuild.engine import worktree
from kitbuild.engine.workdir import State, WorkDir

_RECREATED = ("bin", "tmp", "scratch")  # in live/; no step's result may depend on them


def review(work_dir: WorkDir) -> State | None:
    """Loads the state, and adds to it what was done outside a build. Nothing is saved."""
    state = work_dir.load()
    if state is None or not state.prepared:
        return state
    changed = dict(changes_since(work_dir, state.known_until))
    record = worktree.load_record(work_dir.tree_record) if changed else None
    written = {path for path, status in changed.items() if status.st_mtime_ns >= state.known_until}
    edited = worktree.edited_files(work_dir.work, record or {}, written)
    if state.running:
        state.running, state.partial = False, state.partial or bool(changed)
        if edited:
            label = state.inputs.steps[state.done].label
            state.caveats.append(f"{abbreviated(edited)} changed during or after {label}, which was killed")
    elif changed:
        state.edited = edited
        files = [path for path in changed if not os.path.isdir(path)] or list(changed)
        names = sorted(os.path.relpath(path, work_dir.work) for path in files)
        state.caveats.append(f"the work directory was changed outside a build ({abbreviated(names, 3)})")
    return state


def changes_since(work_dir: WorkDir, time_ns: int) -> Iterator[tuple[str, os.stat_result]]:
    """The files and directories that changed. No program can set the time that this looks at."""
    waiting = [
        each for each in _entries(str(work_dir.build_root)) if each.is_dir() and each.name not in _RECREATED
    ]
    while waiting:
        entry = waiting.pop()
        with suppress(FileNotFoundError):  # `why` does not wait for a running build
            if (status := entry.stat(follow_symlinks=False)).st_ctime_ns >= time_ns:
                yield entry.path, status
        if entry.is_dir(follow_symlinks=False):
            waiting += _entries(entry.path)


def _entries(directory: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(directory))
    return []
