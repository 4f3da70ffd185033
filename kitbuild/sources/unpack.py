"""The cache's unpacked archives, as snapshots."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kitbuild.core.files import remove
from kitbuild.sources.cached_snapshot import Damaged, StoredSnapshot, write_checked
from kitbuild.sources.fetching import Fetch, mark_used
from kitbuild.trees.index import Entry

_Places = Mapping[str, tuple[int, str, int, int, int]]  # the fields of unpacking.Place


class UnpackedSnapshot(StoredSnapshot):
    """`archive` is called only when the cache lacks the result. Raises BadArchive."""

    def __init__(
        self, key: str, archive: Callable[[], Path], strip: int | None, only: Sequence[str], fetch: Fetch
    ) -> None:
        self._entry = fetch.cache.area("unpacked") / key
        self._archive, self._strip, self._only, self._fetch = archive, strip, only, fetch
        places = self._listed()
        if places is None:
            file = archive()
            with fetch.holding(self._entry):
                places = self._listed() or self._unpack(file)
        mark_used(self._entry)
        self._places = places
        super().__init__({path: Entry(place[0], place[1]) for path, place in places.items()}, fetch)

    def _listed(self) -> _Places | None:
        try:
            seal, _, listing = (self._entry / "index").read_bytes().partition(b"\n")
        except OSError:
            return None
        return json.loads(listing) if seal == self._seal(listing) else None

    def _seal(self, listing: bytes) -> bytes:
        return hashlib.sha256(self._entry.name.encode() + listing).hexdigest().encode()

    def _unpack(self, archive: Path) -> _Places:
        from kitbuild.sources.unpacking import unpack

        with self._fetch.cache.scratch() as scratch:
            (new := scratch / "new").mkdir()
            with open(new / "contents", "wb") as contents:
                places = unpack(archive, contents, self._strip, self._only, self._fetch)
            listing = json.dumps(places).encode()
            (new / "index").write_bytes(self._seal(listing) + b"\n" + listing)
            self._entry.parent.mkdir(exist_ok=True)
            remove(self._entry)
            new.rename(self._entry)
        return places

    def _write(self, files: Mapping[str, str]) -> None:
        try:
            contents = open(self._entry / "contents", "rb")  # noqa: SIM115
        except OSError:
            raise Damaged(self._entry) from None
        now = int(time.time())
        with contents:
            for target, origin in files.items():
                _, _, offset, size, mtime = self._places[origin]
                contents.seek(offset)
                # Release archives rely on their files' order in time; make loops on future ones.
                write_checked(target, self._index[origin], size, contents.read, min(mtime, now))

    def _repair(self) -> None:
        file = self._archive()
        with self._fetch.holding(self._entry):
            self._places = self._unpack(file)
