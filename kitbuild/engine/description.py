"""The part of a manifest that comes from the request. Two requests for the same files can differ in it."""

from __future__ import annotations

import os

from msgspec.structs import asdict, replace

from kitbuild.core.redaction import MASK, redacted
from kitbuild.engine import needs
from kitbuild.engine.job import Job
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import Description, Overrides, Selection
from kitbuild.kit.stored_recipe import StoredRecipe


def description_of(job: Job) -> Description:
    plan, sources, flags = job.plan, job.sources, job.own_flags
    overrides = Overrides(
        dict(sources.options.replaced),
        dict(sources.options.refs),
        sorted(set(flags.waive)),
        [f"{source}={os.path.basename(file)}" for source, file in flags.patches],
        dict(flags.env),
        _changed_needs(job),
    )
    return Description(
        name=plan.recipe.name,
        version=plan.recipe.version,
        summary=plan.recipe.summary,
        license=plan.recipe.license,
        options=plan.secrets.public_options(plan.options),
        selection=selection_of(job),
        overrides=redacted(overrides),
        sources=sources.records(),
        verification=StoredRecipe.of(plan),
        needs=job.need_records(),
    )


def described(kit: Kit, job: Job) -> Kit:
    """Returns the same kit, with this job's name, options and source addresses in its manifest."""
    wanted = description_of(job)
    # The signature is worth more than this host's addresses for the same sources.
    if kit.is_signed and wanted.is_like(kit.manifest):
        return kit
    return Kit(kit.path, replace(kit.manifest, **asdict(wanted)))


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


def _changed_needs(job: Job) -> list[str]:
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
