"""Searches for the commit or patch behind tonight's failure or slowdown."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from kitbuild.commands.bisect.ranges import describe
from kitbuild.commands.bisect.search import Question, bisect
from kitbuild.commands.compare import inputs
from kitbuild.commands.compare.inputs import BuildInputs
from kitbuild.commands.compare.rounds import Limits
from kitbuild.commands.nightly.history import Bisection, Regression, Result
from kitbuild.commands.nightly.spec import BuildSpec
from kitbuild.core.errors import BuildError, KitbuildError, PatchError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.files import key_of
from kitbuild.core.report import Report, counted
from kitbuild.engine.job import Job
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit
from kitbuild.recipe.model import Series

_CAUSED_BY_INPUTS = (BuildError.kind, PatchError.kind, VerifyError.kind)


def search(spec: BuildSpec, result: Result, reporter: Reporter) -> None:
    """Sets the result's bisection, if it has a failure or a regression that changed inputs may explain."""
    settings, root = spec.variant.bisect, Path(spec.directory)
    worst = max(result.regressions, key=lambda each: (_is_new(each, result), each.drop_percent), default=None)
    if not settings or not (ends := _ends(spec, result, worst)):
        return
    figure = None if result.failure or not worst else worst.figure
    key = key_of(msgspec.to_builtins([*ends, result.ingredients]), figure)
    earlier = spec.previous.bisection if spec.previous else None
    if earlier and (earlier.confirmed or earlier.key == key) and _is_same_trouble(spec, result, earlier):
        result.bisection = earlier
        return
    result.bisection = Bisection(text="no culprit: the search was interrupted", figure=figure)
    request = replace(spec.variant.request(spec.commits), exact=False, skip=[root])
    deadline, problems = time.monotonic() + settings.time_limit, []
    for question in _questions(request, *ends):
        subject = f"source {question.source}" if question.source else f"series {question.series}"
        reporter.note(f"searching {subject} for the culprit")
        limits, seconds = Limits(spec.variant.speed.time_limit), max(deadline - time.monotonic(), 0.001)
        others = {name: ref for name, ref in request.refs.items() if name != question.source}
        try:
            report = bisect(
                replace(request, refs=others),
                question._replace(figure=figure or "", limits=limits, seconds=seconds),
                reporter,
            )
        except KitbuildError as error:
            problems.append(f"in {subject}, {error.message}")
            continue
        if report["culprit"] or report["out_of_time"]:
            result.bisection = _outcome(report, question, subject, figure, key)
            return
        problems.append(f"in {subject}, {report['problem']}{_suspects(report)}")
    text = "; ".join(problems) or "no git source or patch series has changed"
    result.bisection = Bisection(text=f"no culprit: {text}", figure=figure, key=key)


def _is_new(regression: Regression, result: Result) -> bool:
    return regression.night == result.night and regression.against == "last good kit"


def _ends(
    spec: BuildSpec, result: Result, worst: Regression | None
) -> tuple[BuildInputs, BuildInputs] | None:
    """The inputs of the good build and of tonight's."""
    if result.failure:
        good = spec.last_good.ingredients if spec.last_good else None
        is_searchable = result.failure.kind in _CAUSED_BY_INPUTS
        return (good, result.ingredients) if good and result.ingredients and is_searchable else None
    if not (worst and worst.kit and result.kit):
        return None
    old, new = (
        inputs.of_kit(Kit.open(Path(spec.directory, kit)).manifest) for kit in (worst.kit, result.kit)
    )
    return old, new


def _is_same_trouble(spec: BuildSpec, result: Result, earlier: Bisection) -> bool:
    if result.failure:
        return bool(spec.previous and spec.previous.failure and result.failure.is_like(spec.previous.failure))
    is_still_slow = earlier.figure in {each.figure for each in result.regressions}
    return is_still_slow and not any(_is_new(each, result) for each in result.regressions)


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


def _outcome(report: Report, question: Question, subject: str, figure: str | None, key: str) -> Bisection:
    if len(report["suspects"]) != 1:
        return Bisection(
            text=f"no culprit: the time limit ended the search in {subject}{_suspects(report)}", figure=figure
        )
    [culprit], confirmed = report["suspects"], report["confirmed"]
    where = {"source": question.source} if question.source else {"series": question.series}
    doubt = "" if confirmed else "; the time limit left it unconfirmed"
    return Bisection(
        text=f"culprit: {describe(culprit)} of {subject}{doubt}",
        culprit={**where, **culprit},
        confirmed=confirmed,
        figure=figure,
        key=key if confirmed else "",
    )


def _suspects(report: Report) -> str:
    if not (suspects := report["suspects"]):
        return ""
    first, last = describe(suspects[0]), describe(suspects[-1])
    return f" ({counted(len(suspects), 'suspect')}, from {first} to {last})" if suspects[1:] else ""
