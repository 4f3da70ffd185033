"""Puts the report of `kitbuild compare` together, and applies --fail-on."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import msgspec

from kitbuild.commands.compare import abi, inputs
from kitbuild.commands.compare.interval import MIN_SAMPLES
from kitbuild.commands.compare.rounds import Figure, Limits
from kitbuild.commands.compare.running import RunningKit, measure, option_names, running
from kitbuild.core.arch import host_arch
from kitbuild.core.errors import FlagError, HostError, VerifyError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user
from kitbuild.core.report import Report, abbreviated, counted
from kitbuild.engine.keys import diff_mappings
from kitbuild.engine.request import Request
from kitbuild.host import facts
from kitbuild.kit import tarball
from kitbuild.kit.kit import Kit

GATES = ("slower", "abi", "results")


class _Run(NamedTuple):
    """What running the checks of both kits gave."""

    results: Sequence[Report] = ()
    figures: Sequence[Figure] = ()
    unmatched: Sequence[str] = ()  # the figures that only one kit has
    not_measured: str = ""  # why there are no figures


def compare(
    paths: Sequence[Path],
    reporter: Reporter,
    limits: Limits,
    *,
    options: Mapping[str, str],
    waive: Sequence[str] = (),
    fail_on: Sequence[str] = (),
) -> Report:
    with tarball.opened(paths[0]) as a, tarball.opened(paths[1]) as b:
        report = _compare(a, b, reporter, limits, options, waive, fail_on)
    for side, path in zip("ab", paths):
        report[side]["kit"] = str(expand_user(path).resolve())
    return report


def _compare(
    a: Kit,
    b: Kit,
    reporter: Reporter,
    limits: Limits,
    options: Mapping[str, str],
    waive: Sequence[str],
    fail_on: Sequence[str],
) -> Report:
    kits = [a, b]
    _check_flags(kits, limits, options, fail_on)
    with (
        reporter.task("compare the files"),
        tempfile.TemporaryDirectory(prefix="kitbuild-compare-") as scratch,
    ):
        for kit in kits:
            kit.require_intact()
        interface = abi.differences(a, b, Path(scratch))
    for label, kit in zip("AB", kits):
        for caveat in kit.manifest.caveats():
            reporter.warn(f"{label}: {caveat}")
    try:
        run = _run(a, b, Request("", options=options, waive=waive), limits, reporter)
    except HostError as error:
        if {*fail_on} - {"abi"}:
            raise
        reporter.warn(f"{error.message}\n{error.hint}")
        run = _Run(not_measured="a kit cannot run on this host")
    failures = [
        f"{gate}: {why}" for gate in dict.fromkeys(fail_on) if (why := _violation(gate, interface, run))
    ]
    return {
        "exit_code": VerifyError.exit_code if failures else 0,
        "a": _description(a),
        "b": _description(b),
        "processor": facts.processor().name,
        "inputs": msgspec.to_builtins(inputs.between_kits(a.manifest, b.manifest)),
        "files": _files(a, b),
        "abi": interface,
        **msgspec.to_builtins(run._asdict()),
        "failures": failures,
    }


def _check_flags(kits: list[Kit], limits: Limits, options: Mapping[str, str], fail_on: Sequence[str]) -> None:
    known = {name for kit in kits for name in option_names(kit)}
    for name in options.keys() - known:
        raise FlagError("-o", f"neither kit has an option '{name}'", spelling_hint(name, known))
    for gate in fail_on:
        if gate not in GATES:
            raise FlagError("--fail-on", f"'{gate}' is not {' or '.join(GATES)}", spelling_hint(gate, GATES))
        least = {"slower": MIN_SAMPLES, "results": 1}.get(gate, 0)
        if limits.runs is not None and limits.runs < least:
            raise FlagError("--fail-on", f"{gate} needs --runs {least} or more", "Raise or remove --runs.")


def _run(a: Kit, b: Kit, request: Request, limits: Limits, reporter: Reporter) -> _Run:
    if limits.runs == 0:
        return _Run(not_measured="--runs is 0")
    with ExitStack() as stack:
        one, other = (
            stack.enter_context(running(kit, label, request, reporter.with_fields(kit=label)))
            for label, kit in zip("AB", (a, b))
        )
        if {a.manifest.arch, b.manifest.arch} != {host_arch()}:
            problem = "a kit is for another architecture, and an emulator's speed says nothing"
            return _Run(_results(one, other), not_measured=problem)
        figures, problem = measure(one, other, limits, reporter)
        keys = {(each.check, each.name) for each in figures}
        unmatched = [": ".join(key) for key in {**one.figures, **other.figures} if key not in keys]
        return _Run(_results(one, other), figures, unmatched if figures else [], problem)


def _results(a: RunningKit, b: RunningKit) -> list[Report]:
    """The checks that did not pass in both kits."""
    return [
        {
            "check": name,
            "a": a.outcomes.get(name, "absent"),
            "b": b.outcomes.get(name, "absent"),
            "problem": b.failures.get(name) or a.failures.get(name),
        }
        for name in {**a.outcomes, **b.outcomes}
        if not a.outcomes.get(name) == b.outcomes.get(name) == "passed"
    ]


def _files(a: Kit, b: Kit) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {"added": [], "removed": [], "changed": []}
    for path, old, new in sorted(diff_mappings(a.manifest.files, b.manifest.files), key=lambda each: each[0]):
        files["added" if old is None else "removed" if new is None else "changed"].append(path)
    return files


def _violation(gate: str, interface: Report, run: _Run) -> str:
    if gate == "abi":
        found = [f"B lacks {counted(len(interface['removed']), 'symbol')}"] if interface["removed"] else []
        found += [f"B lacks {each['a']}" for each in interface["sonames"]]
        found += [f"B needs {each['name']} {each['b']}" for each in interface["floor"] if each["raised"]]
    elif gate == "results":
        found = [f"B fails '{each['check']}'" for each in run.results if each["b"] == "failed"]
    elif run.not_measured:
        found = [f"the speed was not measured, because {run.not_measured}"]
    else:
        found = [f"B is slower in '{each.title}'" for each in run.figures if each.verdict == "slower"]
    return abbreviated(found)


def _description(kit: Kit) -> Report:
    manifest = kit.manifest
    return {
        "name": manifest.name,
        "version": manifest.version,
        "key": manifest.key,
        "exact": manifest.exact,
    }
