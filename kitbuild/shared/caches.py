"""The shared caches of one run: finds kits in them, trusts only signed ones, and pushes kits."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kitbuild.core.cache import Cache
from kitbuild.core.errors import KitbuildError, UsageError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import Secrets, redact
from kitbuild.kit import signature, tarball
from kitbuild.kit.kit import Kit, format_modifications
from kitbuild.kit.manifest import Manifest
from kitbuild.runtime.config import config_path, load_config
from kitbuild.shared.cache import CacheError, Entry, SharedCache
from kitbuild.shared.directory import DirectoryCache
from kitbuild.shared.registry import RegistryCache
from kitbuild.shared.web import WebCache
from kitbuild.sources.addresses import local_path, resolve_address
from kitbuild.sources.fetching import Fetch

_REPOSITORY = re.compile(r"oci(\+http)?://[^/@]+(/[a-z0-9]+([._-]+[a-z0-9]+)*)+/*")
_IN_A_CACHE = tarball.Label("the tarball", "Push the kit again.")


class Supplier(NamedTuple):
    """Where a kit came from, and who signed it."""

    cache: str
    signer: str


def rejection(cache: SharedCache, name: str, key: str, error: KitbuildError) -> str:
    """The warning for a kit that is passed over."""
    log = f"\n  log: {error.details['log']}" if "log" in error.details else ""
    return f"not using the kit {name} {key[:12]} of {cache}: {error.message}{log}"


def cache_at(address: str, base: Path = Path()) -> SharedCache:
    """A relative path starts at `base`."""
    if path := local_path(resolve_address(address, base.absolute())):
        return DirectoryCache(path)
    if address.startswith(("https://", "http://")):
        return WebCache(address)
    if _REPOSITORY.fullmatch(address):
        return RegistryCache(address)
    raise UsageError(
        f"{redact(address)} is not the address of a shared cache",
        "Write a directory, https://HOST/PATH, or oci://REGISTRY/REPOSITORY with no tag, login or capital.",
    )


class SharedCaches:
    """The configured caches, or only the one at `address`. One that cannot be reached is not asked again."""

    def __init__(self, local: Cache, reporter: Reporter, address: str = "", *, offline: bool = False) -> None:
        self._local, self._reporter, self._offline = local, reporter, offline
        self.config = load_config()
        written = [address] if address else self.config.caches
        self._secrets = Secrets(("", each) for each in written)
        self.all = [cache_at(each, Path() if address else config_path().parent) for each in written]
        self.unreachable: set[SharedCache] = set()
        self._downloaded: dict[tuple[SharedCache, str], Manifest] = {}

    def holders(self, name: str, keys: Sequence[str]) -> Iterator[tuple[SharedCache, str]]:
        """Each cache that has a kit with one of the keys, and that key."""
        for cache in self._reachable():
            found = []
            with self._or_warning(cache, name) as fetch:
                found = [(cache, key) for key in keys if cache.has(name, key, fetch)]
            yield from found

    def entries(self, name: str) -> list[tuple[SharedCache, Entry]]:
        """The last one pushed comes first."""
        found = []
        for cache in self._reachable():
            with self._or_warning(cache, name) as fetch:
                found += [(cache, entry) for entry in cache.entries(name, fetch)]
        return sorted(found, key=lambda each: each[1].pushed, reverse=True)

    def require_an_answer(self) -> None:
        """For a command that can do nothing without a cache."""
        if not self.all:
            hint = f"Add one to `caches` in {config_path()}."
            raise UsageError("no shared cache is configured", hint)
        if self.unreachable.issuperset(self.all):
            raise CacheError("no shared cache can be reached", "The warnings above give the causes.")

    def download(
        self, cache: SharedCache, name: str, key: str, scratch: Path, *, quiet: bool = False
    ) -> tuple[Kit, Supplier]:
        """Returns an intact kit in `scratch`. Only its records are unpacked before they are trusted."""
        reporter, signers = Reporter() if quiet else self._reporter, []

        def accept(kit: Kit) -> None:
            signers.append(signature.signer(kit, self.config))
            if kit.manifest.key != key:
                signed = f"{kit.manifest.name} {kit.manifest.key[:12]}"
                raise VerifyError(
                    f"the kit was signed for another key ({signed})", "Push the right kit again."
                )
            if not kit.manifest.exact:
                raise VerifyError(f"the kit {kit.manifest.why_inexact()}", "Push an exact kit.")

        with self.using(cache, name, reporter) as fetch:
            file = cache.download(name, key, scratch, fetch)
        with reporter.task(f"unpack {name}") as task:
            kit = tarball.unpack(file, scratch / "unpacked", accept, _IN_A_CACHE)
            if found := kit.modifications():
                raise VerifyError(f"the kit was altered: {format_modifications(found)}", _IN_A_CACHE.hint)
            task.outcome = f"signed by {signers[0]}"
        self._downloaded[cache, key] = kit.manifest
        return kit, Supplier(str(cache), signers[0])

    def destination(self) -> SharedCache:
        """The first cache that can be written to. Raises for all that would stop a push to it."""
        cache = next((each for each in self.all if each.is_writable), None)
        if not cache:
            problem = "a web server is read-only" if self.all else "none is configured"
            hint = f"Add a directory or a registry to `caches` in {config_path()}."
            raise UsageError(f"there is no shared cache to push to: {problem}", hint)
        if self._offline and cache.is_remote:
            raise UsageError(
                f"cannot push to {cache} in an offline build", "Push later, with `kitbuild push`."
            )
        if problem := signature.try_key(self.config):
            self._reporter.warn(f"this host would not trust its own kits: {problem}")
        with self.using(cache) as fetch:
            cache.prepare_upload(fetch)
        return cache

    def push(self, kit: Kit, cache: SharedCache, *, replace: bool) -> bool:
        """Without `replace`, it returns False if the cache already gives other hosts this kit."""
        manifest = kit.manifest
        if not manifest.exact:
            message = f"only an exact kit can be pushed, and {kit.path} {manifest.why_inexact()}"
            raise UsageError(message, "Build it with --push or --locked.")
        if not replace and self._serves(cache, manifest):
            return False
        with (
            self.using(cache, manifest.name) as fetch,
            self._reporter.task(f"push {manifest.name} to {cache}"),
        ):
            kit.require_intact()
            signed = signature.sign(kit.checksums(), self.config)
            cache.upload(manifest, lambda file: tarball.write(kit, file, signed), fetch)
        self._downloaded.pop((cache, manifest.key), None)
        return True

    def trusted(self, cache: SharedCache, entry: Entry) -> Manifest | None:
        """Downloads the kit to find out whether it is whole and signed. Nothing of it runs."""
        if (cache, entry.key) not in self._downloaded:
            with self._local.scratch() as scratch, suppress(KitbuildError):
                self.download(cache, entry.name, entry.key, scratch, quiet=True)
        return self._downloaded.get((cache, entry.key))

    def _serves(self, cache: SharedCache, manifest: Manifest) -> bool:
        """Not after a revert, a change of the signing key, or damage."""
        variant = Entry.of(manifest).variant
        with self.using(cache, manifest.name) as fetch:
            entries = cache.entries(manifest.name, fetch)
        rivals = [each for each in entries if each.variant == variant or each.key == manifest.key]
        last = max(rivals, key=lambda each: each.pushed, default=None)
        theirs = self.trusted(cache, last) if last and last.key == manifest.key else None
        return theirs is not None and theirs.is_like(manifest)

    @contextmanager
    def using(self, cache: SharedCache, name: str = "", reporter: Reporter | None = None) -> Iterator[Fetch]:
        """Adds the cache's address to its errors."""
        fetch = Fetch(
            name or "the list of kits", self._local, reporter or self._reporter, offline=self._offline
        )
        try:
            with fetch.running():
                yield fetch
        except CacheError as error:
            error.message = f"cannot use the shared cache {cache}: {self._secrets.mask(error.message)}"
            raise

    def _reachable(self) -> Iterator[SharedCache]:
        return (
            each
            for each in self.all
            if each not in self.unreachable and not (self._offline and each.is_remote)
        )

    @contextmanager
    def _or_warning(self, cache: SharedCache, name: str) -> Iterator[Fetch]:
        try:
            with self.using(cache, name) as fetch:
                yield fetch
        except CacheError as error:
            self.unreachable.add(cache)
            self._reporter.warn(f"{error.message}. {error.hint}")
