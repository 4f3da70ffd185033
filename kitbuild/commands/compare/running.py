"""A kit whose checks run on this host, so that it can be measured."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from kitbuild import checks
from kitbuild.checks.outcome import CheckResult
from kitbuild.commands.compare import rounds
from kitbuild.commands.compare.rounds import Better, Figure, Key, Limits
from kitbuild.commands.verify import on_this_host
from kitbuild.core.errors import VerifyError
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from kitbuild.engine.verifier import Verifier
from kitbuild.kit.kit import Kit

AUDIT = "the audit"  # stands for a check in results


class RunningKit:
    """The constructor runs all checks once, which also warms the caches for the timed rounds."""

    def __init__(self, kit: Kit, label: str, verifier: Verifier) -> None:
        self.kit, self._label, self._timer = kit, label, verifier.silent_runner()
        self.failures: dict[str, str] = {}  # the first problem of each failed check
        try:
            # Of the audit, only this rule matters here: the figures must be of the kit's own libraries.
            self._results = verifier.run("", rules=["identity"])
        except VerifyError as error:
            self._results = msgspec.convert(error.details["checks"], list[CheckResult])
            self._note_failures(self._results)
            self.failures = self.failures or {AUDIT: error.details["problems"][0]}

    @property
    def outcomes(self) -> dict[str, str]:
        return {**{each.name: "passed" for each in self._results}, **dict.fromkeys(self.failures, "failed")}

    @property
    def figures(self) -> dict[Key, Better]:
        return {
            (result.name, name): "lower" if checks.kind_of(check).lower_is_better(check, name) else "higher"
            for check, result in zip(self._timer.checks, self._results)
            for name in result.figures
        }

    @property
    def problem(self) -> str:
        failures = (f"{self._label} failed the check '{name}': {why}" for name, why in self.failures.items())
        return next(failures, "")

    def measure(self, check: str) -> dict[str, float] | None:
        results = [msgspec.structs.replace(each, name=check) for each in self._timer.measure(check)]
        self._note_failures(results)
        return (
            None
            if self.failures
            else {name: value for each in results for name, value in each.figures.items()}
        )

    def _note_failures(self, results: Sequence[CheckResult]) -> None:
        self.failures.update({each.name: each.summary for each in results if not each.passed})


@contextmanager
def running(kit: Kit, label: str, request: Request, reporter: Reporter) -> Iterator[RunningKit]:
    """Raises HostError if the kit cannot run here. It takes only those options that the kit has."""
    own = {name: value for name, value in request.options.items() if name in option_names(kit)}
    with on_this_host(kit, replace(request, options=own), reporter) as (verifier, _):
        yield RunningKit(kit, label, verifier)


def measure(
    a: RunningKit,
    b: RunningKit,
    limits: Limits,
    reporter: Reporter,
    choose: Callable[[list[Key]], list[Key]] = list,
) -> tuple[list[Figure], str]:
    """Compares the figures that `choose` picks. If there are none, also returns why."""
    keys = [] if a.problem or b.problem else choose(rounds.shared_figures(a, b))
    figures = rounds.compare(a, b, keys, limits, reporter)
    return figures, b.problem or a.problem or ("" if figures else "the kits have no figure in common")


def option_names(kit: Kit) -> set[str]:
    return set(kit.manifest.verification.recipe.get("options") or ())
