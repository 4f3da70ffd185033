"""Decide whether a commit is good or bad: by the way its build fails, or by the speed of its kit."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, ExitStack

from kitbuild import checks
from kitbuild.commands.bisect import causes
from kitbuild.commands.bisect.git_bisect import Verdict
from kitbuild.commands.bisect.trials import Builder, Journal, Trial
from kitbuild.commands.compare.rounds import Figure, Key, Limits
from kitbuild.commands.compare.running import RunningKit, measure, running
from kitbuild.core.arch import host_arch
from kitbuild.core.errors import FlagError, UsageError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.kit.kit import Kit


class Judge(ABC):
    """Judges the commits of one search. With `exact`, every build is exact."""

    def __init__(self, builder: Builder, journal: Journal, *, exact: bool) -> None:
        self._builder, self._journal, self._exact = builder, journal, exact
        self.step: Figure | None = None  # the culprit's speed against its parent's
        self._open_kits = ExitStack()

    @abstractmethod
    def start(self, bad: Trial) -> str:
        """Takes the bad end's build. Completes "the bad end ..." if that does not suit this search."""

    @abstractmethod
    def of_build(self, trial: Trial) -> Verdict:
        """What a build alone says."""

    @abstractmethod
    def calibrate(self, good: str, bad: str) -> str:
        """Learns how the two ends differ, and returns that in words."""

    @abstractmethod
    def verdict(self, commit: str) -> tuple[Verdict, str]:
        """Also returns the reason."""

    @abstractmethod
    def doubt(self, parent: str, culprit: str, *, exact: bool) -> str:
        """Tests the two on their own. Returns why the culprit is not guilty after all, or nothing."""

    def close(self) -> None:
        self._open_kits.close()

    def built(self, commit: str) -> Trial:
        known = self._journal.trials.get(commit)
        if not known or (self._exact and not known.exact):
            self._journal.record(commit, self._builder.build(commit, "trial", exact=self._exact)[0])
        return self._journal.trials[commit]


class ByFailure(Judge):
    """A failure like the bad end's is bad, and any other failure is skipped.

    With `later_is_good`, a build is good if it fails at a later stage, because it has passed the bad end's.
    """

    def __init__(self, builder: Builder, journal: Journal, *, exact: bool, later_is_good: bool) -> None:
        super().__init__(builder, journal, exact=exact)
        self._later_is_good = later_is_good

    def start(self, bad: Trial) -> str:
        self._bad = bad
        self._builder.distrusted = bad.failed_kit if bad.depends_on_host else ""
        return "" if bad.failure else "builds and passes its checks"

    def of_build(self, trial: Trial) -> Verdict:
        is_later = trial.failed_kit == self._bad.failed_kit and trial.stage > self._bad.stage
        if not trial.failure or (is_later and self._later_is_good):
            return "good"
        return "bad" if causes.are_alike(trial.marks, self._bad.marks) else "skip"

    def calibrate(self, good: str, bad: str) -> str:
        return self._bad.failure

    def verdict(self, commit: str) -> tuple[Verdict, str]:
        trial = self.built(commit)
        return self.of_build(trial), trial.failure

    def doubt(self, parent: str, culprit: str, *, exact: bool) -> str:
        """Both are built again. A passing fault of the host does not give a failure, a pass and a failure."""
        if (key := f"{parent} after {culprit}") not in self._journal.trials:
            self._journal.record(key, self._builder.build(parent, "trial", exact=exact)[0])
        if self.of_build(self._journal.trials[key]) != "good":
            return f"its parent fails too: {self._journal.trials[key].failure}"
        trial, _ = self._builder.build(culprit, "trial", exact=exact)
        if self.of_build(trial) == "bad":
            return ""
        return f"it now fails in another way: {trial.failure}" if trial.failure else "it now passes"


