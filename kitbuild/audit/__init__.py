"""The table of audit rules. Every kit must pass them, in addition to its recipe's checks."""

from __future__ import annotations

from kitbuild.audit import run_paths
from kitbuild.audit.rule import AuditedKit, Rule

RULES: dict[str, Rule] = {
    "run-paths": run_paths.RunPathsRule(),
}


def problems(subject: AuditedKit) -> list[str]:
    return [problem for rule in RULES.values() for problem in rule.problems(subject)]
