"""The part of a recipe that its patches depend on. Nothing else is fetched, or has to be on this host."""

from __future__ import annotations

import dataclasses
import os
import posixpath
import re
from collections.abc import Sequence

from msgspec.structs import replace

from kitbuild.engine.job import Job
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.request import Request
from kitbuild.events import Reporter
from kitbuild.recipe.model import AnyPreparation, Copy, PatchStep, PathSource
from kitbuild.recipe.variables import shown


class Upstream:
    """A recipe's sources for looking at; the lock is read, and never written."""

    def __init__(self, request: Request, reporter: Reporter) -> None:
        self.job = Job(dataclasses.replace(request, write_lock=False), reporter)
        self.recipe = self.job.plan.recipe
        self.left_out: list[Copy] = []  # copies of what this host lacks

    def preparer(self, steps: Sequence[AnyPreparation], folders: Sequence[str]) -> Preparer:
        """For those of `steps` that bear on what `folders` hold in the end. Call it once."""
        wanted = list(folders)
        kept: list[AnyPreparation] = []
        for step in reversed(steps):
            written = step.to if isinstance(step, Copy) else step.folder
            if not any(_overlap(written, each) for each in wanted):
                continue
            if isinstance(step, Copy) and self._lacks(step):
                self.left_out.append(step)
                self.job.reporter.warn(f"going on without {shown(step.copy)}, which is not on this host")
                continue
            kept.insert(0, step)
            if isinstance(step, Copy):
                wanted.append(_origin(step))
            else:
                wanted += [step.folder, *([_in_work(step.patch)] if isinstance(step, PatchStep) else [])]
        given = {*self.job.request.sources, *self.job.request.refs}
        sources = {
            name: source
            for name, source in self.recipe.sources.items()
            if name in given or any(_overlap(name, each) for each in wanted)
        }
        self.job.plan = self.job.plan._replace(recipe=replace(self.recipe, sources=sources, prepare=kept))
        return Preparer(self.job)

    def _lacks(self, step: Copy) -> bool:
        origin = _origin(step)
        if os.path.isabs(origin):
            return not os.path.exists(origin)
        name = origin.partition("/")[0]
        source = self.recipe.sources.get(name)
        if not isinstance(source, PathSource) or name in self.job.request.sources:
            return False
        return not (self.job.plan.folder / os.path.expanduser(source.path)).exists()


def _origin(step: Copy) -> str:
    """The path that a copy takes from, up to its first wildcard."""
    return re.sub(r"/?[^/]*[*?[].*", "", _in_work(step.copy))


def _in_work(path: str) -> str:
    return shown(path).removeprefix("${WORK}/")


def _overlap(one: str, other: str) -> bool:
    """Whether one of two paths holds the other."""
    first, second = (posixpath.normpath(posixpath.join("work", each)) + "/" for each in (one, other))
    return first.startswith(second) or second.startswith(first)
