"""The work directory of one variant of a recipe, and the saved state of its build.

state.json   what was built here      tree.json   the prepared files, as they were written
logs/        one for each step        kit/        a kit being checked, or one that failed its checks
live/        work/ is ${WORK} and out/ is ${OUT}; also home/, tmp/ and the wrapper scripts in bin/
times.json   how long the steps took; a clean build keeps it
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError
from kitbuild.core.files import locked, read_cached_json, remove, write_atomically
from kitbuild.engine.keys import Inputs
from kitbuild.host.tools import TUNED_MARK
from kitbuild.kit.manifest import PatchRecord
from kitbuild.recipe.model import Copy

_FORMAT = 3


class State(msgspec.Struct, kw_only=True):
    """`state.json`: what was built in a work directory, and how far the build got."""

    format: int = _FORMAT
    inputs: Inputs
    mode: str = "clean"
    forced: bool = False
    prepared: bool = False  # the tree matches `inputs`
    done: int = 0  # steps finished since the tree last changed
    reached: int = 0  # steps that ever finished in this tree
    running: bool = False  # a step has started, and kitbuild has not seen it end
    partial: bool = False  # the unfinished step has written files
    out_before: list[str] = []  # the files in ${OUT} before the unfinished step first ran
    damaged: str = ""  # why files may be half-written and yet look up to date
    known_until: int = 0  # by `WorkDir.now`; kitbuild did not make a later change, unless a step is running
    caveats: list[str] = []  # why a clean build may give other files
    edited: list[str] = []  # prepared files that were edited by hand after `known_until`
    tuned: bool = False  # to the processor in `inputs`
    patches: list[PatchRecord] = []
    patched: list[str] = []  # the files that they changed
    artifacts: list[Copy] = []

    @property
    def complete(self) -> bool:
        return self.prepared and self.done == len(self.inputs.steps)

    @property
    def exact(self) -> bool:
        return self.mode != "incremental" and not self.forced and not self.caveats


class WorkDir:
    """The paths, lock and saved state of one work directory."""

    def __init__(self, cache: Cache, name: str) -> None:
        self.root = cache.area("work") / name
        self.build_root = self.root / "live"
        self.work = self.build_root / "work"
        self.out = self.build_root / "out"
        self.logs = self.root / "logs"
        self.kit = self.root / "kit"
        self.tree_record = self.root / "tree.json"
        self.tuned_mark = self.build_root / TUNED_MARK
        self.mark = ""  # identifies the processes that the lock's holder starts
        self._hidden = self.root / "hidden"
        self._state = self.root / "state.json"
        self._times = self.root / "times.json"
        self._mark = self.root / "mark"
        self._lock = cache.lock_file(f"work-{name}")

    def last_used(self) -> float:
        with suppress(OSError):
            return self.root.stat().st_mtime
        return 0.0

    @contextmanager
    def locked(
        self, *, wait: bool = True, on_wait: Callable[[], None] | None = None, touch: bool = True
    ) -> Iterator[None]:
        """Locks the directory. After a killed build, also ends its processes and restores the hidden tree."""
        with locked(self._lock, wait=wait, on_wait=on_wait):
            with suppress(FileNotFoundError):
                process.terminate_marked(self._mark.read_text(errors="replace") or "none")
            if self._hidden.exists() and not self.build_root.exists():
                self._hidden.rename(self.build_root)
            if touch:
                self.mark = os.urandom(8).hex()
                write_atomically(self._mark, self.mark.encode())
            try:
                yield
            finally:
                self._mark.unlink(missing_ok=True)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Hides the build tree while checks run, so that they cannot pass by using files in it."""
        self.build_root.rename(self._hidden)
        try:
            yield
        finally:
            remove(self.build_root)  # a check may have recreated it
            self._hidden.rename(self.build_root)

    def load(self) -> State | None:
        """Returns the saved state, or None if the state or the tree is missing or damaged."""
        with suppress(msgspec.ValidationError):
            state = msgspec.convert(read_cached_json(self._state), State)
            if state.format == _FORMAT and (self.work.is_dir() or self._hidden.is_dir()):
                state.tuned = self.tuned_mark.exists()
                return state
        return None

    def now(self) -> int:
        """Waits for the next tick of the file system's clock, which may not be this host's.

        Every earlier change has a lower timestamp than the result, and no later one does.
        """

        def read_clock() -> int:
            os.utime(self._mark)
            return self._mark.stat().st_ctime_ns

        before = read_clock()
        while (after := read_clock()) == before:
            time.sleep(0.001)
        return after

    def save(self, state: State) -> None:
        write_atomically(self._state, json.dumps(msgspec.to_builtins(state)).encode())

    def step_times(self) -> dict[str, float]:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(read_cached_json(self._times), dict[str, float])
        return {}

    def save_step_time(self, key: str, seconds: float) -> None:
        with suppress(OSError, HostError):  # an estimate is not worth a failed build
            write_atomically(self._times, json.dumps({**self.step_times(), key: seconds}).encode())

    def empty(self) -> None:
        for path in (self._state, self.tree_record, self.build_root, self._hidden, self.logs, self.kit):
            remove(path)
        for directory in (self.work, self.out, self.logs):
            directory.mkdir(parents=True)
