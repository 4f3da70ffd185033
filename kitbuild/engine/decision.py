"""Decides how much of an earlier build can be kept. It depends only on the saved state and cache keys."""

from __future__ import annotations

from typing import Literal, NamedTuple

from kitbuild.core.errors import UsageError
from kitbuild.engine.keys import Inputs, changes, describe_change, tree_changes
from kitbuild.engine.request import Request
from kitbuild.engine.workdir import State

Action = Literal["nothing", "restore", "collect", "resume", "incremental", "clean"]
HEADLINES = {
    "nothing": "nothing to do",
    "restore": "copy the kit from the cache",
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

    @property
    def headline(self) -> str:
        return HEADLINES[self.action]


def decide(state: State | None, inputs: Inputs, request: Request, *, incremental: bool) -> Decision:
    if request.clean:
        return Decision("clean", ["a clean build was requested"])
    if state is None:
        return Decision("clean", ["there is no earlier build with these options"])
    if state.edited and not request.resume and not request.wants_exact:
        raise UsageError(
            "prepared files were edited in `kitbuild shell`, so the tree is not what the recipe describes",
            "Use --resume to build with the edits, or --clean to discard them.",
        )
    old = state.inputs
    in_tree = tree_changes(old.tree, inputs.tree) or ([] if state.prepared else ["preparing was interrupted"])
    in_host = changes(old.host, inputs.host)
    if not state.complete and set(old.host) <= set(inputs.host):
        in_host = []  # only additions, such as a tool that the unfinished step lacked
    edited = _edited_steps(state, inputs)
    in_steps = [_describe_step(index, old, inputs) for index in edited]
    obstacles = [*in_host, *in_steps]
    if state.edited:
        obstacles.append("prepared files were edited by hand")
    if state.dirty:
        obstacles.append(f"{old.steps[state.done].label} was killed and may have left half-written files")
    if request.wants_exact and not state.exact:
        obstacles.append("the tree was updated in place, and this build must be exact")

    if not obstacles and not in_tree:
        if state.done == len(inputs.steps):
            return Decision("collect", _after_steps(old, inputs), state.done)
        return Decision("resume", [f"resuming at {inputs.steps[state.done].label}"], state.done)
    if not obstacles and incremental and not request.wants_exact:
        return Decision("incremental", in_tree)
    reasons = [*in_tree, *obstacles]
    if not request.resume:
        return Decision("clean", reasons)
    again = in_tree or (state.complete and (in_host or state.edited))
    first = 0 if again else min([state.done, len(inputs.steps), *edited])
    return Decision("resume", [*reasons, "--resume keeps the tree"], first, forced=True)


def _edited_steps(state: State, inputs: Inputs) -> list[int]:
    """Returns the indexes of the steps that changed after they wrote their output to the work directory."""
    old, new = state.inputs.step_keys, inputs.step_keys
    count = max(len(old), len(new)) if state.reached == len(old) else state.reached
    unfinished = None if state.done == len(old) else state.done
    return [i for i in range(count) if i != unfinished and old[i : i + 1] != new[i : i + 1]]


def _describe_step(index: int, old: Inputs, new: Inputs) -> str:
    before, after = (each.steps[index] if index < len(each.steps) else None for each in (old, new))
    return f"{(after or old.steps[index]).label} {describe_change(before, after)}"


def _after_steps(old: Inputs, new: Inputs) -> list[str]:
    reasons = ["the artifacts changed"] if old.artifacts != new.artifacts else []
    reasons += ["the checks changed"] if old.checks != new.checks else []
    reasons += ["the audit's rules changed"] if old.audit != new.audit else []
    return reasons or ["the steps are done, and there is no verified kit"]
