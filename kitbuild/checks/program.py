"""Shared code of checks that run a program: the exit status, `expect`, `reject`, `figures` and `calls`."""

from __future__ import annotations

import math
import re
import signal
from abc import ABC
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from kitbuild.checks import calls
from kitbuild.checks.kind import CheckKind
from kitbuild.checks.outcome import Findings
from kitbuild.checks.output import Output
from kitbuild.core.process import ExitStatus
from kitbuild.core.redaction import redact
from kitbuild.recipe.model import ProgramCheck
from kitbuild.runtime.context import StepContext

P = TypeVar("P", bound=ProgramCheck)

_SHELL_SIGNAL = 128
_MAX_QUOTE_LENGTH = 200


class ProgramKind(CheckKind[P], ABC):
    """A kind of check that runs a program."""

    runs_programs = True

    def build_tools(self, check: P) -> list[str]:
        return ["$CC"] if check.calls else []

    def add_to_kit(self, check: P, kit: Path, context: StepContext) -> None:
        if check.calls:
            calls.install_probe(kit, context)


def run(
    check: ProgramCheck,
    kit: Path,
    context: StepContext,
    argv: Sequence[str],
    findings: Findings,
    *,
    subject: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Output:
    """Runs `argv` and adds the results to `findings`. `subject` is the program's name in messages."""
    output = Output.from_end(context.log)
    with calls.CallCounter(check.calls, kit, context) as counter:
        ended = context.run(argv, cwd=cwd, env={**(env or {}), **counter.env}, writable=counter.writable)
        findings.details["status"] = ended.status
        if not ended.ok:
            findings.problems.append(f"{subject} {describe_exit(ended, check.timeout)}")
        _check_output(check, output, findings)
        _read_figures(check.figures, output, findings)
        counter.evaluate(findings)
    return output


def describe_exit(ended: ExitStatus, timeout: float | None) -> str:
    if ended.timed_out and timeout:
        return f"{ended} of {timeout:g} s"
    number = ended.status - _SHELL_SIGNAL
    if 0 < number <= signal.SIGSYS:
        return f"{ended}, which is how a shell reports signal {number} ({signal.strsignal(number)})"
    return str(ended)


def _check_output(check: ProgramCheck, output: Output, findings: Findings) -> None:
    for expression in check.expect:
        if match := next(output.matches(expression), None):
            findings.proved.append(_quote(match.group()) or f"matches '{expression}'")
        else:
            findings.problems.append(f"nothing in the output matches the expected '{expression}'")
    for expression in check.reject:
        if match := next(output.matches(expression), None):
            findings.problems.append(f"the output matches the rejected '{expression}': {_line_of(match)}")


def _read_figures(figures: Mapping[str, str], output: Output, findings: Findings) -> None:
    for name, expression in figures.items():
        last = deque(output.matches(expression), maxlen=1)
        if not last:
            findings.problems.append(f"the figure '{name}' was not printed: nothing matches '{expression}'")
            continue
        text = last[0].group(1 if last[0].re.groups else 0) or ""
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if math.isfinite(value):
            findings.figures[name] = value
        else:
            findings.problems.append(f"the figure '{name}' is not a number: '{_quote(text)}'")


def _line_of(match: re.Match[str]) -> str:
    before = match.string[max(match.start() - _MAX_QUOTE_LENGTH // 2, 0) : match.start()]
    rest = match.string[match.start() : match.start() + _MAX_QUOTE_LENGTH]
    return _quote(before.rpartition("\n")[2] + rest.partition("\n")[0])


def _quote(text: str) -> str:
    return redact(" ".join(text.split()))[:_MAX_QUOTE_LENGTH]
