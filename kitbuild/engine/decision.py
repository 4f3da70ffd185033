"""Decides how much of an earlier build can be kept. It depends only on the saved state and cache keys."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from kitbuild.core.errors import UsageError
from kitbuild.core.report import abbreviated
from kitbuild.engine.keys import Input, Inputs, changes, describe_change, tree_changes
from kitbuild.engine.request import Request
from kitbuild.engine.workdir import State
from kitbuild.recipe.model import Recipe

Action = Literal["nothing", "restore", "download", "collect", "resume", "incremental", "clean"]
HEADLINES = {
    "nothing": "nothing to do",
    "restore": "copy the kit from the cache",
    "download": "download the kit and run its checks; no build step runs",
    "collect": "collect the artifacts and run the checks; no build step runs",
    "resume": "resume",
    "incremental": "incremental build",
    "clean": "clean build",
}


class Decision(NamedTuple):
    """What a build must do, why, and at which step it starts."""

    action: Action
    reasons: list[str]
    first_step: int = 0
    forced: bool = False  # the work directory is reused only because of --resume
    caveats: Sequence[str] = ()  # new reasons why a clean build may give other files

    @property
    def headline(self) -> str:
        return HEADLINES[self.action]


def decide(state: State | None, inputs: Inputs, request: Request, recipe: Recipe) -> Decision:
    if request.clean:
        return Decision("clean", ["a clean build was requested"])
    if state is None:
        return Decision("clean", ["there is no earlier build with these options"])
    if state.edited and not request.resume:
        raise UsageError(
            f"prepared files were edited by hand ({abbreviated(state.edited)}), "
            "so the work directory is not what the recipe describes",
            "Use --resume to build with the edits, or --clean to discard them.",
        )
    old = state.inputs
    in_tree = tree_changes(old.tree, inputs.tree) or ([] if state.prepared else ["preparing was interrupted"])
    in_host, caveats = _host_changes(state, inputs)
    edited = _edited_steps(state, inputs)
    obstacles = [*in_host, *(_step_changes(old.steps, inputs.steps) if edited else ())]
    obstacles += filter(None, [state.damaged, "prepared files were edited by hand" if state.edited else ""])
    if recipe.incremental:  # build systems do not track what they find on a search path
        obstacles += changes(*([each for each in side.tree if each.kind == "need"] for side in (old, inputs)))
    unfinished = slice(state.done, state.done + 1)
    if state.partial and old.step_keys[unfinished] != inputs.step_keys[unfinished]:
        caveats.append(f"{old.steps[state.done].label} wrote files before it was changed or removed")
    if request.wants_exact and (caveats or not state.exact):
        causes = [*state.caveats, *caveats] or ["the tree was updated in place"]
        obstacles += [f"{cause}, and this build must be exact" for cause in causes]
    if (
        recipe.incremental
        and state.mode == "incremental"
        and any(each not in state.artifacts for each in recipe.artifacts)
    ):
        in_tree = in_tree or ["the artifacts changed, and could match files of an earlier build"]

    if not obstacles and not in_tree:
        if state.done == len(inputs.steps):
            return Decision("collect", _after_steps(old, inputs), state.done, caveats=caveats)
        reasons = [*_step_changes(old.steps, inputs.steps), f"resuming at {inputs.steps[state.done].label}"]
        return Decision("resume", reasons, state.done, caveats=caveats)
    if not obstacles and recipe.incremental and not request.wants_exact:
        return Decision("incremental", in_tree, caveats=caveats)
    reasons = list(dict.fromkeys([*in_tree, *obstacles]))
    if not request.resume:
        return Decision("clean", reasons)
    again = in_tree or (state.complete and (in_host or state.edited))
    first = 0 if again else min([state.done, len(inputs.steps), *edited])
    return Decision("resume", [*reasons, "--resume keeps the tree"], first, forced=True)


def _host_changes(state: State, inputs: Inputs) -> tuple[list[str], list[str]]:
    """Returns the changes that need a clean build, and those that only make the kit inexact."""
    old = state.inputs
    both = {each.name for each in old.programs} & {each.name for each in inputs.programs}
    found = changes(*([each for each in side.programs if each.name in both] for side in (old, inputs)))
    if state.tuned and old.processor != inputs.processor:
        found.append("the processor changed, and the build is tuned to it")
    if state.done < len(inputs.steps) and set(old.host) <= set(inputs.host):
        # Only additions, such as a tool that the unfinished step lacked. Earlier steps might have used it.
        added = changes(old.host, inputs.host) if state.reached else []
        return found, [f"{each}, and steps had already run without it" for each in added]
    return list(dict.fromkeys([*changes(old.host, inputs.host), *found])), []


def _edited_steps(state: State, inputs: Inputs) -> list[int]:
    """Returns the indexes of the steps that changed after they had finished in the work directory."""
    old, new = state.inputs.step_keys, inputs.step_keys
    return [i for i in range(state.reached) if i != state.done and old[i : i + 1] != new[i : i + 1]]


def _step_changes(old: Sequence[Input], new: Sequence[Input]) -> Iterator[str]:
    """Matches the steps by key, so that an inserted step does not make the later ones look changed."""
    matcher = difflib.SequenceMatcher(
        None, [each.key for each in old], [each.key for each in new], autojunk=False
    )
    for how, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if how == "equal":
            continue
        before, after = old[old_start:old_end], new[new_start:new_end]
        same_names = {each.name for each in before} & {each.name for each in after}
        yield from (f"{each.label} changed" for each in after if each.name in same_names)
        rest = ([each for each in side if each.name not in same_names] for side in (before, after))
        for one, other in zip_longest(*rest):
            yield f"{(other or one).label} {describe_change(one, other)}"


def _after_steps(old: Inputs, new: Inputs) -> list[str]:
    reasons = ["the artifacts changed"] if old.artifacts != new.artifacts else []
    reasons += ["the checks changed"] if old.checks != new.checks else []
    reasons += ["the audit's rules or patchelf changed"] if old.audit != new.audit else []
    return reasons or ["the steps are done, and there is no verified kit"]
