"""Verifies a kit on this host: its checks, then the audit."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kitbuild import audit, checks
from kitbuild.audit.binaries import KitBinary, binaries_in
from kitbuild.audit.host_libraries import HostLibrary, host_libraries
from kitbuild.audit.rule import AuditedKit
from kitbuild.checks.outcome import CheckResult
from kitbuild.core.events import Reporter, Task
from kitbuild.core.report import abbreviated
from kitbuild.engine.check_runner import CheckRunner
from kitbuild.engine.launcher import HostLauncher
from kitbuild.recipe.model import Command
from kitbuild.runtime.context import Launch
from kitbuild.trees.disk import walk
from kitbuild.trees.hashing import stamp

_BUILD_AREAS = ("work", "unpacked", "scratch")


class Verifier:
    """Verifies the files in `kit`, before they are published and again for `kitbuild verify`."""

    def __init__(self, launcher: HostLauncher, kit: Path, logs: Path, reporter: Reporter) -> None:
        self._launcher, self._kit, self._logs = launcher, kit, logs
        self._runner = CheckRunner(launcher, kit, logs, reporter)

    def add_to_kit(self) -> None:
        """Adds to a new kit what its checks need on a host with no compiler."""
        silent = Task("", lambda event: None)
        for check in self._runner.checks:
            context = self._launcher.context(
                Command(), self._launcher.directory, self._logs / "probe.log", silent
            )
            # These are kitbuild's own commands, so they run outside the sandbox.
            checks.kind_of(check).add_to_kit(check, self._kit, replace(context, launch=Launch.run))

    def run(self, hint: str) -> list[CheckResult]:
        """Raises unless the kit passes."""
        before = self._stamps()
        results = self._runner.run_all()
        build_dirs = [self._launcher.cache.area(area) for area in _BUILD_AREAS]
        problems = audit.problems(AuditedKit(self._kit, self._binaries, build_dirs))
        if touched := sorted({path for path, _ in before.items() ^ self._stamps().items()}):
            problems.append(f"a check wrote into the kit ({abbreviated(touched)}); use its current directory")
        return self._runner.require_passed(results, hint, problems)

    def host_libraries(self) -> list[HostLibrary]:
        library_path = self._launcher.environment(Command())["LD_LIBRARY_PATH"]
        return host_libraries(self._kit, self._binaries, library_path, self._launcher.host.toolchain.sysroots)

    @cached_property
    def _binaries(self) -> list[KitBinary]:
        return list(binaries_in(self._kit))

    def _stamps(self) -> dict[str, str]:
        return {path: stamp(os.lstat(f"{self._kit}/{path}")) for path in walk(str(self._kit))}
