"""Runs a kit's checks through a launcher: on this host, or in a container."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from kitbuild import checks
from kitbuild.checks.outcome import CheckResult, Outcome, failure
from kitbuild.core.errors import VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.files import fresh_dir
from kitbuild.core.redaction import redacted
from kitbuild.engine.launcher import Launcher
from kitbuild.engine.logs import log_path, tail
from kitbuild.recipe.model import Command
from kitbuild.recipe.variables import bind
from kitbuild.runtime import loads
from kitbuild.runtime.context import StepContext

_MAX_PROBLEMS_SHOWN = 20  # per check


class CheckRunner:
    """Runs the checks of the launcher's plan on the files in `kit`."""

    def __init__(
        self, launcher: Launcher, kit: Path, logs: Path, reporter: Reporter, *, traces_loads: bool = True
    ) -> None:
        self._launcher, self._kit, self._logs, self._reporter = launcher, kit, logs, reporter
        self._traces_loads = traces_loads and launcher.traces_loads
        self.checks = [bind(check, launcher.values) for check in launcher.plan.recipe.verify]
        self.names = checks.names(launcher.plan.recipe.verify)
        self.loads: list[loads.Load] = []  # by the checks that have run
        for old in logs.glob("check-*.log"):
            old.unlink()

    def run_all(self) -> list[CheckResult]:
        """Runs every check, also after one has failed. Only a kit that passes them all is timed."""
        results = [self._check(index) for index in range(len(self.checks))]
        if all(each.passed for each in results):
            return [_joined(result, self._timing(index)) for index, result in enumerate(results)]
        return results

    def measure(self, name: str) -> list[CheckResult]:
        """Runs only those parts of a check that give figures."""
        index = self.names.index(name)
        check = self.checks[index]
        printed = self._check(index) if checks.kind_of(check).figure_names(check) else None
        return list(filter(None, [printed, self._timing(index)]))

    def _check(self, index: int) -> CheckResult:
        check = self.checks[index]
        action = partial(checks.kind_of(check).run, check, self._kit)
        return self.run(index + 1, self.names[index], check.kind, action, check)

    def _timing(self, index: int) -> CheckResult | None:
        check, number = self.checks[index], len(self.checks) + index + 1
        action = checks.kind_of(check).timing(check, self._kit)
        return self.run(number, f"{self.names[index]}, timing", check.kind, action, check) if action else None

    def run(
        self, number: int, name: str, kind: str, action: Callable[[StepContext], Outcome], command: Command
    ) -> CheckResult:
        """Runs one check, which may be outside the recipe. `command` gives its environment and limits."""
        launcher, log = self._launcher, log_path(self._logs, "check", number, name)
        with self._reporter.task(f"check {name}{launcher.place}") as task:
            cwd = self._kit / command.directory if command.directory else launcher.empty_dir()
            context = launcher.context(command, cwd, log, task)
            if command.directory and not cwd.is_dir():
                outcome = failure(f"the kit has no directory '{command.directory}'")
            elif self._traces_loads:
                trace = fresh_dir(launcher.directory / "loads")
                outcome = action(replace(context, env={**context.env, **loads.trace_env(trace)}))
                self.loads += sorted(set(loads.read_trace(trace, name, self._kit, launcher.directory)))
            else:
                outcome = action(context)
            outcome = Outcome(*context.secrets.mask(outcome))
            task.outcome, task.failed = outcome.summary, not outcome.passed
        return CheckResult(name=name, kind=kind, **outcome._asdict(), seconds=task.seconds, log=str(log))

    def require_passed(
        self, results: Sequence[CheckResult], hint: str, problems: Sequence[str] = ()
    ) -> list[CheckResult]:
        """Raises if a check failed or the kit has other `problems`. Returns the results, redacted."""
        failed = [result for result in results if not result.passed]
        if not failed and not problems:
            return [redacted(msgspec.structs.replace(result, log=msgspec.UNSET)) for result in results]
        lines = ["the kit failed verification"]
        details = {"checks": msgspec.to_builtins(results), "problems": list(problems)}
        if failed:
            lines = [f"{len(failed)} of {len(results)} checks failed{self._launcher.place}"]
            log = Path(str(failed[0].log))
            os.utime(log, ns=(time.time_ns(),) * 2)  # `kitbuild logs` shows the newest log
            details.update(log=str(log), excerpt=tail(log, 8))
        for result in failed:
            lines.append(f"  {result.name}: {result.summary}")
            lines += [f"      {problem}" for problem in result.problems[1:_MAX_PROBLEMS_SHOWN]]
        raise VerifyError("\n".join([*lines, *(f"  {problem}" for problem in problems)]), hint, **details)


def _joined(result: CheckResult, timing: CheckResult | None) -> CheckResult:
    if not timing:
        return result
    return msgspec.structs.replace(
        timing,
        name=result.name,
        summary=f"{result.summary}; {timing.summary}" if timing.passed else timing.summary,
        details={**result.details, **timing.details},
        figures={**result.figures, **timing.figures},
        seconds=round(result.seconds + timing.seconds, 3),
    )
