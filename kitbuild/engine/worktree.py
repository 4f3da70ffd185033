"""Writes the prepared tree into the work directory, touching only the files that differ."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from kitbuild.core.files import read_cached_json, remove, write_atomically
from kitbuild.trees.disk import entry_at, parent_dirs
from kitbuild.trees.hashing import stamp
from kitbuild.trees.index import EMPTY_DIR, Entry, parents
from kitbuild.trees.tree import Tree

# path -> "MODE DIGEST STAMP": what was written, and how to tell that nothing wrote to it since
Record = dict[str, str]


def load_record(file: Path) -> Record | None:
    record = read_cached_json(file)
    whole = isinstance(record, dict) and all(isinstance(line, str) for line in record.values())
    return record if whole else None


def write_tree(tree: Tree, work: Path, file: Path) -> int:
    """Into an empty directory."""
    _write(tree, tree.nodes, work)
    _save(file, {path: _line(node.entry, os.lstat(f"{work}/{path}")) for path, node in tree.nodes.items()})
    return len(tree.nodes)


def update_tree(tree: Tree, work: Path, file: Path, old: Record, *, keep_edits: bool = False) -> int:
    """Also restores what a build step changed, unless `keep_edits`. Returns how many files it touched."""
    recorded_at = file.stat().st_mtime_ns
    if added := tree.nodes.keys() - old.keys():
        # Should this be interrupted, the next update must know these as its own.
        _save(file, {**old, **dict.fromkeys(added, "")})
        os.utime(file, ns=(recorded_at, recorded_at))
    gone = old.keys() - tree.nodes.keys()
    for directory in sorted(parent_dirs({**old, **tree.nodes})):
        # Nothing may be written or deleted through a link that has taken a directory's place.
        path = f"{work}/{directory}"
        if directory not in tree.nodes and (os.path.islink(path) or os.path.isfile(path)):
            remove(path)
    for path in gone:
        _delete(work, path, is_dir=old[path].startswith(f"{EMPTY_DIR} "))

    new: Record = {}
    stale = []
    for path, (entry, _, _) in tree.nodes.items():
        try:
            status = os.lstat(f"{work}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            stale.append(path)
            continue
        line, before = _line(entry, status), old.get(path, "")
        # A write within the clock tick in which the record was made would not show in the stamp.
        if (line == before and status.st_ctime_ns < recorded_at) or _holds(f"{work}/{path}", status, entry):
            new[path] = line
        elif keep_edits and before.startswith(f"{entry.mode} {entry.digest} "):
            new[path] = before
        else:
            remove(f"{work}/{path}")
            stale.append(path)
    _write(tree, stale, work)
    for path in stale:
        os.utime(f"{work}/{path}", follow_symlinks=False)
        new[path] = _line(tree.nodes[path].entry, os.lstat(f"{work}/{path}"))
    _touch_relinked(tree, work, stale)
    _save(file, new)
    return len(stale) + len(gone)


def was_edited(work: Path, record: Record, since_ns: int) -> bool:
    try:
        return any(
            os.lstat(f"{work}/{path}").st_ctime_ns > since_ns
            for path, line in record.items()
            if not line.startswith(f"{EMPTY_DIR} ")
        )
    except OSError:
        return True


def _write(tree: Tree, paths: Collection[str], work: Path) -> None:
    tree.write(paths, work)
    empty = (path for path in paths if tree.nodes[path].entry.mode == EMPTY_DIR)
    for directory in (
        "",
        *parent_dirs(paths),
        *empty,
    ):  # a step that archives them would record the caller's umask
        os.chmod(f"{work}/{directory}", 0o755)


def _touch_relinked(tree: Tree, work: Path, written: list[str]) -> None:
    """Build systems date a link by its target, so a link that now leads elsewhere must date that anew."""
    for path in written:
        target = tree.resolve(path) if os.path.islink(f"{work}/{path}") else None
        if target:
            below = [f"{target}/{name}" for name in tree.below(target)]
            for each in [target] if target in tree.nodes else below:
                os.utime(f"{work}/{each}", follow_symlinks=False)


def _holds(path: str, status: os.stat_result, entry: Entry) -> bool:
    readable = not stat.S_ISREG(status.st_mode) or os.access(path, os.R_OK | os.W_OK)
    return readable and entry_at(path) == entry


def _delete(work: Path, path: str, *, is_dir: bool) -> None:
    if any(os.path.islink(f"{work}/{directory}") for directory in parents(path)):
        return
    if not is_dir:
        remove(f"{work}/{path}")
    with suppress(OSError):  # up to the first directory that still holds something
        for directory in [path, *parents(path)] if is_dir else parents(path):
            os.rmdir(f"{work}/{directory}")


def _line(entry: Entry, status: os.stat_result) -> str:
    return f"{entry.mode} {entry.digest} {stamp(status)}"


def _save(file: Path, record: Record) -> None:
    write_atomically(file, json.dumps(record).encode())
