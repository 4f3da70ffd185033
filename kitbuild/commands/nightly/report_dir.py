"""Manages the report directory. kitbuild deletes or replaces only the files that it created there.

index.html  report.json  junit.xml  history.json
kits/BUILD/NIGHT/   and kits/BUILD/latest, a link to the last good one
logs/NIGHT/BUILD.txt
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from kitbuild.commands.nightly.history import FORMAT, BuildHistory, History, Result
from kitbuild.commands.nightly.model import Keep
from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import LockBusy, locked, read_cached_json, remove, unwritable_part, write_json
from kitbuild.kit.kit import Kit, format_modifications

PAGE, REPORT, JUNIT, HISTORY = "index.html", "report.json", "junit.xml", "history.json"
_STATE = ".kitbuild-nightly"
NEEDS = f"{_STATE}/needs"  # copies of the kits that running builds need
_SAFE_NAME = re.compile(r"\w[\w.+-]*|\+[\w.+-]*")


def kit_path(build: str, night: str) -> str:
    return f"kits/{build}/{night}"


def log_path(build: str, night: str) -> str:
    return f"logs/{night}/{build}.txt"


class ReportDir:
    """A report directory, with its lock, history, kits and logs."""

    def __init__(self, root: Path, reporter: Reporter) -> None:
        self.root = root.resolve()
        self._reporter = reporter
        self._state_dir = self.root / _STATE
        self.slurm_token_file = self._state_dir / "slurm"

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._require_usable()
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self._state_dir / "lock", wait=False))
            except LockBusy:
                raise UsageError(
                    f"another nightly build is still running in {self.root}",
                    "Wait for it to end, or choose another directory with --report.",
                ) from None
            remove(self._state_dir / "trash")
            remove(self.root / NEEDS)
            yield

    def load(self, night: str) -> History:
        file = self.root / HISTORY
        if not file.exists():
            return History()
        data = read_cached_json(file)
        if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
            message = f"{file} has format {data['format']}, from a newer version of kitbuild"
            raise UsageError(message, "Upgrade kitbuild, or choose another directory with --report.")
        with suppress(msgspec.ValidationError):
            history = msgspec.convert(data, History)
            if all(map(_SAFE_NAME.fullmatch, _dir_names(history))):
                return history
        # The run is unattended, so start a new history instead of failing.
        backup = file.rename(self.root / f"history-damaged-{night}.json")
        self._reporter.warn(f"{file} is damaged; it was renamed to {backup.name}, and a new history starts")
        return History()

    def save(self, history: History) -> None:
        write_json(self.root / HISTORY, history.to_data())

    def is_taken(self, night: str) -> bool:
        return (self.root / "logs" / night).exists() or any(self.root.glob(kit_path("*", night)))

    def link_latest(self, result: Result) -> None:
        assert result.kit
        link, new = (self.root / result.kit).with_name("latest"), self._state_dir / "latest"
        if link.is_symlink() or not link.exists():
            with suppress(OSError):  # some file systems have no symbolic links
                new.unlink(missing_ok=True)
                new.symlink_to(Path(result.kit).name)
                new.replace(link)

    def prune(self, history: History, keep: Keep) -> None:
        for name, build_history in history.builds.items():
            self._prune_kits(name, build_history, keep.kits)
        for night in history.nights[: -keep.nights]:
            for result in night.builds:
                (self.root / log_path(result.name, night.id)).unlink(missing_ok=True)
            with suppress(OSError):
                (self.root / "logs" / night.id).rmdir()
        del history.nights[: -keep.nights]

    def _prune_kits(self, name: str, build_history: BuildHistory, count: int) -> None:
        for night in build_history.kits:
            remove(self.root / kit_path(name, f".{night}.kitbuild-new"))  # left by an interrupted copy
        present = [night for night in build_history.kits if (self.root / kit_path(name, night)).exists()]
        good = build_history.last_good
        needed = [good.kit, good.baseline, *(each.kit for each in good.regressions)] if good else []
        old = [night for night in present[:-count] if kit_path(name, night) not in needed]
        for night in old:
            self._delete_kit(self.root / kit_path(name, night))
        build_history.kits = [night for night in present if night not in old]

    def _delete_kit(self, kit: Path) -> None:
        try:
            found = Kit.open(kit).modifications()
            changes = format_modifications({path: how for path, how in found.items() if how != "missing"})
        except UsageError:
            changes = "it has no manifest"
        if changes or kit.is_symlink():
            self._reporter.warn(f"{kit} was modified, so it was not deleted: {changes or 'it is a link'}")
            return
        with suppress(OSError):  # kits/ may be on another file system
            kit = kit.rename(self._state_dir / "trash")  # so that an interruption leaves no partial kit
        remove(kit)

    def _require_usable(self) -> None:
        hint = "Choose another directory with --report."
        if self.root.is_relative_to(Cache.default().root):
            raise UsageError(f"{self.root} is inside the cache", hint)
        if existing := unwritable_part(self.root):
            problem = "is read-only" if existing.is_dir() else "is not a directory"
            raise UsageError(f"cannot write the report: {existing} {problem}", hint)
        if self._state_dir.is_dir():
            return
        # A copied report directory may lack the hidden subdirectory.
        data = read_cached_json(self.root / HISTORY)
        if isinstance(data, dict) and data.keys() >= {"format", "nights", "builds"}:
            return
        for name in (PAGE, REPORT, JUNIT, HISTORY):
            if os.path.lexists(self.root / name):
                raise UsageError(f"{self.root} has a file {name} that kitbuild did not create", hint)


def _dir_names(history: History) -> Iterator[str]:
    """Every name in the history that becomes part of a path that may be deleted."""
    for name, build_history in history.builds.items():
        yield from (name, *build_history.kits)
    for night in history.nights:
        yield from (night.id, *(result.name for result in night.builds))
