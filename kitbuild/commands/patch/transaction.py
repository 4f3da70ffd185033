"""Replaces the files of a series completely or not at all, even if the process is killed."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from kitbuild.commands.patch.repository import EditRepository
from kitbuild.commands.patch.state import EditState, KnownPatch, UnfinishedSave, digest, digest_of
from kitbuild.core.files import replacing


def replace_files(
    repository: EditRepository, state: EditState, files: Mapping[str, bytes | None], patches: list[KnownPatch]
) -> Path | None:
    """Writes `files`, deletes those that are None, and records `patches`. Returns the backup, if any."""
    series_dir, backups = Path(state.directory), repository.state_dir / "replaced"
    backup = backups / f"{len(list(backups.glob('*'))) + 1}"
    for name in files:
        _write(backup / name, _read(series_dir / name))
    digests = {name: None if content is None else digest(content) for name, content in files.items()}
    state.unfinished = UnfinishedSave(backup.name, digests)
    state.write(repository)
    try:
        for name, content in files.items():
            _write(series_dir / name, content)
    except BaseException:
        roll_back(repository, state)
        raise
    # This one write completes the save. Until then, the next save undoes it.
    replace(state, patches=patches, listing=digest_of(series_dir / "series"), unfinished=None).write(
        repository
    )
    return backup if backup.exists() else None


def roll_back(repository: EditRepository, state: EditState) -> None:
    """Undoes an unfinished save. A file that the user has changed since then is left alone."""
    if not state.unfinished:
        return
    backup = repository.state_dir / "replaced" / state.unfinished.backup
    for name, written in state.unfinished.files.items():
        if digest_of(file := Path(state.directory, name)) == written:
            _write(file, _read(backup / name))
    state.unfinished = None
    state.write(repository)


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.exists() else None


def _write(file: Path, content: bytes | None) -> None:
    if content is None:
        file.unlink(missing_ok=True)
        return
    with replacing(file, large=True) as partial:  # which also deletes what a killed write left
        partial.write_bytes(content)
