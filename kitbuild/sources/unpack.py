"""Unpacks an archive into the cache, as one file of contents and an index of offsets into it.

This module never uses a member's name as a file name, and the index has only paths that are safe to write.
"""

from __future__ import annotations

import fnmatch
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from kitbuild.core.files import remove
from kitbuild.sources.cached_snapshot import (
    CachedSnapshot,
    DamagedCacheEntry,
    file_used_as_dir,
    write_checked,
)
from kitbuild.sources.fetching import BadArchive, DamagedArchive, Fetch, NothingSelected, mark_used
from kitbuild.trees.disk import CHUNK, parent_dirs
from kitbuild.trees.index import EMPTY_DIR, FILE, LINK, IndexEntry, blob_hasher
from kitbuild.trees.patterns import Pattern

if TYPE_CHECKING:
    from kitbuild.sources.archives import Member
    from kitbuild.sources.layout import Layout

MAX_MEMBERS = 2_000_000
_MAX_PATH_LENGTH = 4096
_RULES = b"3"  # increase it when the same archive would be unpacked differently


class StoredMember(NamedTuple):
    """A member's metadata, and its position in the `contents` file."""

    mode: int
    digest: str
    offset: int
    size: int


_StoredMembers = Mapping[str, tuple[int, str, int, int]]  # the fields of StoredMember, as read from JSON


class UnpackedSnapshot(CachedSnapshot):
    """An archive that is unpacked in the cache.

    `archive` is called only if the cache entry is missing or damaged. Raises BadArchive.
    """

    def __init__(self, key: str, archive: Callable[[], Path], layout: Layout, fetch: Fetch) -> None:
        self._entry = fetch.cache.area("unpacked") / key
        self._archive, self._layout, self._fetch = archive, layout, fetch
        entries = self._read_index()
        if entries is None:
            file = archive()
            with fetch.lock_entry(self._entry):
                entries = self._read_index() or self._unpack(file)
        mark_used(self._entry)
        self._stored = entries
        super().__init__({path: IndexEntry(entry[0], entry[1]) for path, entry in entries.items()}, fetch)

    def _read_index(self) -> _StoredMembers | None:
        try:
            checksum, _, listing = (self._entry / "index").read_bytes().partition(b"\n")
        except OSError:
            return None
        return json.loads(listing) if checksum == self._index_checksum(listing) else None

    def _index_checksum(self, listing: bytes) -> bytes:
        return hashlib.sha256(_RULES + self._entry.name.encode() + listing).hexdigest().encode()

    def _unpack(self, archive: Path) -> _StoredMembers:
        with self._fetch.cache.scratch() as scratch:
            (new := scratch / "new").mkdir()
            with open(new / "contents", "wb") as contents:
                entries = _unpack_into(archive, contents, self._layout, self._fetch)
            listing = json.dumps(entries).encode()
            (new / "index").write_bytes(self._index_checksum(listing) + b"\n" + listing)
            self._entry.parent.mkdir(exist_ok=True)
            remove(self._entry)
            new.rename(self._entry)
        return entries

    def _write(self, files: Mapping[str, str]) -> None:
        try:
            contents = open(self._entry / "contents", "rb")  # noqa: SIM115
        except OSError:
            raise DamagedCacheEntry(self._entry) from None
        with contents:
            for target, origin in files.items():
                _, _, offset, size = self._stored[origin]
                contents.seek(offset)
                write_checked(target, self._index[origin], size, contents.read)

    def _repair(self) -> None:
        file = self._archive()
        with self._fetch.lock_entry(self._entry):
            self._stored = self._unpack(file)


class _UnpackLimits:
    """Enforces the limits on an archive's unpacked size and number of members."""

    def __init__(self, gigabytes: float) -> None:
        self._gigabytes = gigabytes
        self._bytes = self._members = 0

    def count(self, size: int) -> None:
        self._bytes += max(size, 0)
        self._members += 1
        if self._bytes > self._gigabytes * 2**30:
            raise BadArchive(f"unpacks to more than {self._gigabytes:g} GB, the `unpack_limit_gb` setting")
        if self._members > MAX_MEMBERS:
            raise BadArchive(f"has more than {MAX_MEMBERS:,} members")


@contextmanager
def _innermost(archive: Path, layout: Layout, fetch: Fetch) -> Iterator[Path]:
    """The tar or zip file that has the source's files."""
    from kitbuild.sources.wrappers import unwrap

    with fetch.cache.scratch() as scratch:
        archive = unwrap(archive, scratch, fetch)
        if layout.inner:
            archive = unwrap(_extract_inner(archive, layout, scratch / "inner", fetch), scratch, fetch)
        yield archive


def _extract_inner(archive: Path, layout: Layout, target: Path, fetch: Fetch) -> Path:
    from kitbuild.sources.archives import members

    limits, found = _UnpackLimits(fetch.config().unpack_limit_gb), []
    with open(archive, "rb") as file, members(file, limits.count, layout.encoding) as listed:
        for member in listed:
            if member.size and fnmatch.fnmatchcase(f"/{member.name}", f"*/{layout.inner}"):
                found.append(member.name)
                with open(target, "wb") as output:
                    _store(member, output, limits, fetch)
    if len(found) != 1:
        which = f": {', '.join(found[:5])}" if found else ""
        raise BadArchive(f"has {len(found)} files that match `inner: {layout.inner}`{which}")
    return target


