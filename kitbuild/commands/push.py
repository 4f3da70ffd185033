"""`kitbuild push`, and the listing and pruning of shared caches."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from kitbuild.core.cache import Cache
from kitbuild.core.errors import FlagError, KitbuildError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report, utc_time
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
    """A negative age deletes every kit."""
    shared = SharedCaches(Cache.default(), reporter, address)
    cache = shared.all[0] if address else None
    if not isinstance(cache, DirectoryCache):
        hint = "Use the registry's own retention rules, or name the directory that the web server serves."
        raise FlagError("--in", "only a directory can be pruned", hint)
    with Cache.default().in_use(), shared.using(cache) as fetch:
        entries = sorted(cache.entries("", fetch), key=lambda each: each.pushed, reverse=True)
        old = entries if older_than_days < 0 else list(_outdated(shared, cache, entries, older_than_days))
        if not dry_run:
            cache.remove(old, fetch)
    removed = [{**_described(cache, each), "path": str(cache.file(each.name, each.key))} for each in old]
    return {"removed": removed, "in_use": [], "bytes": sum(each.bytes for each in old), "dry_run": dry_run}


def _outdated(shared: SharedCaches, cache: SharedCache, entries: list[Entry], days: float) -> Iterator[Entry]:
    """The old kits that `pull` would not take, because it finds a later one."""
    cutoff = (time.time() - days * 86400) * 1e9
    by_variant: dict[str, list[Entry]] = {}
    for entry in entries:
        by_variant.setdefault(entry.variant, []).append(entry)
    for kits in by_variant.values():
        if old := [each for each in kits[1:] if each.pushed < cutoff]:
            usable = (
                each for each in kits if not shared.config.allowed_signers or shared.trusted(cache, each)
            )
            kept = next(usable, kits[-1])
            yield from (each for each in old if each.pushed < kept.pushed)


def _described(cache: SharedCache, entry: Entry) -> Report:
    names = ("name", "version", "arch", "key", "created", "options", "flags", "floor", "bytes")
    return {
        "cache": str(cache),
        **{name: msgspec.to_builtins(getattr(entry, name)) for name in names},
        "chosen": entry.selection.chosen,
        "pushed": utc_time(entry.pushed // 10**9),
    }
