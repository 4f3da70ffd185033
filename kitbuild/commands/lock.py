"""`kitbuild lock`: pins sources without building."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request


def lock(
    request: Request, recipes: Sequence[str], reporter: Reporter, *, update: bool, only: Sequence[str] = ()
) -> dict[str, Any]:
    """`request` gives the project, options and target for each of `recipes`."""
    names = recipes or sorted(file.parent.name for file in request.project.glob("recipes/*/recipe.yaml"))
    if not names:
        raise UsageError("this project has no recipes of its own", "Name one: kitbuild lock RECIPE")
    pins = []
    for name in names:
        job = Job.resolve(replace(request, recipe=name), reporter)
        with job.cache.in_use():
            updated = {each["name"]: each for each in job.sources.update(only)} if update or only else {}
            for record in job.sources.records():
                if job.sources.origins[record.name].pin_key:
                    pin = record.commit or record.sha256
                    unchanged = {
                        "name": record.name,
                        "kind": record.kind,
                        "old": pin,
                        "new": pin,
                        "changed": False,
                    }
                    pins.append({"recipe": job.plan.recipe.name, **updated.get(record.name, unchanged)})
    return {"lock": str(job.sources.lock.path), "pins": pins}
