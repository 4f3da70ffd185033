"""Unpacks an archive into the cache: one file of contents, and a list of where each path's content lies.

No name from the archive reaches the file system here, and the list holds only paths that are safe to write.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from kitbuild.core.files import remove
from kitbuild.sources.cached_snapshot import CHUNK, Damaged, StoredSnapshot, used_as_dir, write_checked
from kitbuild.sources.fetching import BadArchive, DamagedArchive, Fetch, NothingSelected, mark_used
from kitbuild.trees.disk import parent_dirs
from kitbuild.trees.index import EMPTY_DIR, LINK, IndexEntry
from kitbuild.trees.patterns import Pattern

if TYPE_CHECKING:
    from kitbuild.sources.archives import Member

MOST_MEMBERS = 2_000_000
_LONGEST_PATH = 4096


class Place(NamedTuple):
    mode: int
    digest: str
    offset: int
    size: int
    mtime: int


_Places = Mapping[str, tuple[int, str, int, int, int]]  # the fields of Place, as JSON gives them back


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
        super().__init__({path: IndexEntry(place[0], place[1]) for path, place in places.items()}, fetch)

    def _listed(self) -> _Places | None:
        try:
            seal, _, listing = (self._entry / "index").read_bytes().partition(b"\n")
        except OSError:
            return None
        return json.loads(listing) if seal == self._seal(listing) else None

    def _seal(self, listing: bytes) -> bytes:
        return hashlib.sha256(self._entry.name.encode() + listing).hexdigest().encode()

    def _unpack(self, archive: Path) -> _Places:
        with self._fetch.cache.scratch() as scratch:
            (new := scratch / "new").mkdir()
            with open(new / "contents", "wb") as contents:
                places = _unpack_into(archive, contents, self._strip, self._only, self._fetch)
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


class _Budget:
    def __init__(self, gigabytes: float) -> None:
        self._gigabytes = gigabytes
        self._bytes = self._members = 0

    def spend(self, size: int) -> None:
        self._bytes += max(size, 0)
        self._members += 1
        if self._bytes > self._gigabytes * 2**30:
            raise BadArchive(f"unpacks to more than {self._gigabytes:g} GB, the `unpack_limit_gb` setting")
        if self._members > MOST_MEMBERS:
            raise BadArchive(f"has more than {MOST_MEMBERS:,} members")


def _unpack_into(
    archive: Path, contents: IO[bytes], strip: int | None, only: Sequence[str], fetch: Fetch
) -> dict[str, Place]:
    """Appends what `only` selects to `contents`. With no `strip`, a single top directory is dropped."""
    from kitbuild.sources.archives import members

    patterns = {text: Pattern(text) for text in only}
    # Whether there is a single top directory shows only at the end, so both readings are kept until then.
    depths = (0, 1) if strip is None else (strip,)
    places: dict[str, Place] = {}
    tops: set[str] = set()
    budget = _Budget(fetch.config().unpack_limit_gb)
    with open(archive, "rb") as file, members(file, budget.spend) as listed:
        total = os.fstat(file.fileno()).st_size
        fetch.progress(0, total, "unpacking")
        for member in listed:
            name = _safe(member.name)
            if not name:
                continue
            tops.add(name.partition("/")[0] + ("/" if "/" in name or member.mode == EMPTY_DIR else ""))
            earlier = places.get(_safe(member.same_as)) if member.same_as else None
            if not only or any(_selects(p, _below(name, d)) for p in patterns.values() for d in depths):
                places[name] = earlier or _store(member, contents, budget, fetch)
                if earlier:
                    budget.spend(earlier.size)
            fetch.progress(file.tell(), total, "unpacking")
    if strip is None:
        strip = int(len(tops) == 1 and min(tops).endswith("/"))
    places = {path: place for name, place in places.items() if (path := _below(name, strip))}
    if only:
        places = {
            path: place for path, place in places.items() if any(_selects(p, path) for p in patterns.values())
        }
    for text, pattern in patterns.items():
        if not any(_selects(pattern, path) for path in places):
            dropped = (
                f" once {strip} leading directory{'s are' if strip > 1 else ' is'} dropped" if strip else ""
            )
            raise NothingSelected(f"has nothing that matches `only: {text}`{dropped}")
    return _checked(places, strip)


def _checked(places: dict[str, Place], strip: int) -> dict[str, Place]:
    filled = parent_dirs(places)
    places = {path: place for path, place in places.items() if place.mode != EMPTY_DIR or path not in filled}
    if not places:
        raise BadArchive(
            f"holds nothing below {strip} leading directories" if strip > 1 else "holds no files"
        )
    if special := next((path for path, place in places.items() if not place.mode), None):
        raise BadArchive(f"holds a device or pipe, {special!r}")
    if through := used_as_dir({path: IndexEntry(place.mode, "") for path, place in places.items()}):
        raise BadArchive(f"writes through the link or file {through!r}")
    return places


def _store(member: Member, contents: IO[bytes], budget: _Budget, fetch: Fetch) -> Place:
    if member.mode in (0, EMPTY_DIR):
        return Place(member.mode, "", 0, 0, 0)
    offset, size = contents.tell(), member.size
    with member.open() as reader:
        if member.same_as:  # a hard link to a member that `only` left out
            size = reader.seek(0, os.SEEK_END)
            budget.spend(size)
            reader.seek(0)
        digest = hashlib.sha1(b"blob %d\0" % size)
        while chunk := reader.read(CHUNK):
            if member.mode == LINK and (b"\0" in chunk or size >= _LONGEST_PATH):
                break
            digest.update(chunk)
            contents.write(chunk)
            fetch.stop_if_cancelled()
    if contents.tell() - offset != size or (member.mode == LINK and not size):
        raise DamagedArchive(f"is damaged at {member.name!r}")
    return Place(member.mode, digest.hexdigest(), offset, size, max(member.mtime, 0))


def _safe(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise BadArchive(f"would write outside its directory, to {name!r}")
    if "\0" in name or len(name) >= _LONGEST_PATH:
        raise BadArchive(f"holds the impossible name {name[:80]!r}")
    return "/".join(parts)


def _below(name: str, depth: int) -> str:
    return "/".join(name.split("/")[depth:]) if depth else name


def _selects(pattern: Pattern, path: str) -> bool:
    prefix = f"{pattern.base}/" if pattern.base else ""
    return path.startswith(prefix) and pattern.selects(path[len(prefix) :])
