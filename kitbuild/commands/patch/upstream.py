"""Fetches the part of a recipe that its patches depend on. Nothing else has to be on this host."""

from __future__ import annotations

import dataclasses
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from kitbuild.core.events import Reporter
from kitbuild.engine.job import Job
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.request import Request
from kitbuild.patching import Patch
from kitbuild.recipe.model import AnyPreparation, Copy, PatchFile
from kitbuild.recipe.variables import for_display, strip_work_prefix
from kitbuild.sources.fetching import OnlyMatchesNothing
from kitbuild.trees.tree import Tree


class Upstream:
    """A recipe's sources, as the patch commands need them. The lock file is read but never written."""

    def __init__(self, job: Job) -> None:
        self.job, self.recipe = job, job.plan.recipe
        self.left_out: list[Copy] = []  # copies whose files are not on this host

    @classmethod
    def of(cls, request: Request, reporter: Reporter) -> Upstream:
        return cls(Job.resolve(dataclasses.replace(request, write_lock=False), reporter))

    def open(
        self, steps: Sequence[AnyPreparation], directories: Sequence[str], scratch: Path
    ) -> tuple[Preparer, Tree]:
        """Returns the source tree, and a preparer for those `steps` that affect `directories`."""
        kept, wanted = self._needed(steps, directories)
        job, overridden = self.job, self.job.sources.options.overrides
        unneeded = [
            name
            for name in self.recipe.sources
            if not overridden(name) and not any(_overlap(name, each) for each in wanted)
        ]
        job = job.with_plan(job.plan.with_recipe(prepare=kept)).without_sources(unneeded)
        widened: set[str] = set()
        while True:
            preparer = Preparer(job)
            try:
                tree = preparer.source_tree(scratch)
            except OnlyMatchesNothing as error:
                # The recipe's `only` lists the files of its own version, and another version may move them.
                name = error.details["source"]
                if name not in job.own_flags.sources or name in widened:
                    raise
                job.reporter.warn(f"{error.message}; continuing, but a build needs `only` changed")
                below = [each[len(name) :].strip("/") for each in wanted if _overlap(name, each)]
                source = replace(self.recipe.sources[name], only=below if all(below) else [])
                origin = job.sources.options.origin(name, source)
                job = job.with_sources(job.sources.with_origins({name: origin}, {}))
                widened.add(name)
            else:
                return preparer, tree

    def patches(self, at: int) -> list[Patch]:
        """Those of one `prepare` entry. A source is fetched only if it has the patch."""
        job, steps = self.job, self.recipe.prepare
        operations = Preparer(job.with_plan(job.plan.with_recipe(prepare=[steps[at]]))).operations
        if not isinstance(step := steps[at], PatchFile) or operations[0].patch:
            return [each.patch for each in operations if each.patch]
        with job.cache.in_use(), job.cache.scratch() as scratch:
            preparer, tree = self.open(steps[:at], [strip_work_prefix(step.patch)], scratch)
            preparer.apply_all(tree)
            return [preparer.patch_of(tree, operations[0])]

    def left_out_at(self, path: str) -> Copy | None:
        """The skipped copy that would have put files at `path`."""
        return next((copy for copy in reversed(self.left_out) if _overlap(copy.to, path)), None)

    def how_to_supply(self, copy: Copy) -> str:
        """Names the option or source that gives a skipped copy its files."""
        origin, plan = _origin(copy), self.job.plan
        if not os.path.isabs(origin):
            name = origin.partition("/")[0]
            flag = f"--use {name}=KIT" if name in self.job.needs else f"--source {name}=PATH"
            return f"Give its files with {flag}."
        for name, option in self.recipe.options.items():
            if option.is_path and (value := plan.options.get(name)) and _overlap(value, origin):
                return f"Give its directory with -o {name}=DIR. {option.hint}".strip()
        return "Install it, or check the path in the recipe."

    def _needed(
        self, steps: Sequence[AnyPreparation], directories: Sequence[str]
    ) -> tuple[list[AnyPreparation], list[str]]:
        """The steps to run, and every path that they read."""
        wanted = list(directories)
        kept: list[AnyPreparation] = []
        for step in reversed(steps):
            written = step.to if isinstance(step, Copy) else step.directory
            if not any(_overlap(written, each) for each in wanted):
                continue
            if isinstance(step, Copy) and self._lacks(step):
                self.left_out.append(step)
                self.job.reporter.warn(
                    f"continuing without {for_display(step.copy)}, which is not on this host"
                )
                continue
            kept.insert(0, step)
            if isinstance(step, Copy):
                wanted.append(_origin(step))
            else:
                wanted += [
                    step.directory,
                    *([strip_work_prefix(step.patch)] if isinstance(step, PatchFile) else []),
                ]
        return kept, wanted

    def _lacks(self, step: Copy) -> bool:
        origin = _origin(step)
        if os.path.isabs(origin):
            return not os.path.exists(origin)
        return origin.partition("/")[0] in {*self.job.absent_sources(), *self.job.needs}


def _origin(step: Copy) -> str:
    """The path that a copy reads from, up to its first wildcard."""
    return re.sub(r"/?[^/]*[*?[].*", "", strip_work_prefix(step.copy))


def _overlap(one: str, other: str) -> bool:
    """Whether one of two paths contains the other."""
    first, second = (posixpath.normpath(posixpath.join("work", each)) + "/" for each in (one, other))
    return first.startswith(second) or second.startswith(first)
