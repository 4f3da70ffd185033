"""`kitbuild cache`: measures the cache, and deletes entries that no build is using."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from kitbuild.core.cache import AREAS, WHOLE_AREAS, Cache
from kitbuild.core.files import LockBusy, locked, remove
from kitbuild.engine.workdir import WorkDir


def usage(cache: Cache) -> dict[str, Any]:
    areas = []
    for name, holds in AREAS.items():
        sizes = [_measure(entry)[0] for entry in _entries(cache, name)]
        areas.append({"name": name, "holds": holds, "entries": len(sizes), "bytes": sum(sizes)})
    return {"cache": str(cache.root), "areas": areas, "bytes": sum(area["bytes"] for area in areas)}


def prune(cache: Cache, *, older_than_days: float, dry_run: bool = False) -> dict[str, Any]:
    removed, in_use = [], []
    cutoff = time.time() - older_than_days * 86400
    with cache.in_use():
        pass  # rejects a directory that is not a cache
    with ExitStack() as stack:
        exclusive = False
        with suppress(LockBusy):
            stack.enter_context(locked(cache.lock_file("cache"), wait=False))
            exclusive = True
        for area in AREAS:
            for entry in _entries(cache, area):
                size, used = _measure(entry)
                if used > cutoff and area != "scratch":
                    continue
                record = {"area": area, "path": str(entry), "bytes": size}
                try:
                    _delete(cache, area, entry, exclusive=exclusive, dry_run=dry_run)
                    removed.append(record)
                except LockBusy:
                    in_use.append(record)
    return {
        "removed": removed,
        "in_use": in_use,
        "bytes": sum(each["bytes"] for each in removed),
        "dry_run": dry_run,
    }


def _delete(cache: Cache, area: str, entry: Path, *, exclusive: bool, dry_run: bool) -> None:
    with ExitStack() as stack:
        if area == "work":
            stack.enter_context(WorkDir(cache, entry.name).locked(wait=False, touch=False))
        elif not exclusive:
            raise LockBusy
        if not dry_run:
            # Moved first, so that an interrupted deletion leaves no partial entry.
            with suppress(OSError):  # a full disk may refuse even this
                cache.area("scratch").mkdir(exist_ok=True)
                entry = entry.rename(cache.area("scratch") / os.urandom(8).hex())
            remove(entry)


def _entries(cache: Cache, area: str) -> list[Path]:
    directory = cache.area(area)
    # KITBUILD_HOME may be a directory with the user's own `work` or `git` subdirectory.
    if not directory.is_dir() or not cache.tag.exists():
        return []
    return [directory] if area in WHOLE_AREAS else sorted(directory.iterdir())


def _measure(entry: Path) -> tuple[int, float]:
    """Bytes on disk, and the time of the last write."""
    size, latest = 0, 0.0
    paths = [str(entry)]
    while paths:
        path = paths.pop()
        with suppress(OSError):
            status = os.lstat(path)
            size += status.st_blocks * 512
            latest = max(latest, min(status.st_mtime, status.st_ctime))  # Bazel sets mtimes years ahead
            if not os.path.islink(path) and os.path.isdir(path):
                paths += [item.path for item in os.scandir(path)]
    return size, latest
