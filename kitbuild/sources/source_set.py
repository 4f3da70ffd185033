"""The sources of one build: their pins, content ids and snapshots."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from kitbuild.core.cache import Cache
from kitbuild.core.errors import FlagError, HostError, SourceError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import key_of, write_atomically
from kitbuild.core.redaction import redact
from kitbuild.recipe.model import Source
from kitbuild.sources import pin_keys
from kitbuild.sources.fetching import Fetch, concurrently
from kitbuild.sources.kinds import origin_of, override_origin
from kitbuild.sources.lock import Lock, Pin
from kitbuild.sources.origin import Origin, SourceRecord, Target
from kitbuild.sources.pin_keys import PinKey
from kitbuild.trees.index import Snapshot

T = TypeVar("T")


class SourceOptions(NamedTuple):
    """The settings for fetching sources in one run."""

    target: Target
    cache: Cache
    reporter: Reporter
    replaced: Mapping[str, str] = {}  # --source
    refs: Mapping[str, str] = {}  # --ref
    offline: bool = False
    locked: bool = False
    write_lock: bool = True
    licenses: Mapping[str, str] = {}  # only for the records

    def overrides(self, name: str) -> bool:
        return name in self.replaced or name in self.refs

    def origin(self, name: str, source: Source) -> Origin:
        if not self.overrides(name):
            return origin_of(name, source, self.target)
        return override_origin(
            name, source, self.replaced.get(name, ""), self.refs.get(name, ""), self.target
        )


class SourceSet:
    """The sources of one build, by name. Each is resolved only once, so all results are consistent."""

    def __init__(
        self, origins: Mapping[str, Origin], lock: Lock, options: SourceOptions, pins: Mapping[str, Pin]
    ) -> None:
        self.origins, self.lock, self.options = origins, lock, options
        self._requests: dict[str, PinKey] = {
            name: options.reporter.secrets.public_urls(origin.pin_key)
            for name, origin in origins.items()
            if origin.pin_key and not options.overrides(name)
        }
        self._fetches = {
            name: Fetch(name, options.cache, options.reporter, offline=options.offline) for name in origins
        }
        self._pins = {name: pin for name, pin in pins.items() if name in origins}
        self._ids: dict[str, str] | None = None

    @classmethod
    def of(cls, sources: Mapping[str, Source], lock: Lock, options: SourceOptions) -> SourceSet:
        """Creates the set of a recipe's active sources. Rejects --source or --ref for an unknown source."""
        source_set = cls(
            {name: options.origin(name, source) for name, source in sources.items()}, lock, options, {}
        )
        for flag, given in (("--source", options.replaced), ("--ref", options.refs)):
            for name in source_set._active(given, flag):
                if not given[name]:
                    raise FlagError(flag, f"{name}= has no value", "Write NAME=VALUE.")
        return source_set

    def subset(self, names: Collection[str], *, write_lock: bool = True) -> SourceSet:
        options = self.options._replace(write_lock=write_lock and self.options.write_lock)
        origins = {name: origin for name, origin in self.origins.items() if name in names}
        return SourceSet(origins, self.lock, options, self._pins)

    def with_origins(
        self, origins: Mapping[str, Origin], pins: Mapping[str, Pin], options: SourceOptions | None = None
    ) -> SourceSet:
        """A copy of this set in which the given origins and pins replace its own."""
        kept = {name: pin for name, pin in self._pins.items() if name not in origins}
        return SourceSet({**self.origins, **origins}, self.lock, options or self.options, {**kept, **pins})

    def locked_pin(self, name: str) -> Pin | None:
        if name not in self._requests:
            return None
        confirmed = (pin for pin in self._similar_pins(name) if self._confirmation(name, pin).exists())
        return self.lock.pin(name, self._requests[name]) or next(confirmed, None)

    def known_ids(self) -> dict[str, str | None]:
        """Content ids, without using the network or writing the lock file. None if a fetch is needed."""
        self._load_locked_pins()
        known: dict[str, str | None] = {}
        for name, origin in self.origins.items():
            if name not in self._pins and origin.pin_key is None:
                with suppress(SourceError), self._fetches[name].running():
                    self._resolve(self._fetches[name])
            pin = self._pins.get(name) or origin.declared_pin()
            known[name] = origin.id(pin) if pin else None
        return known

    def ids(self) -> dict[str, str]:
        """Content ids. Fetches only the sources that have no pin, and writes the lock file."""
        if self._ids is None:
            self._load_locked_pins()
            missing = [name for name in self._requests if name not in self._pins]
            unknown = [name for name in missing if not self._similar_pins(name)]
            if unknown and self.options.locked:
                raise SourceError(
                    f"--locked was given, but {self.lock.path} has no pin for source {', '.join(unknown)} "
                    "that matches the recipe",
                    "Run `kitbuild lock` with the same recipe and options, and commit the lock file.",
                    source=unknown[0],
                )
            unresolved = [name for name in self.origins if name not in self._pins]
            try:
                # Local sources come first, so that a mistyped path is reported before any download.
                for name in unresolved:
                    if self.origins[name].pin_key is None:
                        with self._fetches[name].running():
                            self._resolve(self._fetches[name])
                self._for_each([name for name in unresolved if name not in self._pins], self._resolve)
            except SourceError:
                if any(name in self._pins for name in missing):
                    self._save()  # so that the successful fetches are not repeated
                raise
            try:
                self._save()
            except HostError:
                if missing:  # otherwise the write was only cleanup, which a read-only project can skip
                    raise
            self._ids = {name: origin.id(self._pins[name]) for name, origin in self.origins.items()}
        return dict(self._ids)

    def pin(self, name: str) -> Pin:
        """The pin that this run uses. Fetches the sources that have none."""
        self.ids()
        return self._pins[name]

    def records(self) -> list[SourceRecord]:
        secrets = self.options.reporter.secrets
        return [
            SourceRecord(
                name=name,
                kind=(origin := self.origins[name]).kind,
                address=secrets.public(origin.address),
                ref=origin.ref,
                commit=(pin := self._pins[name]).commit,
                submodules=dict(pin.submodules),
                sha256=pin.sha256,
                file=secrets.public_part(origin.file or pin.file, origin.address),
                version=pin.version,
                license=self.options.licenses.get(name, ""),
                id=content_id,
                replaced=self.options.overrides(name),
            )
            for name, content_id in self.ids().items()
        ]

    def submodule_addresses(self) -> dict[str, str]:
        """By their paths in the prepared tree."""
        names = [name for name in self.ids() if self._pins[name].submodules]
        found = self._for_each(
            names, lambda f: self.origins[f.name].submodule_addresses(self._pins[f.name], f)
        )
        addresses = {f"{name}/{path}": each for name in found for path, each in found[name].items()}
        return self.options.reporter.secrets.public(addresses)

    def snapshots(self) -> dict[str, Snapshot]:
        """Fetches what the cache lacks, several sources at a time."""
        return self._for_each(self.ids(), lambda f: self.origins[f.name].snapshot(self._pins[f.name], f))

    def cache_entries(self) -> list[Path]:
        """The cache entries that an offline build of these pins needs, each fetched and checked."""
        found = self._for_each(
            self.ids(), lambda f: self.origins[f.name].cache_entries(self._pins[f.name], f)
        )
        return sorted({entry for entries in found.values() for entry in entries})

    def update(self, names: Sequence[str] = ()) -> list[dict[str, Any]]:
        """Resolves the named sources again, or all. `old` and `new` are a commit or a sha256."""
        chosen = [
            name
            for name in (self._active(names, "lock") if names else self.origins)
            if name in self._requests
        ]
        old = {name: self.locked_pin(name) for name in chosen}
        new = self._for_each(chosen, lambda fetch: self.origins[fetch.name].resolve(fetch))
        self._pins.update(new)
        self._ids = None
        self._save(overwrite=chosen)
        return [
            {
                "name": name,
                "kind": self.origins[name].kind,
                "old": (before.commit or before.sha256) if before else None,
                "new": new[name].commit or new[name].sha256,
                "old_version": before.version if before else "",
                "new_version": new[name].version,
                "changed": before != new[name],
            }
            for name, before in old.items()
        ]

    def _load_locked_pins(self) -> None:
        for name in self._requests:
            declared = self.origins[name].declared_pin()
            # A recipe may come to name the commit that its tag was pinned to. The old pin still fits.
            fitting = (pin for pin in self.lock.pins(name) if pin.agrees_with(declared))
            if pin := self.locked_pin(name) or next(fitting, None):
                self._pins.setdefault(name, pin)

    def _resolve(self, fetch: Fetch) -> None:
        similar = self._similar_pins(fetch.name)
        resolve = self.origins[fetch.name].resolve
        self._pins[fetch.name] = self._choose_among(similar, fetch) if similar else resolve(fetch)

    def _choose_among(self, similar: list[Pin], fetch: Fetch) -> Pin:
        """A masked value has changed. Only the server can tell whether it is a credential or names a file."""
        origin = self.origins[fetch.name]
        only_credentials = pin_keys.masks_only_credentials(self._requests[fetch.name])
        if len(similar) == 1 and only_credentials and not fetch.candidate_addresses(origin.location):
            fetch.reporter.warn(
                f"source {fetch.name}: offline, its pin is used although its credential changed"
            )
            return similar[0]
        current = origin.resolve(fetch)
        if pin := next((each for each in similar if each.agrees_with(current)), None):
            write_atomically(self._confirmation(fetch.name, pin), b"")
            return pin
        problem = "a masked value in its address changed, and the address now gives other content"
        if self.options.locked:
            raise fetch.error(problem, "If you trust it, run `kitbuild lock`, and commit the lock file.")
        fetch.reporter.warn(f"source {fetch.name}: {problem}, so it gets a new pin")
        return current

    def _similar_pins(self, name: str) -> list[Pin]:
        request = self._requests.get(name, {})
        return self.lock.similar_pins(name, request) if pin_keys.FINGERPRINT in request else []

    def _is_similar_pin(self, name: str) -> bool:
        """Such a pin is not written again, or each new credential would change the lock file."""
        return self._pins[name] in self._similar_pins(name)

    def _confirmation(self, name: str, pin: Pin) -> Path:
        """A file in the cache that says that the source's address gave this pin."""
        return self.options.cache.area("digests") / key_of(self._requests[name], pin.commit, pin.sha256)[:32]

    def _save(self, overwrite: Collection[str] = ()) -> None:
        pins = {
            name: (request, self._pins[name])
            for name, request in self._requests.items()
            if name in self._pins and (self.lock.pin(name, request) or not self._is_similar_pin(name))
        }
        options = self.options
        if options.write_lock and not options.locked and (pins or not (options.replaced or options.refs)):
            self.lock.save(pins, overwrite)
            # If another process pinned a source first, this run uses that pin.
            self._pins.update(
                {name: self.lock.pin(name, request) or pin for name, (request, pin) in pins.items()}
            )

    def _for_each(self, names: Iterable[str], work: Callable[[Fetch], T]) -> dict[str, T]:
        fetches = {name: self._fetches[name] for name in names}
        results: dict[str, T] = {}
        for fetch in fetches.values():
            fetch.cancel.clear()
        concurrently(fetches, lambda fetch: results.update({fetch.name: work(fetch)}))
        return {name: results[name] for name in fetches}

    def _active(self, names: Iterable[str], flag: str) -> list[str]:
        known = {*self.origins, *self.lock.definitions}
        for name in names:
            if name not in known:
                problem = f"recipe {self.lock.recipe} has no source '{redact(name)}'"
                raise FlagError(flag, problem, spelling_hint(name, known))
            if name not in self.origins:
                self.options.reporter.warn(f"{flag}: source {name} is not used with these options")
        return [name for name in names if name in self.origins]
