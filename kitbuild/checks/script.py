"""The `run` check."""

from __future__ import annotations

import re
from pathlib import Path

from kitbuild.checks import program
from kitbuild.checks.outcome import Findings, Outcome, failure
from kitbuild.recipe.model import RunCheck
from kitbuild.runtime.context import StepContext


class ScriptKind(program.ProgramKind[RunCheck]):
    """Runs a bash script.

    Example: {run: '"$OUT"/tests/main', expect: "42", calls: {function: answer, library: libanswer}}
    """

    def title(self, check: RunCheck) -> str:
        named = re.search(r"\$\{?OUT\}?\"?/([\w./-]+)", check.run)
        return f"run {named[1]}" if named else "run"

    def run(self, check: RunCheck, kit: Path, context: StepContext) -> Outcome:
        if is_empty(check.run):
            return failure("the script has no command, so it tests nothing")
        findings = Findings()
        program.run(check, kit, context, context.script(check.run), findings, subject="the script")
        return findings.outcome()


def is_empty(script: str) -> bool:
    return all(line.strip()[:1] in ("", "#") for line in script.split("\n"))
