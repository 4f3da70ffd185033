"""Runs a bisection: the two ends, the search, and the confirmation of its result."""

from __future__ import annotations

import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from kitbuild.commands.bisect.git_bisect import Verdict
from kitbuild.commands.bisect.judges import ByFailure, BySpeed, Judge, wrong_end
from kitbuild.commands.bisect.ranges import Commits, Patches, Range
from kitbuild.commands.bisect.trials import Builder, Journal
from kitbuild.commands.compare.rounds import Limits
from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.errors import BuildError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report, counted
from kitbuild.engine.request import Request


class Question(NamedTuple):
    """What to search for. It has either a `source` or a `series`."""

    source: str = ""
    series: str = ""
    good: str = ""
    bad: str = ""
    figure: str = ""
    limits: Limits = Limits()  # of each comparison
    first_parent: bool = False
    later_is_good: bool = False  # see ByFailure
    confirm: bool = True
    exact: bool = False
    seconds: float | None = None  # for the whole search


def bisect(request: Request, question: Question, reporter: Reporter) -> Report:
    start, search = time.monotonic(), _Search(replace(request, write_lock=False), question, reporter)
    out_of_time = False
    with Cache.default().in_use(), tempfile.TemporaryDirectory(prefix="kitbuild-bisect-") as directory:
        try:
            with process.time_limit(question.seconds):
                problem = search.run(Path(directory).resolve())
        except process.TimeIsUp:
            out_of_time, problem = True, "the time limit ended the search; the same command resumes it"
    return {
        "exit_code": BuildError.exit_code if problem else 0,
        "culprit": None if problem else search.suspects[0],
        "confirmed": search.confirmed,
        "problem": problem or None,
        "out_of_time": out_of_time,
        "suspects": search.suspects,
        "skipped": [each["at"] for each in search.tested if each["verdict"] == "skip"],
        "tested": search.tested,
        "failure": search.failure or None,
        "figure": search.figure,
        "seconds": round(time.monotonic() - start, 3),
    }


class _Search:
    """Its attributes say how far it has come, also when the time limit ends it."""

    def __init__(self, request: Request, question: Question, reporter: Reporter) -> None:
        self._request, self._question, self._reporter = request, question, reporter
        self.suspects: list[Report] = []
        self.tested: list[Report] = []
        self.confirmed, self.failure = False, ""
        self.figure: Report | None = None

    def run(self, directory: Path) -> str:
        """Returns why there is no culprit, or nothing."""
        question, ends = self._question, (self._question.good, self._question.bad)
        commits: Range = (
            Commits(self._request, question.source, ends, directory / "git", self._reporter)
            if question.source
            else Patches(self._request, question.series, ends, directory / "git")
        )
        builder = Builder(commits, directory, self._reporter)
        journal = Journal(builder, question.source, question.series, commits.starts[0], question.figure)
        try:
            problem, was_misled = self._attempt(commits, builder, journal, exact=question.exact)
            if was_misled:
                self._reporter.warn(f"{problem}. So the search starts again, with exact builds only")
                journal.discard()
                problem, _ = self._attempt(commits, builder, journal, exact=True)
        except UsageError:
            journal.discard()
            raise
        journal.discard()
        return problem

    def _attempt(
        self, commits: Range, builder: Builder, journal: Journal, *, exact: bool
    ) -> tuple[str, bool]:
        """Also returns whether a stale tree or a fault of the host may have misled it."""
        question = self._question
        judge: Judge = (
            BySpeed(builder, journal, question.figure, question.limits, self._reporter, exact=exact)
            if question.figure
            else ByFailure(builder, journal, exact=exact, later_is_good=question.later_is_good)
        )
        with closing(judge):
            return self._search(commits, judge, journal)

    def _search(self, commits: Range, judge: Judge, journal: Journal) -> tuple[str, bool]:
        question, search = self._question, commits.search
        self.tested, self.suspects = [], []
        search.start(self._test_ends(commits, judge), commits.bad, first_parent=question.first_parent)
        self.suspects = commits.points(search.suspects())
        for commit in search.commits():
            self._reporter.note(f"{len(self.suspects)} suspects are left; trying {commits.name(commit)}")
            search.mark(commit, self._record(commits, commit, *judge.verdict(commit)))
            self.suspects = commits.points(search.suspects())
        if not self.suspects:
            return "the two ends are on different branches, and the point where they part is bad too", False
        if self.suspects[1:]:
            return f"skipped builds leave {counted(len(self.suspects), 'suspect')}", False
        [culprit] = search.suspects()
        parents = search.git("rev-parse", f"{culprit}^@").split()
        if not parents:
            return "the first bad commit has no parent, so its history is not that of the good end", False
        if question.confirm:
            self._reporter.note(f"confirming {commits.name(culprit)} and its parent with exact builds")
        if question.confirm or question.figure:
            doubt = judge.doubt(parents[0], culprit, exact=question.confirm)
            self.figure = msgspec.to_builtins(judge.step)
            if doubt:
                problem = f"the search led to {commits.name(culprit)}, but {doubt}"
                return problem, question.confirm and parents[0] in journal.trials
        self.confirmed = question.confirm
        return "", False

    def _test_ends(self, commits: Range, judge: Judge) -> str:
        """Returns the good end. The bad one is built first, because the work directory is likely there."""
        self._reporter.note(f"trying the bad end, {commits.name(commits.bad)}")
        bad = judge.built(commits.bad)
        if why := judge.start(bad):
            hint = "Choose another --bad. " * bool(self._question.bad)
            hint += "--figure searches for a slowdown; without it, the search is for a failure."
            raise wrong_end(f"the bad end, {commits.name(commits.bad)}, {why}", bad, hint)
        self.failure = bad.failure
        for good in commits.starts:
            self._reporter.note(f"trying the good end, {commits.name(good)}")
            trial = judge.built(good)
            if judge.of_build(trial) != "skip" or good == commits.starts[-1]:
                break
            self._record(commits, good, "skip", trial.failure)
        if judge.of_build(trial) != "good":
            message = f"the good end, {commits.name(good)}, fails: {trial.failure}"
            raise wrong_end(message, trial, "Choose another --good, or look for the cause elsewhere.")
        self._record(commits, good, "good", "")
        self._record(commits, commits.bad, "bad", judge.calibrate(good, commits.bad))
        return good

    def _record(self, commits: Range, commit: str, verdict: Verdict, reason: str) -> Verdict:
        self.tested.append({"at": commits.points([commit])[0], "verdict": verdict, "reason": reason})
        word = "skipped" if verdict == "skip" else verdict
        self._reporter.note(f"{commits.name(commit)} is {word}{f': {reason}' if reason else ''}")
        return verdict
