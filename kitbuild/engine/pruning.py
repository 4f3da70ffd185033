"""`kitbuild cache`: what the cache holds, and deleting what no build is using."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from kitbuild.engine.workfolder import WorkFolder
from kitbuild.files import Busy, locked, remove
from kitbuild.home import AREAS, Home

# Their own tools order these inside, so they go whole or not at all.
_WHOLE_AREAS = ("ccache", "bazel")


def usage(home: Home) -> dict[str, Any]:
    areas = []
    for name, holds in AREAS.items():
        sizes = [_measure(entry)[0] for entry in _entries(home, name)]
        areas.append({"name": name, "holds": holds, "entries": len(sizes), "bytes": sum(sizes)})
    return {"cache": str(home.root), "areas": areas, "bytes": sum(area["bytes"] for area in areas)}


def prune(home: Home, *, older_than_days: float, dry_run: bool = False) -> dict[str, Any]:
    removed, in_use = [], []
    cutoff = time.time() - older_than_days * 86400
    with home.in_use():
        pass  # refuses a folder that is not a cache
    with ExitStack() as stack:
        alone = False
        with suppress(Busy):
            stack.enter_context(locked(home.lock_file("cache"), wait=False))
            alone = True
        for area in AREAS:
            for entry in _entries(home, area):
                size, used = _measure(entry)
                if used > cutoff and area != "scratch":
                    continue
                record = {"area": area, "path": str(entry), "bytes": size}
                try:
                    _delete(home, area, entry, alone=alone, dry_run=dry_run)
                    removed.append(record)
                except Busy:
                    in_use.append(record)
    return {
        "removed": removed,
        "in_use": in_use,
        "bytes": sum(each["bytes"] for each in removed),
        "dry_run": dry_run,
    }


def _delete(home: Home, area: str, entry: Path, *, alone: bool, dry_run: bool) -> None:
    with ExitStack() as stack:
        if area == "work":
            stack.enter_context(WorkFolder(home, entry.name).held(wait=False, touch=False))
        elif not alone:
            raise Busy
        if not dry_run:
            # Moved first, so that an interrupted deletion leaves no half of an entry.
            with home.scratch() as scratch:
                with suppress(FileNotFoundError):
                    entry.rename(scratch / "entry")
                remove(scratch / "entry")


def _entries(home: Home, area: str) -> list[Path]:
    folder = home.area(area)
    # KITBUILD_HOME may name a folder that held a `work` or `git` of the user's before.
    if not folder.is_dir() or not home.tag.exists():
        return []
    return [folder] if area in _WHOLE_AREAS else sorted(folder.iterdir())


def _measure(entry: Path) -> tuple[int, float]:
    """Bytes on disk, and the time of the last write."""
    size, latest = 0, 0.0
    paths = [str(entry)]
    while paths:
        path = paths.pop()
        with suppress(OSError):
            status = os.lstat(path)
            size += status.st_blocks * 512
            latest = max(latest, min(status.st_mtime, status.st_ctime))  # Bazel dates its files years ahead
            if not os.path.islink(path) and os.path.isdir(path):
                paths += [item.path for item in os.scandir(path)]
    return size, latest
