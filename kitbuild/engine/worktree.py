"""Writes the prepared tree into the work directory, touching only the files that differ."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from kitbuild.core.files import read_cached_json, remove, write_atomically
from kitbuild.core.report import counted
from kitbuild.engine import artifacts, file_times
from kitbuild.engine.decision import Decision
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Inputs
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.workdir import State, WorkDir
from kitbuild.recipe.model import Copy
from kitbuild.trees.disk import entry_at, parent_dirs
from kitbuild.trees.hashing import stamp
from kitbuild.trees.index import EMPTY_DIR, IndexEntry, parents
from kitbuild.trees.tree import Tree

# path -> "MODE DIGEST STAMP": what was written, and file metadata that reveals any later write
TreeRecord = dict[str, str]


def bring_up_to_date(
    job: Job, preparer: Preparer, work_dir: WorkDir, old: State | None, inputs: Inputs, decision: Decision
) -> tuple[State, Decision]:
    """Makes a work directory ready for its steps.

    Also returns the decision, which becomes a clean build if the tree record is damaged.
    """
    record = None
    keeps_tree = old is not None and decision.action != "clean"
    is_same = old is not None and old.prepared and old.inputs.tree_key == inputs.tree_key
    if keeps_tree and (not is_same or decision.action == "incremental"):
        record = load_record(work_dir.tree_record)
        if record is None:
            keeps_tree, decision = False, Decision("clean", ["the record of the work directory is damaged"])
    job.reporter.note(f"{decision.headline}: {'; '.join(decision.reasons[:6])}")
    wanted = job.plan.secrets.public(job.plan.recipe.artifacts)  # as a pattern, the mask matches any name
    state = (
        _continued_state(old, inputs, decision, wanted)
        if old and keeps_tree
        else State(inputs=inputs, artifacts=wanted)
    )
    if not keeps_tree or record is not None:
        with job.cache.scratch() as scratch:
            tree = preparer.source_tree(scratch)
            with job.reporter.task("prepare the tree") as task:
                # Every patch is known to apply before the earlier tree is touched.
                state.patches = preparer.apply_all(tree)
                state.patched = sorted(preparer.patched.keys() & tree.nodes.keys())
                if record is None:
                    work_dir.empty()
                    touched = write_tree(tree, work_dir.work, work_dir.tree_record)
                else:
                    touched = _update(tree, work_dir, state, record, decision)
                task.outcome = (
                    f"{counted(len(state.patches), 'patch', 'patches')}, {counted(touched, 'file')} touched"
                )
        state.prepared, state.artifacts = True, wanted
    elif old and old.partial and not state.partial:
        artifacts.delete_leftovers(work_dir, keep=old.out_before)
    state.known_until = work_dir.now()
    work_dir.save(state)
    return state, decision


def _continued_state(old: State, inputs: Inputs, decision: Decision, wanted: list[Copy]) -> State:
    mode = {"resume": "resumed", "incremental": "incremental"}.get(decision.action, old.mode)
    step = slice(old.done, old.done + 1)
    is_same_step = decision.first_step == old.done and old.inputs.step_keys[step] == inputs.step_keys[step]
    return State(
        inputs=inputs,
        partial=old.partial and is_same_step,
        out_before=old.out_before,
        caveats=list(dict.fromkeys([*old.caveats, *decision.caveats])),
        mode="incremental" if old.mode == "incremental" else mode,
        forced=old.forced or decision.forced,
        prepared=old.prepared,
        done=decision.first_step,
        reached=min(old.reached, len(inputs.steps)),
        patches=old.patches,
        patched=old.patched,
        artifacts=[*old.artifacts, *(each for each in wanted if each not in old.artifacts)],
    )


def _update(tree: Tree, work_dir: WorkDir, state: State, record: TreeRecord, decision: Decision) -> int:
    state.prepared = False
    work_dir.save(state)
    touched = _update_tree(tree, work_dir, record, keep_edits=decision.forced)
    artifacts.delete_built(state.artifacts, work_dir, tree.nodes)
    return touched


def load_record(file: Path) -> TreeRecord | None:
    record = read_cached_json(file)
    valid = isinstance(record, dict) and all(isinstance(line, str) for line in record.values())
    return record if valid else None


def write_tree(tree: Tree, work: Path, file: Path) -> int:
    """Writes the tree into an empty directory. Returns the number of files."""
    _write(tree, tree.nodes, work)
    file_times.set_for_clean_build(tree, work)
    _save(file, {path: _line(node.entry, os.lstat(f"{work}/{path}")) for path, node in tree.nodes.items()})
    return len(tree.nodes)


def _update_tree(tree: Tree, work_dir: WorkDir, old: TreeRecord, *, keep_edits: bool) -> int:
    """Writes the files that differ, and returns how many it touched.

    Also restores the files that a build step changed, unless `keep_edits` is set.
    """
    work, file = work_dir.work, work_dir.tree_record
    recorded_at = file.stat().st_mtime_ns
    if added := tree.nodes.keys() - old.keys():
        # Record new paths first, so that the next update can clean them up after an interruption.
        _save(file, {**old, **dict.fromkeys(added, "")})
        os.utime(file, ns=(recorded_at, recorded_at))
    gone = old.keys() - tree.nodes.keys()
    for directory in sorted(parent_dirs({**old, **tree.nodes})):
        # Nothing may be written or deleted through a symlink that has replaced a directory.
        path = f"{work}/{directory}"
        if directory not in tree.nodes and (os.path.islink(path) or os.path.isfile(path)):
            remove(path)
    for path in gone:
        _delete(work, path, is_dir=old[path].startswith(f"{EMPTY_DIR} "))

    new: TreeRecord = {}
    stale, kept = [], set()
    for path, (entry, _, _) in tree.nodes.items():
        try:
            status = os.lstat(f"{work}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            stale.append(path)
            continue
        line, before = _line(entry, status), old.get(path, "")
        # A write within the clock tick in which the record was made would not show in the stamp.
        is_untouched = line == before and status.st_ctime_ns < recorded_at
        # After an interrupted update, a file may have its new contents but not yet its new time.
        if is_untouched or (_is_recorded(entry, before) and _file_matches(f"{work}/{path}", status, entry)):
            new[path] = line
        elif keep_edits and _is_recorded(entry, before):
            new[path] = before
            kept.add(path)
        else:
            remove(f"{work}/{path}")
            stale.append(path)
    _write(tree, stale, work)
    new_paths = [path for path in stale if not old.get(path)]  # also those of an interrupted update
    restored = any(_is_recorded(tree.nodes[path].entry, old.get(path, "")) for path in stale)
    timed = file_times.set_for_update(
        tree, work, work_dir.now(), written=stale, added=new_paths, restored=restored
    )
    for path in timed - kept:
        new[path] = _line(tree.nodes[path].entry, os.lstat(f"{work}/{path}"))
    _save(file, new)
    return len(stale) + len(gone)


def edited_files(work: Path, record: TreeRecord, written: Collection[str]) -> list[str]:
    """The prepared files that differ from the record, among the `written` files and directories."""

    def is_edited(path: str, line: str) -> bool:
        if path in written and not line.startswith(f"{EMPTY_DIR} "):
            return not _is_recorded(entry_at(path), line)
        return os.path.dirname(path) in written and not os.path.lexists(path)

    return [name for name, line in record.items() if is_edited(f"{work}/{name}", line)]


def _write(tree: Tree, paths: Collection[str], work: Path) -> None:
    tree.write(paths, work)
    empty = (path for path in paths if tree.nodes[path].entry.mode == EMPTY_DIR)
    # Use a fixed mode: a step that archives these directories would otherwise record the caller's umask.
    for directory in ("", *parent_dirs(paths), *empty):
        os.chmod(f"{work}/{directory}", 0o755)


def _file_matches(path: str, status: os.stat_result, entry: IndexEntry) -> bool:
    readable = not stat.S_ISREG(status.st_mode) or os.access(path, os.R_OK | os.W_OK)
    return readable and entry_at(path) == entry


def _delete(work: Path, path: str, *, is_dir: bool) -> None:
    if any(os.path.islink(f"{work}/{directory}") for directory in parents(path)):
        return
    if not is_dir:
        remove(f"{work}/{path}")
    with suppress(OSError):  # stops at the first directory that is not empty
        for directory in [path, *parents(path)] if is_dir else parents(path):
            os.rmdir(f"{work}/{directory}")


def _line(entry: IndexEntry, status: os.stat_result) -> str:
    return f"{entry.mode} {entry.digest} {stamp(status)}"


def _is_recorded(entry: IndexEntry, line: str) -> bool:
    return line.startswith(f"{entry.mode} {entry.digest} ")


def _save(file: Path, record: TreeRecord) -> None:
    write_atomically(file, json.dumps(record).encode())
