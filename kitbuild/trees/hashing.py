"""Caches file checksums by `stat` result, so that an unchanged file is read only once."""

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

# A second write within one tick of the file system's clock does not change a file's timestamps.
_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def stamp(status: os.stat_result) -> str:
    """A fingerprint of a file's `stat` result, for detecting changes without reading the file."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_mode}"


def stamp_is_reliable(status: os.stat_result) -> bool:
    """Whether the file is old enough that any later write will change its stamp."""
    tick = _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    return time.time_ns() - status.st_ctime_ns > tick


@contextmanager
def hash_cache(cache: Cache, subject: str, hasher: Hasher) -> Iterator[Hasher]:
    """Wraps `hasher` with a persistent cache. Each `subject`, such as a directory, has one cache file."""
    record = cache.area("digests") / key_of(subject, hasher.__name__)[:32]
    stored = read_cached_json(record)
    before: dict[str, str] = stored if isinstance(stored, dict) else {}
    after: dict[str, str] = {}

    def digest(path: str) -> str:
        status = os.stat(path)
        name = f"{path}:{stamp(status)}"
        trusted = stamp_is_reliable(status)
        value = before.get(name) or after.get(name) or hasher(path)
        if trusted:
            after[name] = value
        return value

    yield digest
    if after != before:
        with suppress(OSError, UsageError):  # only an optimization, so an unusable cache is not an error
            cache.claim()
            write_atomically(record, json.dumps(after).encode())
