"""What tells a job's kit from other kits of its recipe, for a host that has no recipe."""

from __future__ import annotations

from kitbuild.core.redaction import MASK
from kitbuild.engine import needs
from kitbuild.engine.job import Job
from kitbuild.kit.manifest import Selection


def selection_of(job: Job) -> Selection:
    free, paths = [], []
    for prefix, each in job.stack().items():
        plan = each.plan
        values = plan.secrets.public_options(plan.options)
        for name, option in plan.recipe.options.items():
            if option.find or name in plan.unkeyed_options or MASK in values.get(name, ""):
                free.append(prefix + name)
            elif option.path:
                paths.append(prefix + name)
    given = job.plan.secrets.public_options({**job.request.options, **job.plan.chosen})
    order = [*job.plan.chosen, *sorted(given)]  # as in the name of its directory
    chosen = {name: given[name] for name in order if name not in free and _is_chosen(job, name)}
    return Selection(chosen, free, paths)


def changed_needs(job: Job) -> list[str]:
    """The flags, apart from options, that changed a need."""
    request, recipe = job.request, job.plan.loaded.recipe
    flags = {
        "--source": request.sources,
        "--ref": request.refs,
        "--patch": dict(request.patches),
        "--env": request.env,
    }
    found = [f"{flag} {name}" for flag in flags for name in flags[flag] if needs.need_in(name, recipe)]
    return sorted([*found, *(f"--use {name}" for name in request.use)])


def _is_chosen(job: Job, option: str) -> bool:
    """The default of a need's option is what the recipe above it gives."""
    need, rest = needs.need_in(option, job.plan.loaded.recipe), option.partition(".")[2]
    if not need:
        return option in job.plan.chosen
    if need not in job.needs:
        return False
    written = job.plan.recipe.needs[need].options
    return (
        written[rest] != job.request.options[option] if rest in written else _is_chosen(job.needs[need], rest)
    )
