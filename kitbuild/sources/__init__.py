"""A recipe's sources: their pins, content ids and snapshots."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar

from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, SourceError, UsageError, nearest
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import redact
from kitbuild.recipe.model import Source
from kitbuild.runtime.config import load_config
from kitbuild.sources.fetching import Fetch, concurrently
from kitbuild.sources.kinds import Setting, origin_of, replacement
from kitbuild.sources.lock import Lock, Pin, Request
from kitbuild.sources.origin import Origin
from kitbuild.trees.index import Snapshot

T = TypeVar("T")

_NONE: Mapping[str, str] = MappingProxyType({})


class SourceSet:
    """`sources` are the active ones; `definitions` has a digest of the text of every source in the recipe.

    `replaced` and `refs` are --source and --ref. Relative addresses start at `base`. Path sources leave
    out whatever `skip` names.
    """

    def __init__(
        self,
        recipe: str,
        sources: Mapping[str, Source],
        *,
        definitions: Mapping[str, str],
        lock: Path,
        base: Path,
        cache: Cache,
        reporter: Reporter,
        arch: str,
        replaced: Mapping[str, str] = _NONE,
        refs: Mapping[str, str] = _NONE,
        offline: bool = False,
        locked: bool = False,
        write_lock: bool = True,
        skip: Sequence[Path] = (),
    ) -> None:
        self._recipe, self._definitions, self._lock_path, self._cache = recipe, definitions, lock, cache
        self._locked, self._write_lock, self._reporter = locked, write_lock, reporter
        self._sources = sources
        for flag, given in (("--source", replaced), ("--ref", refs)):
            for name in self._active(given, flag):
                if not given[name]:
                    raise UsageError(f"{flag} {name}= has no value", f"Write {flag} {name}=VALUE.")
        setting = Setting(base.absolute(), arch, skip)
        self._replaced = {*replaced, *refs}
        self._origins = {
            name: replacement(name, source, replaced.get(name, ""), refs.get(name, ""), setting)
            if name in self._replaced
            else origin_of(name, source, setting)
            for name, source in sources.items()
        }
        self._requests: dict[str, Request] = {
            name: origin.request
            for name, origin in self._origins.items()
            if origin.request and name not in self._replaced
        }
        config = load_config
        self._fetches = {
            name: Fetch(name, cache, reporter, config, offline, threading.Event()) for name in sources
        }
        self._pins: dict[str, Pin] = {}
        self._ids: dict[str, str] | None = None

    def adopt(self, pins: Mapping[str, Pin], origins: Mapping[str, Origin]) -> None:
        """Takes pins, and replacements for sources, from a bundle. Before anything is resolved."""
        self._pins.update(pins)
        self._origins.update(origins)

    def known_ids(self) -> dict[str, str | None]:
        """Content ids without the network or a write to the lock; None where only a fetch can tell."""
        self._take_pins()
        known: dict[str, str | None] = {}
        for name, origin in self._origins.items():
            if name not in self._pins and origin.request is None:
                with suppress(SourceError), self._fetches[name].running():
                    self._resolve(self._fetches[name])
            pin = self._pins.get(name) or origin.stated()
            known[name] = origin.id(pin) if pin else None
        return known

    def ids(self) -> dict[str, str]:
        """Content ids. Fetches only what has no pin yet, and writes the lock."""
        if self._ids is None:
            self._take_pins()
            missing = [name for name in self._requests if name not in self._pins]
            if missing and self._locked:
                raise SourceError(
                    f"--locked, but {self._lock_path} has no pin for source {', '.join(missing)} as the "
                    "recipe now asks for it",
                    "Run `kitbuild lock` with the same recipe and options, and commit the lock.",
                    source=missing[0],
                )
            unresolved = [name for name in self._origins if name not in self._pins]
            try:
                # What is on this host first: a mistyped path should not wait for a download.
                for name in unresolved:
                    if self._origins[name].request is None:
                        with self._fetches[name].running():
                            self._resolve(self._fetches[name])
                self._each([name for name in unresolved if name not in self._pins], self._resolve)
            except SourceError:
                if any(name in self._pins for name in missing):
                    self._save()  # what did arrive need not be fetched again
                raise
            try:
                self._save()
            except HostError:
                if missing:  # otherwise it was only tidying, which a read-only project can do without
                    raise
            self._ids = {name: origin.id(self._pins[name]) for name, origin in self._origins.items()}
        return dict(self._ids)

    def records(self) -> list[dict[str, Any]]:
        """For the manifest. Each has every key; those that do not apply are empty."""
        return [
            {
                "name": name,
                "kind": (origin := self._origins[name]).kind,
                "address": redact(origin.address),
                "ref": "",
                "commit": (pin := self._pins[name]).commit,
                "submodules": dict(pin.submodules),
                "sha256": pin.sha256,
                "file": pin.file,
                "version": pin.version,
                "id": content_id,
                "replaced": name in self._replaced,
                **origin.details(),
            }
            for name, content_id in self.ids().items()
        ]

    def snapshots(self) -> dict[str, Snapshot]:
        """Fetches what the cache lacks, several sources at a time."""
        return self._each(self.ids(), lambda f: self._origins[f.name].snapshot(self._pins[f.name], f))

    def cache_entries(self) -> list[Path]:
        """The cache entries that an offline build of these pins needs, each fetched and checked."""
        found = self._each(self.ids(), lambda f: self._origins[f.name].cache_entries(self._pins[f.name], f))
        return sorted({entry for entries in found.values() for entry in entries})

    def update(self, names: Sequence[str] = ()) -> list[dict[str, Any]]:
        """Resolves the named sources again, or all. `old` and `new` are a commit or a sha256."""
        chosen = [
            name
            for name in (self._active(names, "lock") if names else self._origins)
            if name in self._requests
        ]
        old = {name: self._lock.pin(name, self._requests[name]) for name in chosen}
        new = self._each(chosen, lambda fetch: self._origins[fetch.name].resolve(fetch))
        self._pins.update(new)
        self._ids = None
        self._save(overwrite=chosen)
        return [
            {
                "name": name,
                "kind": self._origins[name].kind,
                "old": (before.commit or before.sha256) if before else None,
                "new": new[name].commit or new[name].sha256,
                "old_version": before.version if before else "",
                "new_version": new[name].version,
                "changed": before != new[name],
            }
            for name, before in old.items()
        ]

    @cached_property
    def _lock(self) -> Lock:
        return Lock(self._lock_path, self._recipe, self._definitions, self._cache)

    def _take_pins(self) -> None:
        for name, request in self._requests.items():
            if pin := self._lock.pin(name, request):
                self._pins.setdefault(name, pin)

    def _resolve(self, fetch: Fetch) -> None:
        self._pins[fetch.name] = self._origins[fetch.name].resolve(fetch)

    def _save(self, overwrite: Collection[str] = ()) -> None:
        pins = {
            name: (request, self._pins[name])
            for name, request in self._requests.items()
            if name in self._pins
        }
        if self._write_lock and not self._locked and (pins or not self._replaced):
            self._lock.save(pins, overwrite)
            # Where another process pinned a source meanwhile, this run builds what the lock says.
            self._pins.update(
                {name: self._lock.pin(name, request) or pin for name, (request, pin) in pins.items()}
            )

    def _each(self, names: Iterable[str], work: Callable[[Fetch], T]) -> dict[str, T]:
        fetches = {name: self._fetches[name] for name in names}
        results: dict[str, T] = {}
        for fetch in fetches.values():
            fetch.cancel.clear()
        concurrently(fetches, lambda fetch: results.update({fetch.name: work(fetch)}))
        return {name: results[name] for name in fetches}

    def _active(self, names: Iterable[str], flag: str) -> list[str]:
        for name in names:
            if name not in self._sources and name not in self._definitions:
                raise UsageError(
                    f"{flag}: recipe {self._recipe} has no source '{redact(name)}'",
                    nearest(name, {*self._sources, *self._definitions}),
                )
            if name not in self._sources:
                self._reporter.warn(f"{flag}: source {name} is not used with these options")
        return [name for name in names if name in self._sources]
