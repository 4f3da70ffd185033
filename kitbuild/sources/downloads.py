"""Stores downloaded files in the cache, as `downloads/SHA256/NAME`."""

from __future__ import annotations

import shutil
from pathlib import Path

from kitbuild.core.files import remove, sha256_file
from kitbuild.sources.fetching import Fetch, mark_used
from kitbuild.trees.hashing import hash_cache


def entry_path(sha256: str, fetch: Fetch) -> Path:
    return fetch.cache.area("downloads") / sha256


def cached(sha256: str, fetch: Fetch) -> Path | None:
    """The file with this checksum, if the cache holds it undamaged."""
    entry = entry_path(sha256, fetch)
    try:
        with hash_cache(fetch.cache, str(entry), sha256_file) as digest:
            found = next((file for file in sorted(entry.iterdir()) if digest(str(file)) == sha256), None)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return None
    mark_used(entry)
    return found


def store(file: Path, sha256: str, fetch: Fetch) -> Path:
    """Moves a finished file from the scratch area into the cache."""
    entry = entry_path(sha256, fetch)
    with fetch.lock_entry(entry):
        if not cached(sha256, fetch):
            remove(entry)
            entry.mkdir(parents=True)
        shutil.move(file, entry / file.name)
    return entry / file.name
