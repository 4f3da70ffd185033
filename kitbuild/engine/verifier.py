"""Verifies a kit on this host: its checks and the audit."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kitbuild import checks
from kitbuild.audit import floor
from kitbuild.audit.auditor import Auditor, Finding, described
from kitbuild.audit.build_paths import BuildPaths
from kitbuild.audit.host_libraries import HostLibrary, copied_into_wheels, host_libraries, with_packages
from kitbuild.audit.loader import Loader
from kitbuild.audit.rule import Surroundings
from kitbuild.checks.outcome import CheckResult
from kitbuild.core.errors import HostError
from kitbuild.core.events import Reporter, Task
from kitbuild.core.report import abbreviated
from kitbuild.engine.check_runner import CheckRunner
from kitbuild.engine.launcher import HostLauncher
from kitbuild.host.facts import Tuning
from kitbuild.recipe.model import Command
from kitbuild.runtime.context import Launch
from kitbuild.trees.disk import walk
from kitbuild.trees.hashing import stamp


class Verifier:
    """Verifies the files in `kit`, before they are published and again for `kitbuild verify`."""

    def __init__(self, launcher: HostLauncher, kit: Path, logs: Path, reporter: Reporter) -> None:
        reporter = reporter.with_fields(recipe=launcher.plan.recipe.name)
        self._launcher, self._kit, self._logs, self._reporter = launcher, kit, logs, reporter
        self._runner = CheckRunner(launcher, kit, logs, reporter)
        self._build_paths = BuildPaths(launcher.cache)
        self.plan = launcher.plan
        self.findings: list[Finding] = []

    def complete_kit(self, build_paths: BuildPaths) -> None:
        """Adds what the checks need on a host with no compiler, and makes the audit's repairs."""
        silent = Task("", lambda event: None)
        for check in self._runner.checks:
            context = self._launcher.context(
                Command(), self._launcher.directory, self._logs / "probe.log", silent
            )
            # These are kitbuild's own commands, so they run outside the sandbox.
            checks.kind_of(check).add_to_kit(check, self._kit, replace(context, launch=Launch.run))
        self._build_paths = build_paths
        self.findings = self._auditor.repair(self._surroundings())
        for line in described(self.findings, "repaired"):
            self._reporter.note(f"repaired: {line}")

    def require_floor(self) -> None:
        """Raises if this host's libraries are too old for the kit. A check would fail in a less clear way."""
        if self._launcher.host.toolchain.is_cross or "library" in self._launcher.request.waive:
            return  # an emulator may have other libraries
        if lacking := described(self._auditor.findings(self._surroundings(), ["floor"]), "warning"):
            raise HostError(
                "\n  ".join(["this host's libraries are too old for the kit:", *lacking]),
                "Build the kit on this host or an older one. --waive library runs the checks anyway.",
            )

    def run(self, hint: str, rules: Collection[str] | None = None) -> list[CheckResult]:
        """Raises unless the kit passes its checks, and the audit or only these `rules` of it."""
        before = self._stamps()
        results = self._runner.run_all()
        if touched := sorted({path for path, _ in before.items() ^ self._stamps().items()}):
            problem = f"a check wrote into the kit ({abbreviated(touched)}); use its current directory"
            return self._runner.require_passed(results, hint, [problem])
        self.findings += self._auditor.findings(self._surroundings(), rules)
        for line in described(self.findings, "warning"):
            self._reporter.warn(line)
        errors = described(self.findings, "error")
        if errors:
            hint += " To accept what the audit found, add `audit: {allow: [RULE]}` to the recipe."
        return self._runner.require_passed(results, hint, errors)

    def silent_runner(self) -> CheckRunner:
        """A runner for repeated measurements. It does not trace the loader, which would cost time."""
        return CheckRunner(self._launcher, self._kit, self._logs, Reporter(), traces_loads=False)

    def host_libraries(self) -> list[HostLibrary]:
        parts, loader = self._auditor.parts, self._surroundings().loader
        if copied := list(copied_into_wheels(parts, loader)):
            self._reporter.note(f"a wheel holds the host's {', '.join(each.path or '' for each in copied)}")
        return with_packages(list(dict.fromkeys([*host_libraries(parts, loader), *copied])))

    def floor(self, processor: Tuning | None) -> floor.Floor:
        return floor.measure(self._auditor.parts, processor)

    @cached_property
    def _auditor(self) -> Auditor:
        plan = self.plan
        return Auditor(self._kit, self._launcher.directory / "audit", plan.arch, plan.recipe.audit.allow)

    def _surroundings(self) -> Surroundings:
        toolchain = self._launcher.host.toolchain
        patchelf = toolchain.find("patchelf")
        return Surroundings(
            self._build_paths,
            Loader(toolchain.sysroots, self._launcher.environment(Command())["LD_LIBRARY_PATH"]),
            [need for need in toolchain.plan.recipe.requires if need.runtime],
            self._runner.loads,
            patchelf.path if patchelf else None,
        )

    def _stamps(self) -> dict[str, str]:
        return {path: stamp(os.lstat(f"{self._kit}/{path}")) for path in walk(str(self._kit))}
