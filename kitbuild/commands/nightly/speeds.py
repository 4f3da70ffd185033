"""Confirms slowdowns, by comparing tonight's kit with the last good one and with the baseline."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from kitbuild.commands.compare.rounds import Figure, Limits
from kitbuild.commands.compare.running import measure, running
from kitbuild.commands.nightly.history import Regression, Result
from kitbuild.commands.nightly.spec import BuildSpec
from kitbuild.core.arch import host_arch
from kitbuild.core.errors import KitbuildError
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import MASK
from kitbuild.kit.kit import Kit

Against = Literal["last good kit", "baseline"]
_INTERRUPTED = "the comparison of speeds was interrupted"


class _NotCompared(KitbuildError):
    """The message says why."""


def compare(spec: BuildSpec, result: Result, reporter: Reporter) -> None:
    """Sets the result's regressions, speed notes and baseline."""
    assert result.kit
    root, good, chosen = Path(spec.directory), spec.last_good, spec.variant.baseline
    kit = Kit.open(root / result.kit)
    if not result.figures or kit.manifest.arch != host_arch():
        return
    if spec.pin or not (good or chosen):
        result.baseline = result.kit
        return
    result.baseline = chosen or _own_baseline(spec, kit) or result.kit
    references: dict[Against, str | None] = {
        "last good kit": good.kit if good else None,
        "baseline": result.baseline,
    }
    if good and good.key == result.key:
        # An unchanged kit is still slow. Only a new baseline, or a comparison that failed, needs a new one.
        is_settled = good.baseline == result.baseline and not good.speed_notes
        result.regressions = [each for each in good.regressions if is_settled or each.against != "baseline"]
        references = {} if is_settled else {"baseline": result.baseline}
    figures: dict[str, list[Figure]] = {result.kit: []}
    result.speed_notes.append(_INTERRUPTED)  # this stays if Slurm kills the job
    for against, path in references.items():
        if path and path not in figures:
            try:
                figures[path] = _figures(spec, root / path, kit, against, reporter)
            except KitbuildError as error:
                figures[path] = []
                result.speed_notes.append(
                    f"not compared with the {against}: {' '.join(error.message.split())}"
                )
            _judge(result, figures[path], against, path, _line(spec))
    result.speed_notes.remove(_INTERRUPTED)
    against_baseline = figures.get(result.baseline, [])
    totals = {each.title: round(100 * (1 - each.speedup), 1) for each in against_baseline if each.speedup}
    for regression in result.regressions:
        regression.total_percent = totals.get(regression.figure, regression.total_percent)
    # After a real gain, a slide back to the old speed must show.
    has_gained = any(each.side_of(1 / _line(spec)) > 0 for each in against_baseline)
    if has_gained and not chosen and not any(each.verdict == "slower" for each in against_baseline):
        result.baseline = result.kit


def _own_baseline(spec: BuildSpec, kit: Kit) -> str | None:
    """The pinned kit, or else the last good one, if it is still there and has a figure of tonight's."""
    good = spec.last_good
    for path in filter(None, [good.baseline, good.kit] if good else []):
        if path.startswith("kits/") and (directory := Path(spec.directory, path)).is_dir():
            with suppress(KitbuildError):
                if _figure_names(Kit.open(directory)) & _figure_names(kit):
                    return path
    return None


def _figure_names(kit: Kit) -> set[tuple[str, str]]:
    return {(check.name, name) for check in kit.manifest.checks for name in check.figures}


def _line(spec: BuildSpec) -> float:
    """The speed-up below which a slowdown is reported."""
    return 1 - spec.variant.speed.threshold_percent / 100


def _figures(spec: BuildSpec, path: Path, kit: Kit, against: Against, reporter: Reporter) -> list[Figure]:
    variant, reference = spec.variant, Kit.open(path)
    if reference.manifest.key == kit.manifest.key:
        return []
    if reference.manifest.arch != kit.manifest.arch:
        raise _NotCompared(f"it is for {reference.manifest.arch}")
    reference.require_intact()
    reporter.note(f"comparing the speed with the {against}")
    secrets = {
        name: value for name, value in variant.options.items() if kit.manifest.options.get(name) == MASK
    }
    limits = Limits(variant.speed.time_limit, is_clear=lambda figure: _is_clear(figure, _line(spec)))
    request = replace(variant.request(), options=secrets)
    with (
        running(reference, "the earlier kit", request, Reporter()) as earlier,
        running(kit, "the kit", request, Reporter()) as later,
    ):
        figures, problem = measure(earlier, later, limits, reporter)
    if problem:
        raise _NotCompared(problem)
    return figures


def _is_clear(figure: Figure, line: float) -> bool:
    """A drop of just the threshold never leaves that line, so a narrow interval is clear too."""
    is_narrow = figure.low and figure.high and figure.high / figure.low < 1 + (1 - line) / 2
    return bool(figure.side_of(line) or is_narrow)


def _judge(result: Result, figures: list[Figure], against: Against, path: str, line: float) -> None:
    known = {each.figure for each in result.regressions}
    for figure in (each for each in figures if each.title not in known and each.speedup):
        assert figure.speedup
        if figure.verdict == "slower" and figure.speedup <= line:
            result.regressions.append(_regression(figure, result.night, against, path))
        elif not _is_clear(figure, line):
            result.speed_notes.append(f"unclear against the {against}: {figure.title} has {figure.text}")


def _regression(figure: Figure, night: str, against: Against, path: str) -> Regression:
    assert figure.speedup and figure.low and figure.high
    drop, least, most = (100 * (1 - each) for each in (figure.speedup, figure.high, figure.low))
    return Regression(
        figure=figure.title,
        night=night,
        value=figure.b,
        usual=figure.a,
        drop_percent=round(drop, 1),
        noise_percent=round((most - least) / 2, 1),
        text=f"{figure.title} lost {drop:.0f}% ({least:.0f}% to {most:.0f}%) against the {against}, "
        f"from {figure.a:g} to {figure.b:g}",
        against=against,
        total_percent=round(drop, 1),
        kit=path,
    )
