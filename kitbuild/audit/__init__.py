"""The table of audit rules, which every kit must pass whatever its checks are."""

from __future__ import annotations

from kitbuild.audit import run_paths
from kitbuild.audit.rule import Rule, Subject

RULES: dict[str, Rule] = {
    "run-paths": run_paths.RunPathsRule(),
}


def problems(subject: Subject) -> list[str]:
    return [problem for rule in RULES.values() for problem in rule.problems(subject)]