def _unpack_into(archive: Path, contents: IO[bytes], layout: Layout, fetch: Fetch) -> dict[str, StoredMember]:
    """Appends what `only` selects to `contents`. With no `strip`, a single top directory is dropped."""
    from kitbuild.sources.archives import Member, members

    strip, only = layout.strip, layout.only
    patterns = {text: Pattern(text) for text in only}
    # A single top directory can be detected only at the end, so keep the matches for both depths.
    depths = (0, 1) if strip is None else (strip,)
    entries: dict[str, StoredMember] = {}
    tops: set[str] = set()
    limits = _UnpackLimits(fetch.config().unpack_limit_gb)
    with (
        _innermost(archive, layout, fetch) as innermost,
        open(innermost, "rb") as file,
        members(file, limits.count, layout.encoding) as listed,
    ):
        total = os.fstat(file.fileno()).st_size
        fetch.progress(0, total, "unpacking", verb="unpack")
        for member in listed:
            name = _safe_name(member.name)
            if not name:
                continue
            tops.add(name.partition("/")[0] + ("/" if "/" in name or member.mode == EMPTY_DIR else ""))
            earlier = entries.get(_safe_name(member.hard_link_to)) if member.hard_link_to else None
            if not only or any(_selects(p, _strip_dirs(name, d)) for p in patterns.values() for d in depths):
                entries[name] = earlier or _store(member, contents, limits, fetch)
                if earlier:
                    limits.count(earlier.size)
            fetch.progress(file.tell(), total, "unpacking")
    if strip is None:
        strip = int(len(tops) == 1 and min(tops).endswith("/"))
    entries = {path: entry for name, entry in entries.items() if (path := _strip_dirs(name, strip))}
    if only:
        entries = {
            path: entry
            for path, entry in entries.items()
            if any(_selects(p, path) for p in patterns.values())
        }
    for text, pattern in patterns.items():
        if not any(_selects(pattern, path) for path in entries):
            dropped = (
                f" once {strip} leading directory{'s are' if strip > 1 else ' is'} dropped" if strip else ""
            )
            raise NothingSelected(f"has nothing that matches `only: {text}`{dropped}")
    if layout.keep_as and layout.keep_as not in {*entries, *parent_dirs(entries)}:
        itself = Member(layout.keep_as, FILE, archive.stat().st_size, lambda: archive.open("rb"))
        entries[layout.keep_as] = _store(itself, contents, limits, fetch)
    return _validated(entries, strip)


def _validated(entries: dict[str, StoredMember], strip: int) -> dict[str, StoredMember]:
    non_empty = parent_dirs(entries)
    entries = {
        path: entry for path, entry in entries.items() if entry.mode != EMPTY_DIR or path not in non_empty
    }
    if not entries:
        raise BadArchive(
            f"contains nothing below {strip} leading directories" if strip > 1 else "contains no files"
        )
    if special := next((path for path, entry in entries.items() if not entry.mode), None):
        raise BadArchive(f"contains a device or pipe, {special!r}")
    if conflict := file_used_as_dir({path: IndexEntry(entry.mode, "") for path, entry in entries.items()}):
        raise BadArchive(f"would write through the link or file {conflict!r}")
    return entries


def _store(member: Member, contents: IO[bytes], limits: _UnpackLimits, fetch: Fetch) -> StoredMember:
    if member.mode in (0, EMPTY_DIR):
        return StoredMember(member.mode, "", 0, 0)
    offset, size = contents.tell(), member.size
    with member.open() as reader:
        if member.hard_link_to:  # a hard link to a member that `only` left out
            size = reader.seek(0, os.SEEK_END)
            limits.count(size)
            reader.seek(0)
        digest = blob_hasher(size)
        while chunk := reader.read(CHUNK):
            if member.mode == LINK and (b"\0" in chunk or size >= _MAX_PATH_LENGTH):
                break
            digest.update(chunk)
            contents.write(chunk)
            fetch.stop_if_cancelled()
    if contents.tell() - offset != size or (member.mode == LINK and not size):
        raise DamagedArchive(f"is damaged at {member.name!r}")
    return StoredMember(member.mode, digest.hexdigest(), offset, size)


def _safe_name(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts:
        raise BadArchive(f"would write outside its directory, to {name!r}")
    if "\0" in name or len(name) >= _MAX_PATH_LENGTH:
        raise BadArchive(f"contains the invalid file name {name[:80]!r}")
    return "/".join(parts)


def _strip_dirs(name: str, depth: int) -> str:
    return "/".join(name.split("/")[depth:]) if depth else name


def _selects(pattern: Pattern, path: str) -> bool:
    prefix = f"{pattern.base}/" if pattern.base else ""
    return path.startswith(prefix) and pattern.selects(path[len(prefix) :])
