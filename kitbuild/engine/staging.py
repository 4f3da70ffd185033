"""Brings a work directory to the point where its steps can run."""

from __future__ import annotations

from kitbuild.core.report import counted
from kitbuild.engine import artifacts, worktree
from kitbuild.engine.decision import Decision
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Inputs
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.workdir import State, WorkDir
from kitbuild.recipe.model import Copy
from kitbuild.trees.tree import Tree


def stage(
    job: Job, preparer: Preparer, directory: WorkDir, old: State | None, inputs: Inputs, decision: Decision
) -> tuple[State, Decision]:
    """Also returns the decision, which a damaged record of the tree turns into a clean build."""
    record = None
    keeps_tree = old is not None and decision.action != "clean"
    if old and keeps_tree and not (old.prepared and old.inputs.tree_key == inputs.tree_key):
        record = worktree.load_record(directory.tree_record)
        if record is None:
            keeps_tree, decision = False, Decision("clean", ["the record of the work directory is damaged"])
    job.reporter.note(f"{decision.headline}: {'; '.join(decision.reasons[:6])}")
    wanted = job.plan.recipe.artifacts
    state = (
        _continued(old, inputs, decision, wanted)
        if old and keeps_tree
        else State(inputs=inputs, artifacts=wanted)
    )
    if not keeps_tree or record is not None:
        with job.cache.scratch() as scratch:
            tree = preparer.source_tree(scratch)
            with job.reporter.task("prepare the tree") as task:
                # Every patch is known to apply before the earlier tree is touched.
                state.patches = preparer.apply_all(tree)
                state.patched = sorted(preparer.patched & tree.nodes.keys())
                if record is None:
                    directory.empty()
                    touched = worktree.write_tree(tree, directory.work, directory.tree_record)
                else:
                    touched = _update(tree, directory, state, record, decision)
                task.outcome = (
                    f"{counted(len(state.patches), 'patch', 'patches')}, {counted(touched, 'file')} touched"
                )
        state.prepared, state.artifacts = True, wanted
    directory.save(state)
    return state, decision


def _continued(old: State, inputs: Inputs, decision: Decision, wanted: list[Copy]) -> State:
    mode = {"resume": "resumed", "incremental": "incremental"}.get(decision.action, old.mode)
    return State(
        inputs=inputs,
        mode="incremental" if old.mode == "incremental" else mode,
        forced=old.forced or decision.forced,
        prepared=old.prepared,
        done=decision.first_step,
        reached=min(old.reached, len(inputs.steps)),
        patches=old.patches,
        patched=old.patched,
        artifacts=[*old.artifacts, *(each for each in wanted if each not in old.artifacts)],
    )


def _update(tree: Tree, directory: WorkDir, state: State, record: worktree.Record, decision: Decision) -> int:
    state.prepared = False
    directory.save(state)
    touched = worktree.update_tree(
        tree, directory.work, directory.tree_record, record, keep_edits=decision.forced
    )
    artifacts.delete_built(state.artifacts, directory, tree.nodes)
    return touched
