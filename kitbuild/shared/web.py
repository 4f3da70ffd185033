"""A shared cache that is read from a web server, which serves the directory of a DirectoryCache."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from kitbuild.kit import tarball
from kitbuild.shared.cache import CacheError, Entry, SharedCache, stem
from kitbuild.shared.directory import INDEX, parse_index
from kitbuild.sources.fetching import AllFailed, Fetch, FetchError

if TYPE_CHECKING:
    from kitbuild.sources.transfer import Transfer

_ABSENT = (404, 410)


class WebCache(SharedCache):
    _has_looked_for_index = False  # with a wrong address, every kit seems to be missing

    def entries(self, name: str, fetch: Fetch) -> list[Entry]:
        if not self._exists(INDEX, fetch):
            raise CacheError(f"it has no {INDEX}", "Check the address. The first push creates that file.")
        with fetch.cache.scratch() as scratch:
            try:
                entries = parse_index(self._get(INDEX, scratch, fetch).read_bytes())
            except ValueError as error:
                raise CacheError(
                    f"its {INDEX} is not a list of kits: {error}", "Check the address."
                ) from None
        return [each for each in entries if name in ("", each.name)]

    def has(self, name: str, key: str, fetch: Fetch) -> bool:
        found = self._exists(stem(name, key) + tarball.SUFFIX, fetch)
        if not found and not self._has_looked_for_index:
            self._has_looked_for_index = True
            if not self._exists(INDEX, fetch):
                fetch.reporter.warn(f"the shared cache {self} has no {INDEX}; check its address")
        return found

    def download(self, name: str, key: str, scratch: Path, fetch: Fetch) -> Path:
        return self._get(stem(name, key) + tarball.SUFFIX, scratch, fetch)

    def _exists(self, file: str, fetch: Fetch) -> bool:
        """Tries only once, so that a server that is down delays a build as little as possible."""
        try:
            self._transfer(file, Path(), fetch).probe()
        except FetchError as error:
            if error.status in _ABSENT:
                return False
            raise _cache_error(error) from None
        return True

    def _get(self, file: str, scratch: Path, fetch: Fetch) -> Path:
        transfer = self._transfer(file, scratch / file, fetch)
        try:
            fetch.retrying([self._address], lambda _: transfer.run(confirm=False))
        except AllFailed as failed:
            raise _cache_error(failed.failures[self._address]) from None
        return scratch / file

    def _transfer(self, file: str, target: Path, fetch: Fetch) -> Transfer:
        from kitbuild.sources.transfer import Transfer

        path, mark, query = self._address.partition("?")
        return Transfer(f"{path.rstrip('/')}/{file}{mark}{query}", target, fetch)


def _cache_error(error: FetchError) -> CacheError:
    return CacheError(str(error), error.hint or "Check the address and the network.")
