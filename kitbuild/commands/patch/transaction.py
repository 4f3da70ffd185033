"""Replaces the files of a series all at once, on any file system.

The new patches are written to a hidden directory. One rename of `series` then makes it list them there, and
only after that do they get their own names. So whenever the process is killed, the series is wholly old or
wholly new, also for quilt. The next command tidies up.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kitbuild.commands.patch.series_file import with_names
from kitbuild.commands.patch.state import digest, digest_of
from kitbuild.core import files
from kitbuild.core.errors import UsageError
from kitbuild.patching.series import read_lines
from kitbuild.trees.disk import walk

_STAGING = ".kitbuild-new"
_NEW = f"{_STAGING}/files/"
_JOURNAL = f"{_STAGING}/journal.json"  # the old and new checksum of each file; null if there is no file


@contextmanager
def exclusive(series_dir: Path) -> Iterator[None]:
    """Keeps other commands away from the series, and finishes a change that was killed."""
    with files.locked(files.private_tmp_dir("locks") / files.key_of("series", str(series_dir.resolve()))):
        _finish(series_dir)
        yield


def replace_files(series_dir: Path, new: Mapping[str, bytes | None], backups: Path) -> Path | None:
    """Writes the files, and deletes those that are None. Returns the backup, if anything was replaced."""
    changed = {name: content for name, content in new.items() if content != _read(series_dir / name)}
    for obstacle in filter(None, (files.unwritable_part((series_dir / name).parent) for name in changed)):
        problem = f"{obstacle} is not a directory that you can write to; nothing was written"
        raise UsageError(problem, "Choose another name, or correct the permissions.")
    backup = back_up({name: series_dir / name for name in changed}, backups)
    staged = {name: content for name, content in changed.items() if content is not None and name != "series"}
    listing = new["series"] if "series" in new else _read(series_dir / "series")
    assert listing is not None
    try:
        for name, content in staged.items():
            _write(series_dir / _NEW / name, content)
        journal = {
            name: [digest_of(series_dir / name), None if content is None else digest(content)]
            for name, content in changed.items()
        }
        files.write_json(series_dir / _JOURNAL, journal)
        if changed:
            _write_listing(series_dir, with_names(listing, {name: [_NEW + name] for name in staged}))
    finally:
        _finish(series_dir)
    return backup


def back_up(replaced: Mapping[str, Path], backups: Path) -> Path | None:
    """Copies the files that exist to a new directory in `backups`, under the names that they are given."""
    backup = next(each for number in itertools.count(1) if not (each := backups / str(number)).exists())
    for name, file in replaced.items():
        if file.exists():
            _write(backup / name, file.read_bytes())
    return backup if backup.exists() else None


def _finish(series_dir: Path) -> None:
    if not (series_dir / _STAGING).exists():
        return
    listing = _read(series_dir / "series") or b""
    journal = files.read_cached_json(series_dir / _JOURNAL) or {}

    def require_unedited(name: str, advice: str) -> None:
        if digest_of(series_dir / name) not in (None, *journal.get(name, ())):
            problem = f"{series_dir / name} was edited after a patch command was killed"
            raise UsageError(problem, f"{advice}, and delete {name}.")

    if _NEW.encode() in listing:
        staged = list(walk(str(series_dir / _NEW)))
        for name in staged:
            require_unedited(name, f"Builds use {_NEW}{name} in its place. Make your change there")
        for name in staged:
            _write(series_dir / name, (series_dir / _NEW / name).read_bytes())
        _write_listing(series_dir, listing.replace(_NEW.encode(), b""))
    listed = {line.name for line in read_lines(series_dir)} if listing else ()
    for name, (_, new) in journal.items():
        if new is None and name not in listed:
            require_unedited(name, "The series no longer lists it. Move your change to a patch that it lists")
            (series_dir / name).unlink(missing_ok=True)
    files.remove(series_dir / _STAGING)


def _write_listing(series_dir: Path, content: bytes) -> None:
    _write(series_dir / _STAGING / "series", content)
    os.replace(series_dir / _STAGING / "series", series_dir / "series")


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


def _write(file: Path, content: bytes) -> None:
    with files.replacing(file, large=True) as partial:  # which also deletes what a killed write left
        partial.write_bytes(content)
