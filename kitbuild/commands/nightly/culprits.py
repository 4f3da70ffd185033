"""Searches for the commit or patch behind tonight's failure or slowdown."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from kitbuild.commands.bisect.ranges import describe
from kitbuild.commands.bisect.search import Question, bisect
from kitbuild.commands.compare import inputs
from kitbuild.commands.compare.inputs import BuildInputs
from kitbuild.commands.compare.rounds import Limits
from kitbuild.commands.nightly.history import FURTHER_PERCENT, Bisection, Regression, Result
from kitbuild.commands.nightly.spec import BuildSpec
from kitbuild.core.errors import BuildError, KitbuildError, PatchError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.files import key_of
from kitbuild.core.report import Report, abbreviated, counted
from kitbuild.engine.job import Job
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit
from kitbuild.recipe.model import Series

_CAUSED_BY_INPUTS = (BuildError.kind, PatchError.kind, VerifyError.kind)


class _Trouble(NamedTuple):
    """The inputs of the good build and of tonight's, and the slowdown unless the build failed."""

    old: BuildInputs
    new: BuildInputs
    regression: Regression | None


def search(spec: BuildSpec, result: Result, reporter: Reporter) -> None:
    """Sets the result's bisection, if it has a failure or a regression that changed inputs may explain."""
    if not spec.variant.bisect or not (trouble := _trouble(spec, result)):
        return
    key = key_of(msgspec.to_builtins([trouble.old, trouble.new, result.ingredients]))
    earlier = spec.previous.bisection if spec.previous else None
    if earlier and (earlier.confirmed or earlier.key == key) and _is_same_trouble(spec, result, earlier):
        result.bisection = earlier
        return
    found = result.bisection = Bisection(text="no culprit: the search was interrupted", night=result.night)
    if worst := trouble.regression:
        found.figure, found.total_percent = worst.figure, worst.total_percent
    if worst and _is_new(worst, result) and (patch := _only_changed_patch(spec, result)):
        # The comparison has confirmed it already.
        found.text = f"culprit: {patch.text}, and nothing else"
        found.culprit, found.confirmed = {"patch": patch.name}, True
    elif not _bisect_changes(spec, trouble, found, spec.variant.bisect.time_limit, reporter):
        return
    found.key = key


def _trouble(spec: BuildSpec, result: Result) -> _Trouble | None:
    if result.failure:
        good = spec.last_good.ingredients if spec.last_good else None
        is_searchable = result.failure.kind in _CAUSED_BY_INPUTS
        return (
            _Trouble(good, result.ingredients, None)
            if good and result.ingredients and is_searchable
            else None
        )
    worst = max(result.regressions, key=lambda each: (_is_new(each, result), each.drop_percent), default=None)
    if not (worst and worst.kit and result.kit):
        return None
    old, new = (
        inputs.of_kit(Kit.open(Path(spec.directory, kit)).manifest) for kit in (worst.kit, result.kit)
    )
    return _Trouble(old, new, worst)


def _is_new(regression: Regression, result: Result) -> bool:
    return regression.night == result.night and regression.against == "last good kit"


def _is_same_trouble(spec: BuildSpec, result: Result, earlier: Bisection) -> bool:
    if result.failure:
        return bool(spec.previous and spec.previous.failure and result.failure.is_like(spec.previous.failure))
    return not any(_is_new(each, result) for each in result.regressions) and any(
        each.figure == earlier.figure and abs(each.total_percent - earlier.total_percent) < FURTHER_PERCENT
        for each in result.regressions
    )


def _only_changed_patch(spec: BuildSpec, result: Result) -> inputs.InputChange | None:
    if not (spec.last_good and spec.last_good.ingredients and result.ingredients):
        return None
    changes = inputs.between(spec.last_good.ingredients, result.ingredients)
    # The tools that apply patches come and go with them.
    changes = [each for each in changes if each.kind != "tool" or None not in (each.old, each.new)]
    return changes[0] if len(changes) == 1 and changes[0].kind == "patch" and changes[0].name else None


def _bisect_changes(
    spec: BuildSpec, trouble: _Trouble, found: Bisection, seconds: float, reporter: Reporter
) -> bool:
    """Updates `found`. Returns False if the time ran out."""
    request = replace(spec.variant.request(spec.commits), exact=False, skip=[Path(spec.directory)])
    deadline, problems = time.monotonic() + seconds, []
    for question in _questions(request, trouble.old, trouble.new):
        where = {"source": question.source} if question.source else {"series": question.series}
        subject = " ".join(*where.items())
        reporter.note(f"searching {subject} for the culprit")
        question = question._replace(
            figure=found.figure or "",
            limits=Limits(spec.variant.speed.time_limit),
            later_is_good=True,  # or an older failure would hide tonight's new one
            seconds=max(deadline - time.monotonic(), 0.001),
        )
        others = {name: ref for name, ref in request.refs.items() if name != question.source}
        try:
            report = bisect(replace(request, refs=others), question, reporter)
        except KitbuildError as error:
            problems.append(f"in {subject}, {error.message}")
            continue
        if len(report["suspects"]) == 1 and (report["culprit"] or report["out_of_time"]):
            [culprit] = report["suspects"]
            found.confirmed = bool(report["confirmed"])
            found.culprit = {**where, **culprit}
            found.text = f"culprit: {describe(culprit)} of {subject}{_remark(report, trouble.regression)}"
            return found.confirmed
        if report["out_of_time"]:
            found.text = f"no culprit: the time limit ended the search in {subject}{_suspects(report)}"
            return False
        problems.append(f"in {subject}, {report['problem']}{_suspects(report)}")
    if gone := sorted({name for name, _ in {*trouble.old.patches} - {*trouble.new.patches}}):
        problems.append(f"{abbreviated(gone)} was edited or removed, and its old version is not searched")
    found.text = f"no culprit: {'; '.join(problems) or 'no git source or patch series has changed'}"
    return True


def _questions(request: Request, old: BuildInputs, new: BuildInputs) -> Iterator[Question]:
    """One for each git source and series that changed. In each, all other inputs stay as they are tonight."""
    for name, source in new.sources.items():
        if (before := old.sources.get(name)) and "" != before.commit != source.commit != "":
            yield Question(source=name, good=before.commit, bad=source.commit)
    changed = {name for name, _ in {*new.patches} - {*old.patches}}
    for prefix, job in Job.resolve(request).stack().items():
        patches: dict[str, list[str]] = {}
        for each in Preparer(job).operations:
            if isinstance(each.entry, Series):
                patches.setdefault(each.entry.series, []).append(each.input.name)
        for series, names in patches.items():
            if firsts := [at for at, name in enumerate(names) if prefix + name in changed]:
                yield Question(series=prefix + series, good=["", *names][firsts[0]])


def _remark(report: Report, regression: Regression | None) -> str:
    if not report["confirmed"]:
        return "; the time limit left it unconfirmed"
    if not regression:
        return ""
    cost = 100 * (1 - report["figure"]["speedup"])
    rest = ", so most of the loss has other causes" if cost < regression.drop_percent / 2 else ""
    return f"; it costs {cost:.0f}%{rest}"


def _suspects(report: Report) -> str:
    if len(suspects := report["suspects"]) < 2:
        return ""
    return f" ({counted(len(suspects), 'suspect')}, from {describe(suspects[0])} to {describe(suspects[-1])})"
