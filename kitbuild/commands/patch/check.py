"""`kitbuild patch check`: reports whether each patch applies, without compiling anything."""

from __future__ import annotations

from typing import Any

import msgspec

from kitbuild import patching
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import PatchError
from kitbuild.core.events import Reporter
from kitbuild.engine.prepare import Operation, Preparer
from kitbuild.engine.request import Request
from kitbuild.recipe.model import Copy, PatchFile, Series
from kitbuild.recipe.variables import for_display
from kitbuild.trees.index import join
from kitbuild.trees.tree import Tree

_PASSING_VERDICTS = ("applies", "offset")
_DEFAULT_FUZZ = 2  # the default of GNU patch and quilt


def check(request: Request, reporter: Reporter) -> dict[str, Any]:
    upstream = Upstream(request, reporter)
    steps = upstream.recipe.prepare
    patch_steps = {at: step for at, step in enumerate(steps) if not isinstance(step, Copy)}
    directories = [step.directory for step in patch_steps.values()]
    patches: list[dict[str, Any]] = []
    with upstream.job.cache.in_use(), upstream.job.cache.scratch() as scratch:
        preparer, tree = upstream.open(steps[: max(patch_steps, default=-1) + 1], directories, scratch)
        for operation in preparer.operations:
            if isinstance(step := operation.entry, Copy):
                try:
                    preparer.apply(tree, operation)
                except PatchError as error:  # the patches that need its files report the failure
                    reporter.warn(error.message)
            else:
                verdict = _verdict(preparer, tree, operation, step)
                patches.append(_with_likely_causes(verdict, patches, upstream.left_out))
    return {
        "recipe": upstream.recipe.name,
        "sources": msgspec.to_builtins(preparer.job.sources.records()),
        "patches": patches,
        "exit_code": 0
        if all(each["verdict"] in _PASSING_VERDICTS for each in patches)
        else PatchError.exit_code,
    }


def _verdict(
    preparer: Preparer, tree: Tree, operation: Operation, step: Series | PatchFile
) -> dict[str, Any]:
    """A patch that needs fuzz is applied with it, so that later patches are checked against its result."""
    about: dict[str, Any] = {
        "name": operation.patch.name if operation.patch else for_display(getattr(step, "patch", "")),
        "verdict": "conflicts",
        "series": step.series if isinstance(step, Series) else None,
        "in": step.directory,
        "fuzz": 0,
        "hunks": [],
        "cause": None,
        "message": "",
        "hint": "",
    }
    try:
        patch, directory = preparer.patch_of(tree, operation), preparer.patch_dir(tree, step)
        applied = _apply_with_least_fuzz(tree, directory, patch)
    except PatchError as error:
        cause = error.details.get("cause", "missing")
        return {
            **about,
            "verdict": "already-applied" if cause == "already-applied" else "conflicts",
            "hunks": error.details.get("hunks", []),
            "cause": cause,
            "message": error.message,
            "hint": error.hint,
        }
    remedy = f"Check where it applied. Then set `fuzz: {applied.fuzz}`, or use `kitbuild patch rebase`."
    return {
        **about,
        "verdict": "needs-fuzz" if applied.fuzz else "offset" if applied.offset else "applies",
        "fuzz": applied.fuzz,
        "hunks": list(applied.hunks),
        "message": "\n".join(applied.notes),
        "hint": remedy if applied.fuzz > patch.fuzz else "",
    }


def _apply_with_least_fuzz(tree: Tree, directory: str, patch: patching.Patch) -> patching.PatchResult:
    try:
        return patching.apply(tree, directory, patch._replace(fuzz=0))
    except PatchError as exact:
        if exact.details["cause"] not in ("conflict", "whitespace", "bom") and not patch.fuzz:
            raise
        try:
            return patching.apply(tree, directory, patch._replace(fuzz=max(patch.fuzz, _DEFAULT_FUZZ)))
        except PatchError:
            raise exact from None


def _with_likely_causes(
    verdict: dict[str, Any], earlier: list[dict[str, Any]], left_out: list[Copy]
) -> dict[str, Any]:
    """Names the earlier failed patches and the skipped copies that may have caused a conflict."""
    if verdict["verdict"] != "conflicts":
        return {**verdict, "after": []}
    after = [
        each["name"] for each in earlier if each["verdict"] == "conflicts" and _files(each) & _files(verdict)
    ]
    if after:
        verdict["hint"] += f" It may also just need {', '.join(after)}, which did not apply."
    for copy in left_out if verdict["cause"] in ("missing", "strip") else ():
        paths = _files(verdict) or {join(verdict["in"], "")}
        if any(f"{path}/".startswith(join(copy.to, "") + "/") or copy.to.startswith(path) for path in paths):
            verdict["hint"] = (
                f"It could not be checked without {for_display(copy.copy)}, which is not on this host."
            )
    return {**verdict, "after": after}


def _files(verdict: dict[str, Any]) -> set[str]:
    return {join(verdict["in"], hunk["file"]) for hunk in verdict["hunks"]}
