"""`url:` sources."""

from __future__ import annotations

from pathlib import Path

from kitbuild.core.files import key_of, sha256_file
from kitbuild.core.redaction import redact
from kitbuild.recipe.model import UrlSource
from kitbuild.sources import downloads
from kitbuild.sources.addresses import file_name, resolve_address
from kitbuild.sources.fetching import ARCHIVE_HINT, BadArchive, DamagedArchive, Fetch, FetchError, mark_used
from kitbuild.sources.layout import Layout
from kitbuild.sources.lock import Pin
from kitbuild.sources.origin import Origin, Target
from kitbuild.trees.index import Snapshot


class UrlOrigin(Origin):
    """One downloaded file, unpacked if it is an archive.

    Example: {url: archive.tar.gz}
    """

    kind = "url"

    def __init__(self, name: str, source: UrlSource, target: Target, layout: Layout | None = None) -> None:
        self.address = source.url
        self.location = resolve_address(source.url, source.base)
        self._sha256 = source.sha256.lower()
        self._layout = layout or Layout.of(source)
        self.file = file_name(source.file or source.url)
        self.pin_key = {"url": redact(source.url), **({"sha256": self._sha256} if self._sha256 else {})}

    def declared_pin(self) -> Pin | None:
        return Pin(sha256=self._sha256) if self._sha256 else None

    def resolve(self, fetch: Fetch) -> Pin:
        return Pin(sha256=self.download(self._sha256, fetch).parent.name)

    def id(self, pin: Pin) -> str:
        return self._layout.id(pin.sha256)

    def snapshot(self, pin: Pin, fetch: Fetch) -> Snapshot:
        mark_used(downloads.entry_path(pin.sha256, fetch))
        return self._layout.snapshot(pin.sha256, lambda: self.download(pin.sha256, fetch), fetch)

    def cache_entries(self, pin: Pin, fetch: Fetch) -> list[Path]:
        return [self.download(pin.sha256, fetch).parent]

    def download(self, expected: str, fetch: Fetch) -> Path:
        """The file in the cache, fetched if necessary. `expected` is its sha256, or empty for any content."""
        if expected and (file := downloads.cached(expected, fetch)):
            return file
        with fetch.lock_entry(downloads.entry_path(f"from-{key_of(expected or self.location)}", fetch)):
            return (expected and downloads.cached(expected, fetch)) or self._transfer(expected, fetch)

    def _transfer(self, expected: str, fetch: Fetch) -> Path:
        from kitbuild.sources.transfer import Transfer

        transfers: dict[str, Transfer] = {}
        rejected: set[tuple[str, str]] = set()

        def attempt(address: str) -> Path:
            file = scratch / key_of(address) / "download"
            file.parent.mkdir(exist_ok=True)
            transfers.setdefault(address, Transfer(address, file, fetch)).run()
            del transfers[address]
            actual = sha256_file(file)
            # The same wrong checksum twice is not a transfer error, so stop retrying.
            retryable = (address, actual) not in rejected
            rejected.add((address, actual))
            if expected and actual != expected:
                raise FetchError(
                    self._mismatch(actual, expected), retryable=retryable, hint=self._mismatch_hint()
                )
            if not expected and not self._layout.file:
                try:  # so that an error page or a truncated archive is never pinned
                    self._layout.snapshot(actual, lambda: file, fetch)
                except BadArchive as error:
                    retryable = retryable and isinstance(error, DamagedArchive)
                    raise FetchError(f"the archive {error}", retryable=retryable, hint=ARCHIVE_HINT) from None
            return downloads.store(file, actual, fetch)

        with fetch.cache.scratch() as scratch:
            return fetch.try_addresses(self.location, attempt)

    def _mismatch(self, actual: str, expected: str) -> str:
        return f"its sha256 is {actual}, but the {'recipe' if self._sha256 else 'lock file'} says {expected}"

    def _mismatch_hint(self) -> str:
        remedy = "correct `sha256` in the recipe" if self._sha256 else "run `kitbuild lock --update`"
        return f"The file has changed or was tampered with. If you trust the new one, {remedy}."