class BySpeed(Judge):
    """A kit is bad if its speed is nearer to the bad end's than to the good end's."""

    def __init__(
        self,
        builder: Builder,
        journal: Journal,
        name: str,
        limits: Limits,
        reporter: Reporter,
        *,
        exact: bool,
    ) -> None:
        super().__init__(builder, journal, exact=exact)
        self._name, self._limits, self._reporter = name, limits, reporter
        self._good, self._line = "", 1.0
        self._good_kit: RunningKit | None = None
        plan = builder.job.plan
        if plan.arch != host_arch():
            raise FlagError("--figure", "an emulator's speed says nothing", "Run it on a host of the target.")
        named = list(zip(checks.names(plan.recipe.verify), plan.recipe.verify))
        if not any(checks.kind_of(check).timing(check, builder.job.out) for _, check in named):
            printed = {title: checks.kind_of(check).figure_names(check) for title, check in named}
            _choose(name, [(title, each) for title in printed for each in printed[title]])

    def start(self, bad: Trial) -> str:
        return bad.failure and f"has no speed to measure: {bad.failure}"

    def of_build(self, trial: Trial) -> Verdict:
        return "skip" if trial.failure else "good"

    def calibrate(self, good: str, bad: str) -> str:
        self._good = good
        # The ratio must be known well enough to tell the ends from the point halfway between them.
        trial = self._measured(bad, self._limits._replace(is_clear=_is_clear_of_halfway))
        if not trial.figure or trial.figure.verdict != "slower" or not trial.figure.speedup:
            message = f"the bad end is not clearly slower than the good one: {_reason(trial)}"
            raise wrong_end(message, trial, "Choose other ends, or give more rounds with --runs.")
        self._line = math.sqrt(trial.figure.speedup)
        return trial.figure.text

    def verdict(self, commit: str) -> tuple[Verdict, str]:
        trial = self._measured(commit, self._limits._replace(is_clear=lambda f: bool(f.side_of(self._line))))
        side = trial.figure.side_of(self._line) if trial.figure else 0
        return "good" if side > 0 else "bad" if side < 0 else "skip", _reason(trial)

    def doubt(self, parent: str, culprit: str, *, exact: bool) -> str:
        exact = exact or self._exact
        trial, kit = self._builder.build(parent, "parent", exact=exact)
        if not kit:
            return f"its parent fails: {trial.failure}"
        with self._running(kit, "the earlier kit") as reference:
            trial = self._against(reference, culprit, self._limits, exact=exact)
        self.step = trial.figure
        is_slower = trial.figure and trial.figure.verdict == "slower"
        return "" if is_slower else f"it is not clearly slower than its parent: {_reason(trial)}"

    def _measured(self, commit: str, limits: Limits) -> Trial:
        known = self._journal.trials.get(commit)
        if not known or not (known.failure or known.figure) or (self._exact and not known.exact):
            self._journal.record(commit, self._against(self._reference(), commit, limits, exact=self._exact))
        return self._journal.trials[commit]

    def _reference(self) -> RunningKit:
        """The good end. Its checks run once for the whole search, and again only after one has failed."""
        if not self._good_kit or self._good_kit.problem:
            self.close()
            trial, kit = self._builder.build(self._good, "good", exact=self._exact)
            if not kit:
                raise FlagError("--good", f"it no longer builds: {trial.failure}", "Run the search again.")
            self._good_kit = self._open_kits.enter_context(self._running(kit, "the earlier kit"))
        return self._good_kit

    def _running(self, kit: Kit, label: str) -> AbstractContextManager[RunningKit]:
        return running(kit, label, self._builder.job.own_flags, Reporter())

    def _against(self, reference: RunningKit, commit: str, limits: Limits, *, exact: bool) -> Trial:
        trial, kit = self._builder.build(commit, "trial", exact=exact)
        if not kit:
            return trial
        with self._running(kit, "the kit") as tried:
            figures, problem = measure(
                reference, tried, limits, self._reporter, lambda keys: [_choose(self._name, keys)]
            )
        is_exact = trial.exact and reference.kit.manifest.exact
        return Trial(exact=is_exact, failure=problem, figure=next(iter(figures), None))


def wrong_end(message: str, trial: Trial, hint: str) -> UsageError:
    stale = " A stale build tree can also cause this; --exact rules that out."
    return UsageError(message, hint if trial.exact else hint + stale)


def _choose(name: str, keys: list[Key]) -> Key:
    """A figure's own name is enough, unless several checks have it."""
    titles = {": ".join(key): key for key in keys}
    found = [titles[name]] if name in titles else [key for key in keys if key[1] == name]
    if len(found) > 1:
        choices = " or ".join(f"'{check}: {name}'" for check, _ in found)
        raise FlagError("--figure", f"several checks have a figure '{name}'", f"Write {choices}.")
    if not found:
        raise FlagError("--figure", f"the kit has no figure '{name}'", spelling_hint(name, titles))
    return found[0]


def _is_clear_of_halfway(figure: Figure) -> bool:
    if figure.verdict == "slower" and figure.speedup:
        return figure.side_of(math.sqrt(figure.speedup)) < 0
    return figure.verdict != "unclear"


def _reason(trial: Trial) -> str:
    return trial.figure.text if trial.figure else trial.failure
