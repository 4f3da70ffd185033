"""The `benchdnn` check."""

from __future__ import annotations

import codecs
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from kitbuild.checks import benchdnn_perf, program
from kitbuild.checks.outcome import MEAN, Findings, Outcome, failure
from kitbuild.checks.output import Output, Search
from kitbuild.core.report import abbreviated, counted
from kitbuild.recipe.model import Benchdnn, BenchdnnCheck
from kitbuild.runtime.context import StepContext

_SUMMARY = re.compile(r"tests:\d+ passed:\d+")
_COUNT = re.compile(r"\b(\w+):(\d+)")
_CASE = re.compile(r"\d+:([A-Z_]+)\b.*? __REPRO: ")
_MODE = re.compile(r"(?:^|[ ,])--mode=(\w+)")
_IMPLEMENTATION = "oneDNN implementation: "
_ERROR_PREFIXES = ("err: ", "driver: ERROR", "cannot open file")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_FAILING = ("FAILED", "UNIMPLEMENTED", "INVALID_ARGUMENTS", "UNTESTED")
_MAX_REPORTED = 1000  # failing cases in the report; the log has them all
_MAX_SHOWN = 20


class BenchdnnOutput:
    """The parsed output of benchdnn at verbosity 5."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.counts: Counter[str] = Counter()  # by name, as versions differ in their fields
        self.implementations: Counter[str] = Counter()  # those of passed cases
        self.failing: dict[str, None] = {}  # newer versions print each twice
        self.modes: set[str] = set()
        self.passed_lines = 0
        self.timed = False
        self.first_error = self.last_line = ""
        # Cases that are created in parallel print their implementations in any order, so a group's
        # implementations count only when all of its cases pass. Usually a group is one case.
        self._unfinished = 0
        self._group: Counter[str] = Counter()
        self._group_passed = True
        for line in lines:
            self._parse_line(line)
            self.last_line = line.strip() or self.last_line

    def _parse_line(self, line: str) -> None:
        if case := _CASE.match(line):
            self.modes.update(_MODE.findall(line))
            self._finish_case(case[1], line)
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
        elif line.startswith(_ERROR_PREFIXES) or "error while loading shared libraries" in line:
            self.first_error = self.first_error or line

    def _finish_case(self, state: str, line: str) -> None:
        if state in _FAILING and len(self.failing) < _MAX_REPORTED:
            self.failing[line] = None
        self.passed_lines += state == "PASSED"
        self._group_passed &= state == "PASSED"
        self._unfinished -= 1
        if self._unfinished <= 0:
            if self._group_passed:
                self.implementations += self._group
            self._unfinished, self._group, self._group_passed = 0, Counter(), True

    def unchecked_modes(self, args: Sequence[str]) -> list[str]:
        """The modes that ran without comparing results. A batch file can change the mode at any case."""
        modes = self.modes if self.modes or self.passed_lines else _MODE.findall(" ".join(args))[-1:]
        unchecked = sorted(mode for mode in modes if "C" not in mode.upper())
        # A case that is only timed counts as passed, with no PASSED line.
        return unchecked or (["P"] if self.timed and self.passed_lines < self.counts["passed"] else [])


class BenchdnnKind(program.ProgramKind[BenchdnnCheck]):
    """Runs oneDNN's test program and parses its output, since it often exits 0 without testing anything.

    Example: {benchdnn: {program: tests/benchdnn, args: [--matmul, 10x30:30x20]}}
    """

    def run(self, check: BenchdnnCheck, kit: Path, context: StepContext) -> Outcome:
        return _run(check, kit, ["-v5", *check.benchdnn.args], _evaluate, context)

    def timing(self, check: BenchdnnCheck, kit: Path) -> Callable[[StepContext], Outcome] | None:
        if not check.benchdnn.perf:
            return None
        # `expect`, `calls` and the like are about the first run.
        bare = BenchdnnCheck(benchdnn=check.benchdnn, directory=check.directory, timeout=check.timeout)
        return partial(_run, bare, kit, ["--mode=P", *check.benchdnn.perf], _evaluate_timing)


def _run(
    check: BenchdnnCheck,
    kit: Path,
    args: Sequence[str],
    evaluate: Callable[[Benchdnn, StepContext, Findings, Output], None],
    context: StepContext,
) -> Outcome:
    wanted = check.benchdnn
    path = kit / wanted.program
    if not path.is_file():
        return failure(f"the kit has no program {wanted.program}")
    if not os.access(path, os.X_OK):
        return failure(f"{wanted.program} is not executable")
    findings = Findings()
    # Use a shell, so that a program that cannot start gives an exit status and a line in the log.
    argv = ["bash", "-c", 'exec "$@"', "benchdnn", *context.runner, str(path), *args]
    cwd = context.cwd if check.directory else path.parent  # where its inputs/ are
    for batch in (cwd / each.partition("=")[2] for each in args if each.startswith("--batch=")):
        if batch.is_file() and batch.read_bytes().startswith(_BYTE_ORDER_MARKS):
            return failure(f"benchdnn cannot read the byte order mark of {batch}; save it as plain UTF-8")
    read = partial(evaluate, wanted, context, findings)
    program.run(check, kit, context, argv, findings, subject="benchdnn", cwd=cwd, read=read)
    return findings.outcome()


def _evaluate_timing(wanted: Benchdnn, context: StepContext, findings: Findings, output: Output) -> None:
    parsed = BenchdnnOutput(output.lines(context.deadline))
    problems, timed = _failed_cases(parsed), []
    try:
        timed = benchdnn_perf.timed_problems(output.lines(context.deadline), wanted.perf)
    except benchdnn_perf.UnusableTemplate as error:
        problems.append(f"{error}; remove --perf-template from `perf`")
    if skipped := [each.name for each in timed if not each.speed]:
        problems.append(f"benchdnn could not time {abbreviated(skipped)}")
    elif not timed:
        problems.append("benchdnn timed no problem")
    _add_problems(findings, problems, parsed)
    if not findings.problems:
        speeds = {each.name: each.speed for each in timed}
        findings.figures = {**speeds, MEAN: float(f"{geometric_mean(speeds.values()):.6g}")}
        findings.details["timed"] = {each.name: each.implementation for each in timed}
        findings.proved.append(f"{counted(len(speeds), 'problem')} timed")


def _evaluate(wanted: Benchdnn, context: StepContext, findings: Findings, output: Output) -> None:
    parsed = BenchdnnOutput(output.lines(context.deadline))
    counts, implementations = parsed.counts, parsed.implementations
    findings.details.update(
        counts=dict(counts), implementations=dict(implementations), failing=list(parsed.failing)
    )
    findings.proved.insert(
        0, _format_counts(counts) + (f" ({', '.join(implementations)})" if implementations else "")
    )
    _add_problems(findings, _problems(wanted, parsed, context), parsed)


def _add_problems(findings: Findings, problems: list[str], parsed: BenchdnnOutput) -> None:
    # Failed cases explain exit status 1. Without a summary, the exit status comes first.
    findings.problems = problems + findings.problems if parsed.counts else findings.problems + problems
    has_stopped = not parsed.counts and "error" in parsed.last_line.lower()
    if findings.problems and (cause := parsed.first_error or (parsed.last_line if has_stopped else "")):
        findings.problems[0] += f" ({cause})"


def _failed_cases(parsed: BenchdnnOutput) -> list[str]:
    counts, failing = parsed.counts, list(parsed.failing)
    problems = []
    if not counts:
        problems.append("benchdnn printed no 'tests:' summary, so it did not finish")
    elif failing or counts["failed"] or counts["unimplemented"] or counts["invalid_arguments"]:
        problems.append(f"benchdnn has failing cases: {_format_counts(counts)}")
    problems += failing[:_MAX_SHOWN]
    if len(failing) > _MAX_SHOWN:
        problems.append("the log has the other failing cases")
    return problems


def _problems(wanted: Benchdnn, parsed: BenchdnnOutput, context: StepContext) -> list[str]:
    counts, problems = parsed.counts, _failed_cases(parsed)
    if modes := parsed.unchecked_modes(wanted.args):
        problems.append(f"benchdnn ran with --mode={modes[0]}, which compares no results; use C or CP")
    if problems:
        return problems
    if counts["passed"] < wanted.min_passed:
        return [f"at least {counted(wanted.min_passed, 'case')} must pass: {_format_counts(counts)}"]
    names = list(parsed.implementations)
    if wanted.implementation and not _matches_any(wanted.implementation, names, context):
        ran = (
            f"the passed cases used: {', '.join(names)}"
            if names
            else "benchdnn named none (it needs verbosity 5)"
        )
        return [f"no implementation that matches '{wanted.implementation}' ran a passed case; {ran}"]
    return []


def _matches_any(expression: str, names: list[str], context: StepContext) -> bool:
    with Output.temporary(context.scratch) as listed:
        listed.path.write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
        return any(listed.search([Search(expression, "line")], context.deadline).values())


def _format_counts(counts: Counter[str]) -> str:
    rest = [f"{n} {name}" for name, n in counts.items() if n and name not in ("tests", "passed")]
    return ", ".join([f"{counts['passed']} of {counts['tests']} passed", *rest])
