"""`url:` sources."""

from __future__ import annotations

import re
from pathlib import Path

from kitbuild.core.files import key_of, sha256_file
from kitbuild.core.redaction import MASK, redact
from kitbuild.recipe.model import UrlSource
from kitbuild.sources import downloads, pages
from kitbuild.sources.addresses import can_unpack, file_name, is_archive_name, local_path, resolve_address
from kitbuild.sources.fetching import ARCHIVE_HINT, BadArchive, DamagedArchive, Fetch, FetchError, mark_used
from kitbuild.sources.layout import Layout
from kitbuild.sources.lock import Pin
from kitbuild.sources.origin import Origin, Target
from kitbuild.sources.pin_keys import address_key
from kitbuild.trees.index import Snapshot

_PLAIN_NAME = re.compile(r"[\w+@~][\w .+@~()-]{0,80}")


class UrlOrigin(Origin):
    """One downloaded file, unpacked if it is an archive.

    Example: {url: archive.tar.gz}
    """

    kind = "url"

    def __init__(self, name: str, source: UrlSource, target: Target, layout: Layout | None = None) -> None:
        self.address = source.url
        self.location = resolve_address(source.url, source.base)
        self._sha256 = source.sha256.lower()
        self._source, self._fixed_layout = source, layout
        self.file = file_name(source.file or redact(source.url))
        self.pin_key = address_key("url", source.url, sha256=self._sha256)

    def declared_pin(self) -> Pin | None:
        return Pin(sha256=self._sha256) if self._sha256 else None

    def resolve(self, fetch: Fetch) -> Pin:
        file = self.download(self._sha256, fetch)
        return Pin(sha256=file.parent.name, file=self._archive_name(file.name, fetch))

    def id(self, pin: Pin) -> str:
        return self._layout(pin.file).id(pin.sha256)

    def snapshot(self, pin: Pin, fetch: Fetch) -> Snapshot:
        mark_used(downloads.entry_path(pin.sha256, fetch))
        return self._layout(pin.file).snapshot(pin.sha256, lambda: self.download(pin.sha256, fetch), fetch)

    def cache_entries(self, pin: Pin, fetch: Fetch) -> list[Path]:
        return [self.download(pin.sha256, fetch).parent]

    def download(self, expected: str, fetch: Fetch) -> Path:
        """The file in the cache, fetched if necessary. `expected` is its sha256, or empty for any content."""
        if expected and (file := downloads.cached(expected, fetch)):
            return file
        with fetch.lock_entry(downloads.entry_path(f"from-{key_of(expected or self.location)}", fetch)):
            return (expected and downloads.cached(expected, fetch)) or self._transfer(expected, fetch)

    def _layout(self, archive_name: str) -> Layout:
        return self._fixed_layout or Layout.of(self._source, archive_name)

    def _archive_name(self, served: str, fetch: Fetch) -> str:
        """The name that the pin records: that of an archive which the address alone does not unpack."""
        own = file_name(self.address)
        if is_archive_name(own):
            return ""
        name = next((name for name in (own, served) if can_unpack(name) and _PLAIN_NAME.fullmatch(name)), "")
        return fetch.reporter.secrets.public_part(name, self.address).replace(MASK, "secret")

    def _transfer(self, expected: str, fetch: Fetch) -> Path:
        from kitbuild.sources.transfer import Transfer

        transfers: dict[str, Transfer] = {}
        rejected: set[tuple[str, str]] = set()

        def attempt(address: str) -> Path:
            file = scratch / key_of(address) / "download"
            file.parent.mkdir(exist_ok=True)
            transfer = transfers.setdefault(address, Transfer(address, file, fetch))
            transfer.run(confirm=not expected and bool(self._layout("").file))
            del transfers[address]
            actual = sha256_file(file)
            # The same wrong checksum twice is not a transfer error, so stop retrying.
            retryable = (address, actual) not in rejected
            rejected.add((address, actual))
            name = self._archive_name(transfer.reply.name.rpartition("/")[2], fetch)
            layout = self._layout(name)
            if actual != expected and not local_path(address):
                pages.reject_page(file, self.file, transfer.reply.content_type)
            if not expected and not local_path(address):
                pages.reject_altered(file, layout.file, transfer.reply.is_compressed)
            if expected and actual != expected:
                raise FetchError(
                    self._mismatch(actual, expected), retryable=retryable, hint=self._mismatch_hint()
                )
            if not expected and not layout.file:
                try:  # so that an error page or a truncated archive is never pinned
                    layout.snapshot(actual, lambda: file, fetch)
                except BadArchive as error:
                    retryable = retryable and isinstance(error, DamagedArchive)
                    raise FetchError(f"the archive {error}", retryable=retryable, hint=ARCHIVE_HINT) from None
            return downloads.store(file.rename(file.with_name(name or file.name)), actual, fetch)

        with fetch.cache.scratch() as scratch:
            return fetch.try_addresses(self.location, attempt)

    def _mismatch(self, actual: str, expected: str) -> str:
        return f"its sha256 is {actual}, but the {'recipe' if self._sha256 else 'lock file'} says {expected}"

    def _mismatch_hint(self) -> str:
        remedy = "correct `sha256` in the recipe" if self._sha256 else "run `kitbuild lock --update`"
        return f"The file has changed or was tampered with. If you trust the new one, {remedy}."
