"""`kitbuild patch check`: reports whether each patch applies, without compiling anything."""

from __future__ import annotations

import posixpath
from typing import Any

import msgspec

from kitbuild import patching
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import HostError, PatchError
from kitbuild.core.events import Reporter
from kitbuild.engine.graph import naming
from kitbuild.engine.prepare import Operation, Preparer
from kitbuild.engine.request import Request
from kitbuild.patching.application import paths_of
from kitbuild.recipe.model import Copy, PatchFile, Series
from kitbuild.recipe.variables import for_display, strip_work_prefix
from kitbuild.trees.index import join
from kitbuild.trees.tree import Tree

_PASSING_VERDICTS = ("applies", "offset")
_DEFAULT_FUZZ = 2  # the default of GNU patch and quilt


def check(request: Request, reporter: Reporter) -> dict[str, Any]:
    stack, reports = Upstream.of(request, reporter).job.stack(), []
    for job in stack.values():
        with naming(job, len(stack)):
            reports.append(_check(Upstream(job), job.reporter))
    return {**reports[-1], "needs": reports[:-1], "exit_code": max(each["exit_code"] for each in reports)}


def _check(upstream: Upstream, reporter: Reporter) -> dict[str, Any]:
    steps = upstream.recipe.prepare
    patch_steps = {at: step for at, step in enumerate(steps) if not isinstance(step, Copy)}
    directories = [step.directory for step in patch_steps.values()]
    patches: list[dict[str, Any]] = []
    failed: list[tuple[str, set[str]]] = []  # each patch that did not apply, and all of its paths
    with upstream.job.cache.in_use(), upstream.job.cache.scratch() as scratch:
        preparer, tree = upstream.open(steps[: max(patch_steps, default=-1) + 1], directories, scratch)
        for operation in preparer.operations:
            if isinstance(step := operation.entry, Copy):
                try:
                    preparer.apply(tree, operation)
                except PatchError as error:  # the patches that need its files report the failure
                    reporter.warn(error.message)
            else:
                verdict, paths = _verdict(preparer, tree, operation, step)
                patches.append(_with_likely_causes(verdict, paths, failed, upstream))
                if verdict["verdict"] == "conflicts":
                    failed.append((verdict["name"], paths))
    problems = {each["verdict"] for each in patches}.difference(_PASSING_VERDICTS)
    failure = HostError if problems == {"unchecked"} else PatchError
    return {
        "recipe": upstream.recipe.name,
        "sources": msgspec.to_builtins(preparer.job.sources.records()),
        "patches": patches,
        "exit_code": failure.exit_code if problems else 0,
    }


def _verdict(
    preparer: Preparer, tree: Tree, operation: Operation, step: Series | PatchFile
) -> tuple[dict[str, Any], set[str]]:
    """The verdict, and the paths of a patch that failed.

    A patch that needs fuzz is applied with it, so that later patches are checked against its result.
    """
    about: dict[str, Any] = {
        "name": operation.patch.name if operation.patch else for_display(getattr(step, "patch", "")),
        "verdict": "conflicts",
        "series": step.series if isinstance(step, Series) else None,
        "in": step.directory,
        "fuzz": 0,
        "hunks": [],
        "excluded": [],
        "cause": None,
        "message": "",
        "hint": "",
    }
    origin = strip_work_prefix(step.patch).partition("/")[0] if isinstance(step, PatchFile) else ""
    if origin in preparer.job.needs:
        message, hint = f"it is in the kit of need {origin}", f"Give that kit with --use {origin}=KIT."
        return {**about, "verdict": "unchecked", "message": message, "hint": hint}, set()
    patch = None
    try:
        patch = preparer.patch_of(tree, operation)
        applied = _apply_with_least_fuzz(tree, preparer.patch_dir(tree, step), patch)
    except PatchError as error:
        cause = error.details.get("cause", "missing")
        return {
            **about,
            "verdict": "already-applied" if cause == "already-applied" else "conflicts",
            "hunks": error.details.get("hunks", []),
            "cause": cause,
            "message": error.message,
            "hint": error.hint,
        }, paths_of(tree, step.directory, patch) if patch else {strip_work_prefix(getattr(step, "patch", ""))}
    remedy = f"Check where it applied. Then set `fuzz: {applied.fuzz}`, or use `kitbuild patch rebase`."
    return {
        **about,
        "verdict": "needs-fuzz" if applied.fuzz else "offset" if applied.offset else "applies",
        "fuzz": applied.fuzz,
        "hunks": list(applied.hunks),
        "excluded": list(applied.excluded),
        "message": "\n".join([*applied.notes, *(f"{name}: excluded" for name in applied.excluded)]),
        "hint": remedy if applied.fuzz > patch.fuzz else "",
    }, set()


def _apply_with_least_fuzz(tree: Tree, directory: str, patch: patching.Patch) -> patching.PatchResult:
    try:
        return patching.apply(tree, directory, patch._replace(fuzz=0))
    except PatchError as exact:
        if exact.details["cause"] not in ("conflict", "whitespace", "bom") and not patch.fuzz:
            raise
        try:
            return patching.apply(tree, directory, patch._replace(fuzz=max(patch.fuzz, _DEFAULT_FUZZ)))
        except PatchError as fuzzy:
            raise (fuzzy if fuzzy.details["cause"] == "ambiguous" else exact) from None


def _with_likely_causes(
    verdict: dict[str, Any], paths: set[str], failed: list[tuple[str, set[str]]], upstream: Upstream
) -> dict[str, Any]:
    """Names the earlier failed patches and the skipped copies that may have caused a conflict."""
    if verdict["verdict"] != "conflicts":
        return {**verdict, "after": []}
    files = {posixpath.normpath(join(verdict["in"], hunk["file"])) for hunk in verdict["hunks"]}
    after = [name for name, its_paths in failed if its_paths & files]
    if after:
        verdict["hint"] += f" It may also just need {', '.join(after)}, which did not apply."
    only_missing = verdict["cause"] in ("missing", "strip") and all(
        hunk["cause"] == "missing" for hunk in verdict["hunks"]
    )
    lacking = [upstream.left_out_at(path) for path in sorted(files or paths)]
    if only_missing and lacking and lacking[0] and all(lacking):
        copy = for_display(lacking[0].copy)
        return {
            **verdict,
            "verdict": "unchecked",
            "after": after,
            "message": f"{verdict['name']} needs files that come from {copy}",
            "hint": f"It could not be checked without {copy}, which is not on this host. "
            + upstream.how_to_supply(lacking[0]),
        }
    return {**verdict, "after": after}
