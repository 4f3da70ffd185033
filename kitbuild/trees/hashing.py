"""File hashes remembered by `stat`, so that an unchanged file is read once."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.files import key_of, read_cached_json, write_atomically

Hasher = Callable[[str], str]

# A file written again within one tick of its file system's clock keeps its stamp.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def stamp(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_mode}"


def settled(status: os.stat_result) -> bool:
    """Whether any later write will change the stamp."""
    tick = _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    return time.time_ns() - status.st_ctime_ns > tick


@contextmanager
def hash_cache(cache: Cache, subject: str, hasher: Hasher) -> Iterator[Hasher]:
    """`hasher`, with the results for the files of one subject kept in the cache."""
    record = cache.area("digests") / key_of(subject, hasher.__name__)[:32]
    stored = read_cached_json(record)
    before: dict[str, str] = stored if isinstance(stored, dict) else {}
    after: dict[str, str] = {}

    def digest(path: str) -> str:
        status = os.stat(path)
        name = f"{path}:{stamp(status)}"
        trusted = settled(status)
        value = before.get(name) or after.get(name) or hasher(path)
        if trusted:
            after[name] = value
        return value

    yield digest
    if after != before:
        with suppress(OSError, UsageError):  # only a saving of time, so an unusable cache is no failure
            cache.claim()
            write_atomically(record, json.dumps(after).encode())
