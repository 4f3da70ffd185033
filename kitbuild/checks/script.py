"""The `run` check: a script of the recipe's."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from kitbuild.checks import program
from kitbuild.checks.outcome import Findings, Outcome, failure
from kitbuild.recipe.model import RunCheck
from kitbuild.runtime.context import StepContext


def run(check: RunCheck, kit: Path, context: StepContext, forbidden: Sequence[str]) -> Outcome:
    if is_empty(check.run):
        return failure("the script has no command, so it tests nothing")
    findings = Findings()
    program.run(check, kit, context, context.script(check.run), findings, subject="the script")
    return findings.outcome()


def is_empty(script: str) -> bool:
    return all(line.strip()[:1] in ("", "#") for line in script.split("\n"))
