"""Shared code of checks that run a program: the exit status, `expect`, `reject`, `figures` and `calls`."""

from __future__ import annotations

import math
import re
import signal
from abc import ABC
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from kitbuild.checks import calls
from kitbuild.checks.kind import CheckKind
from kitbuild.checks.outcome import Findings
from kitbuild.checks.output import Found, OutOfTime, Output, Search
from kitbuild.core.process import ExitStatus
from kitbuild.core.redaction import Secrets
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

    def figure_names(self, check: P) -> list[str]:
        return list(check.figures)

    def lower_is_better(self, check: P, figure: str) -> bool:
        return figure in check.figures and check.figure(figure).better == "lower"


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
    read: Callable[[Output], None] = lambda output: None,
) -> None:
    """Runs `argv` and adds the results to `findings`. `subject` is the program's name in messages.

    `read` gets the program's real output, which is not masked. It may raise OutOfTime.
    """
    with calls.CallCounter(check.calls, kit, context) as counter, Output.temporary(context.scratch) as output:
        ended = replace(context, unmasked_output=output.path).run(
            argv, cwd=cwd, env={**(env or {}), **counter.env}, writable=counter.writable
        )
        findings.details["status"] = ended.status
        if not ended.ok:
            findings.problems.append(f"{subject} {describe_exit(ended, check.timeout)}")
        try:
            _check_output(check, output, context, findings)
            read(output)
        except OutOfTime as doing:
            findings.problems.append(f"the check ran past its timeout of {check.timeout:g} s while {doing}")
        counter.evaluate(findings)


def describe_exit(ended: ExitStatus, timeout: float | None) -> str:
    if ended.timed_out and timeout:
        return f"{ended} of {timeout:g} s"
    number = ended.status - _SHELL_SIGNAL
    if 0 < number <= signal.SIGSYS:
        return f"{ended}, which is how a shell reports signal {number} ({signal.strsignal(number)})"
    return str(ended)


def _check_output(check: ProgramCheck, output: Output, context: StepContext, findings: Findings) -> None:
    figures = {name: Search(check.figure(name).match, "last") for name in check.figures}
    found = output.search([*map(Search, (*check.expect, *check.reject)), *figures.values()], context.deadline)
    for expression in check.expect:
        if _matches_anything(expression):
            context.task.warn(f"the expected '{expression}' seems to match any output, even an empty one")
        if match := found[Search(expression)]:
            findings.proved.append(_quote(match, context.secrets) or f"matches '{expression}'")
        else:
            findings.problems.append(f"nothing in the output matches the expected '{expression}'")
    for expression in check.reject:
        if match := found[Search(expression)]:
            line = _quote(_line_of(match), context.secrets)
            findings.problems.append(f"the output matches the rejected '{expression}': {line}")
    for name, search in figures.items():
        if not (match := found[search]):
            findings.problems.append(
                f"the figure '{name}' was not printed: nothing matches '{search.expression}'"
            )
        elif math.isfinite(value := _number(match.group)):
            findings.figures[name] = value
            if _cuts_a_number(match):
                line = _quote(_line_of(match), context.secrets)
                context.task.warn(
                    f"the figure '{name}' is {value:g}, which may be only a part of a number: {line}"
                )
        else:
            # A number with an exponent may start before the match.
            start = match.text.find(
                match.group[:_MAX_QUOTE_LENGTH], max(match.start - len(match.group) + 1, 0)
            )
            start = match.start if start < 0 else start
            text = _quote(match._replace(start=start, end=start + len(match.group)), context.secrets)
            findings.problems.append(f"the figure '{name}' is not a number: '{text}'")


def _matches_anything(expression: str) -> bool:
    """As `KDNN|` does, and `^(KDNN)?$`, which matches after the last line."""
    return all(re.search(expression, output, re.MULTILINE) for output in ("", "\0\n"))


def _number(text: str) -> float:
    try:
        return float(text.replace("D", "e"))  # as Fortran writes an exponent
    except ValueError:
        return math.nan


def _cuts_a_number(match: Found) -> bool:
    """As in 1,234.5. That is no error, because the comma may separate two numbers."""
    text, start, end, group = match
    cuts_left = text.startswith(group, start) and re.search(r"\d[,._]$", text[:start][-2:])
    return bool(cuts_left or (text.endswith(group, 0, end) and re.match(r"[,._]\d", text[end:])))


def _line_of(match: Found) -> Found:
    start = max(match.text.rfind("\n", 0, match.start) + 1, match.start - _MAX_QUOTE_LENGTH // 2)
    return match._replace(start=start, end=f"{match.text}\n".find("\n", match.start))


def _quote(match: Found, secrets: Secrets) -> str:
    return " ".join(secrets.mask_part(match.text, match.start, match.end).split())[:_MAX_QUOTE_LENGTH]
