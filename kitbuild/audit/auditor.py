"""Applies the audit's rules to a kit, a directory or a wheel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from kitbuild import audit
from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.audit.rule import Problem, RepairFailed, Surroundings
from kitbuild.core.arch import ARCHES
from kitbuild.core.report import counted
from kitbuild.formats.wheels import BadWheel

Level = Literal["repaired", "warning", "error"]
_MAX_SHOWN = 5  # per rule


class Finding(msgspec.Struct, frozen=True):
    """A problem, as manifests and reports list it."""

    rule: str
    level: Level
    file: str  # a wheel counts as a directory
    message: str


class AuditRecord(msgspec.Struct, frozen=True):
    """The audit's part of a manifest."""

    allowed: list[str] = []  # the rules that the recipe turned off
    findings: list[Finding] = []


class Auditor:
    """The audit of one directory or wheel. Wheels are unpacked into `scratch`.

    Without `arch`, the architecture is that of most of the ELF files.
    """

    def __init__(self, path: Path, scratch: Path, arch: str = "", allowed: Collection[str] = ()) -> None:
        self._rules = {name: rule for name, rule in audit.RULES.items() if name not in allowed}
        self._failed_repairs: dict[tuple[str, str], str] = {}
        self.parts = list(_read(path, scratch, arch))
        for part in self.parts:
            archs = Counter(
                each for binary in part.binaries.values() for each in binary.archs if each in ARCHES
            )
            part.arch = part.arch or max(archs, key=archs.__getitem__, default="")

    def repair(self, around: Surroundings) -> list[Finding]:
        """Changes the files, and returns what it repaired."""
        repaired = []
        for part in self.parts:
            for name, rule in self._rules.items():
                tried: set[tuple[str, str]] = set()
                # One repair can reveal the next: a library needs its SONAME link before it can be found.
                while problems := [
                    each for each in rule.problems(part, around) if each.repair and each[:2] not in tried
                ]:
                    tried.update(each[:2] for each in problems)
                    repaired += [
                        Finding(
                            name, "repaired", part.label(each.file), around.build_paths.shortened(each.text)
                        )
                        for each in problems
                        if self._try_repair(part, each)
                    ]
            if isinstance(part, WheelContents):
                part.pack_changes()
        return repaired

    def findings(self, around: Surroundings, only: Collection[str] | None = None) -> list[Finding]:
        """Returns the problems that the files have now."""
        return [
            self._finding(name, part, problem, around)
            for name, rule in self._rules.items()
            if only is None or name in only
            for part in self.parts
            for problem in rule.problems(part, around)
        ]

    def _try_repair(self, part: Contents, problem: Problem) -> bool:
        assert problem.repair
        try:
            problem.repair()
        except RepairFailed as error:
            self._failed_repairs[part.label(problem.file), problem.text] = str(error)
            return False
        return True

    def _finding(self, rule: str, part: Contents, problem: Problem, around: Surroundings) -> Finding:
        file = part.label(problem.file)
        advice = self._failed_repairs.get((file, problem.text), problem.advice)
        message = around.build_paths.shortened(f"{problem.text}; {advice}" if advice else problem.text)
        return Finding(rule, "error" if problem.is_error else "warning", file, message)


def described(findings: Iterable[Finding], level: Level) -> Sequence[str]:
    """One line for each finding of this level, but only the first few of each rule."""
    by_rule: dict[str, list[str]] = {}
    for each in findings:
        if each.level == level:
            by_rule.setdefault(each.rule, []).append(f"{each.file} {each.message} [{each.rule}]")
    for rule, lines in by_rule.items():
        if more := len(lines[_MAX_SHOWN:]):
            where = "the manifest" if level == "repaired" else "`kitbuild audit`"
            lines[_MAX_SHOWN:] = [f"{counted(more, 'more finding')}; {where} lists them [{rule}]"]
    return [line for lines in by_rule.values() for line in lines]


def _read(path: Path, scratch: Path, arch: str) -> Iterator[Contents]:
    if path.is_file():
        yield WheelContents(path, scratch / "wheel", arch or _arch_in_name(path))
        return
    kit = Contents(path, arch)
    yield kit
    for number, name in enumerate(name for name in kit.files if name.endswith(".whl")):
        with suppress(BadWheel):  # it cannot be installed either, and the wheel check reports it
            yield WheelContents(path / name, scratch / str(number), _arch_in_name(path / name) or arch, kit)


def _arch_in_name(wheel: Path) -> str:
    return next((arch for arch in ARCHES if wheel.stem.endswith(arch)), "")
