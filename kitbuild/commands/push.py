"""`kitbuild push`, and the listing and pruning of shared caches."""

from __future__ import annotations

import time
from pathlib import Path

import msgspec

from kitbuild.core.cache import Cache
from kitbuild.core.errors import FlagError, KitbuildError
from kitbuild.core.events import Reporter
from kitbuild.core.files import key_of
from kitbuild.core.report import Report
from kitbuild.kit import tarball
from kitbuild.kit.kit import Kit
from kitbuild.shared.cache import Entry, SharedCache
from kitbuild.shared.caches import SharedCaches
from kitbuild.shared.directory import DirectoryCache


def push(path: Path, reporter: Reporter, address: str = "") -> Report:
    local = Cache.default()
    with tarball.opened(path) as kit, local.in_use():
        shared = SharedCaches(local, reporter, address)
        shared.push(kit, cache := shared.destination(), replace=True)
    for caveat in kit.manifest.caveats():
        reporter.warn(caveat)
    return {"name": kit.manifest.name, "key": kit.manifest.key, "cache": str(cache)}


def push_built(shared: SharedCaches, cache: SharedCache, kit: Path, action: str) -> str | None:
    """Returns the cache's address, or None if it had the kit.

    A kit that was built just now replaces the cache's own, which this host must have rejected.
    """
    try:
        is_new = action not in ("nothing", "restore", "download")
        with Cache.default().in_use():
            return str(cache) if shared.push(Kit.open(kit), cache, replace=is_new) else None
    except KitbuildError as error:
        error.hint += f" The kit {kit} is built, so the same command only pushes it."
        raise


def listing(name: str, reporter: Reporter, address: str = "") -> Report:
    local = Cache.default()
    with local.in_use():
        shared = SharedCaches(local, reporter, address)
        found = shared.entries(name)
    shared.require_an_answer()
    return {"kits": [_described(cache, entry) for cache, entry in found]}


def prune(address: str, reporter: Reporter, *, older_than_days: float, dry_run: bool = False) -> Report:
    """Unless the age is negative, each recipe keeps its newest kit for each set of options and each floor."""
    shared = SharedCaches(Cache.default(), reporter, address)
    cache = shared.all[0] if address else None
    if not isinstance(cache, DirectoryCache):
        hint = "Use the registry's own retention rules, or name the directory that the web server serves."
        raise FlagError("--in", "only a directory can be pruned", hint)
    with shared.using(cache) as fetch:
        entries = sorted(cache.entries("", fetch), key=lambda each: each.created)
        newest = {
            key_of(each.name, each.arch, each.chosen, msgspec.to_builtins(each.floor)): each.key
            for each in entries
        }
        cutoff = (time.time() - older_than_days * 86400) * 1e9
        old = [
            each
            for each in entries
            if older_than_days < 0 or (each.pushed < cutoff and each.key not in newest.values())
        ]
        if not dry_run:
            cache.remove(old, fetch)
    removed = [{**_described(cache, each), "path": str(cache.file(each.name, each.key))} for each in old]
    return {"removed": removed, "in_use": [], "bytes": sum(each.bytes for each in old), "dry_run": dry_run}


def _described(cache: SharedCache, entry: Entry) -> Report:
    fields = msgspec.to_builtins(entry)
    return {
        "cache": str(cache),
        **{name: fields[name] for name in fields if name not in ("inputs", "pushed")},
    }
