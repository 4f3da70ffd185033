"""The `benchdnn` check."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from kitbuild.checks import program
from kitbuild.checks.outcome import Findings, Outcome, failure
from kitbuild.core.report import counted
from kitbuild.recipe.model import Benchdnn, BenchdnnCheck
from kitbuild.runtime.context import StepContext

_SUMMARY = re.compile(r"tests:\d+ passed:\d+")
_COUNT = re.compile(r"(\w+):(\d+)")
_CASE = re.compile(r"\d+:([A-Z_]+)\b.*? __REPRO: ")
_MODE = re.compile(r"(?:^|[ ,])--mode=(\w+)")
_IMPLEMENTATION = "oneDNN implementation: "
_COMPLAINTS = ("err: ", "driver: ERROR", "cannot open file")
_FAILING = ("FAILED", "UNIMPLEMENTED", "INVALID_ARGUMENTS", "UNTESTED")
_MOST_KEPT = 1000  # failing cases in the report; the log has them all
_MOST_SHOWN = 20


class Transcript:
    """What benchdnn printed at verbosity 5."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.counts: Counter[str] = Counter()  # by name, as versions differ in their fields
        self.implementations: Counter[str] = Counter()  # those of passed cases
        self.failing: dict[str, None] = {}  # newer versions print each twice
        self.modes: set[str] = set()
        self.passed_lines = 0
        self.timed = False
        self.complaint = ""
        # Cases that are created in parallel print their implementations in any order, so a group's
        # are credited only when all of its cases pass. Ordinarily a group is one case.
        self._unfinished = 0
        self._group: Counter[str] = Counter()
        self._group_passed = True
        for line in lines:
            self._take(line)

    def _take(self, line: str) -> None:
        if case := _CASE.match(line):
            self.modes.update(_MODE.findall(line))
            self._finish(case[1], line)
        elif line.startswith("create: "):
            self.modes.update(_MODE.findall(line))
            self._unfinished += 1
        elif line.startswith(_IMPLEMENTATION):
            self._group[line.removeprefix(_IMPLEMENTATION).strip()] += 1
        elif line.startswith(("perf,", "Output template:", "total perf:")):
            self.modes.update(_MODE.findall(line))
            self.timed = True
        elif _SUMMARY.match(line):
            self.counts.update({name: int(number) for name, number in _COUNT.findall(line)})
        elif line.startswith(_COMPLAINTS) or "error while loading shared libraries" in line:
            self.complaint = self.complaint or line

    def _finish(self, state: str, line: str) -> None:
        if state in _FAILING and len(self.failing) < _MOST_KEPT:
            self.failing[line] = None
        self.passed_lines += state == "PASSED"
        self._group_passed &= state == "PASSED"
        self._unfinished -= 1
        if self._unfinished <= 0:
            if self._group_passed:
                self.implementations += self._group
            self._unfinished, self._group, self._group_passed = 0, Counter(), True

    def unchecked_modes(self, args: Sequence[str]) -> list[str]:
        """The modes that ran and compare no results. A batch file can switch to one at any case."""
        modes = self.modes if self.modes or self.passed_lines else _MODE.findall(" ".join(args))[-1:]
        unchecked = sorted(mode for mode in modes if "C" not in mode.upper())
        # A case that is only timed counts as passed, with no PASSED line.
        return unchecked or (["P"] if self.timed and self.passed_lines < self.counts["passed"] else [])


class BenchdnnKind(program.ProgramKind[BenchdnnCheck]):
    """Runs oneDNN's test program, which exits 0 on many runs that tested nothing.

    Example: {benchdnn: {program: tests/benchdnn, args: [--matmul, 10x30:30x20]}}
    """

    def run(self, check: BenchdnnCheck, kit: Path, context: StepContext) -> Outcome:
        wanted = check.benchdnn
        path = kit / wanted.program
        if not path.is_file():
            return failure(f"the kit has no program {wanted.program}")
        if not os.access(path, os.X_OK):
            return failure(f"{wanted.program} is not executable")
        findings = Findings()
        # Through a shell, which reports a program that cannot start here as its status and a line of the log.
        argv = ["bash", "-c", 'exec "$@"', "benchdnn", *context.runner, str(path), "-v5", *wanted.args]
        cwd = context.cwd if check.directory else path.parent  # where its inputs/ are
        output = program.run(check, kit, context, argv, findings, subject="benchdnn", cwd=cwd)
        transcript = Transcript(output.lines())
        counts, implementations = transcript.counts, transcript.implementations
        findings.details.update(
            counts=dict(counts), implementations=dict(implementations), failing=list(transcript.failing)
        )
        findings.proved.insert(
            0, _tally(counts) + (f" ({', '.join(implementations)})" if implementations else "")
        )
        problems = _problems(wanted, transcript)
        # Failed cases explain exit status 1. Without a summary, the way it ended is the explanation.
        findings.problems = problems + findings.problems if counts else findings.problems + problems
        if findings.problems and transcript.complaint:
            findings.problems[0] += f" ({transcript.complaint})"
        return findings.outcome()


def _problems(wanted: Benchdnn, transcript: Transcript) -> list[str]:
    counts, failing = transcript.counts, list(transcript.failing)
    problems = []
    if not counts:
        problems.append("benchdnn printed no 'tests:' summary, so it did not finish")
    elif failing or counts["failed"] or counts["unimplemented"] or counts["invalid_arguments"]:
        problems.append(f"benchdnn has failing cases: {_tally(counts)}")
    problems += failing[:_MOST_SHOWN]
    if len(failing) > _MOST_SHOWN:
        problems.append("the log has the other failing cases")
    if modes := transcript.unchecked_modes(wanted.args):
        problems.append(f"benchdnn ran with --mode={modes[0]}, which compares no results; use C or CP")
    if problems:
        return problems
    if counts["passed"] < wanted.min_passed:
        return [f"at least {counted(wanted.min_passed, 'case')} must pass: {_tally(counts)}"]
    names = list(transcript.implementations)
    if wanted.implementation and not any(re.search(wanted.implementation, name) for name in names):
        ran = f"these did: {', '.join(names)}" if names else "benchdnn named none, as below verbosity 5"
        return [f"no implementation that matches '{wanted.implementation}' ran a passed case; {ran}"]
    return []


def _tally(counts: Counter[str]) -> str:
    rest = [f"{n} {name}" for name, n in counts.items() if n and name not in ("tests", "passed")]
    return ", ".join([f"{counts['passed']} of {counts['tests']} passed", *rest])
