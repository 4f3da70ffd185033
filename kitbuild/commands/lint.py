"""Checks a recipe with each choice of its options, without using the network or building."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

from kitbuild import patching
from kitbuild.core import process
from kitbuild.core.arch import ARCHES
from kitbuild.core.errors import KitbuildError, RecipeError, spelling_hint
from kitbuild.engine.hostinfo import check_allowed_rules
from kitbuild.engine.job import Job
from kitbuild.engine.prepare import missing_patches, require_outside_needs
from kitbuild.engine.request import Request
from kitbuild.recipe import catalog, copies, loader
from kitbuild.recipe.document import YamlNode
from kitbuild.recipe.loader import LoadedRecipe
from kitbuild.recipe.model import Copy, PatchFile, PathSource, Series
from kitbuild.recipe.plan import Plan, resolve

_MAX_COMBINATIONS = 64


def lint(file: Path, project: Path) -> list[str]:
    """Raises for what would fail a build, and returns warnings for the rest."""
    loaded = loader.load(file, project)
    for script in loaded.scripts:
        _check_syntax(script)
    warnings: list[str] = []
    for given, arch in itertools.product(_combinations(loaded), ARCHES):
        try:
            plan = resolve(loaded, given, arch=arch, host_arch=arch)
            if plan.recipe.needs:
                Job.resolve(Request(str(file), project, given, target=arch), host_arch=arch, sample=True)
            warnings += [*_check_plan(plan, project), *copies.warnings(plan, project)]
        except KitbuildError as error:
            chosen = " ".join(f"-o {name}={value}" for name, value in given.items())
            error.message += f" (with {chosen})" if chosen else ""
            raise
    if not loaded.recipe.summary:
        warnings.append("there is no `summary` for `kitbuild list`")
    if file.name == "recipe.yaml" and file.parent.name != loaded.recipe.name:
        warnings.append(
            f"the directory is '{file.parent.name}', but kits will be named '{loaded.recipe.name}'"
        )
    return list(dict.fromkeys(warnings))


def _combinations(loaded: LoadedRecipe) -> Iterator[dict[str, str]]:
    """Yields every combination of option choices, or each choice once if there are too many."""
    options = loaded.recipe.options
    choices = {name: list(option.choices) for name, option in options.items() if option.choices}
    base = {name: "1" for name, option in options.items() if option.default is None and not option.find}
    base.update({name: values[0] for name, values in choices.items()})
    if math.prod(map(len, choices.values())) <= _MAX_COMBINATIONS:
        yield from ({**base, **dict(zip(choices, values))} for values in itertools.product(*choices.values()))
    else:
        yield from ({**base, name: value} for name, values in choices.items() for value in values)


def _check_syntax(script: YamlNode) -> None:
    parsed = process.capture(["bash", "-n"], stdin=str(script.value).encode())
    if parsed.status:
        raise script.error(f"bash cannot parse this script: {parsed.text}", "Correct the script.")


def _check_plan(plan: Plan, project: Path) -> list[str]:
    recipe = plan.recipe
    check_allowed_rules(plan)
    top_dirs, warnings = set(recipe.sources), missing_patches(recipe, project)
    for entry in recipe.prepare:
        require_outside_needs(entry, recipe)
        if isinstance(entry, Series):
            patching.read_series(catalog.find_series(entry.series, project, entry.base))
        if isinstance(entry, Copy):
            top_dirs.add(entry.to.partition("/")[0] or "*")
        elif isinstance(entry, (Series, PatchFile)) and "*" not in top_dirs:
            top = entry.directory.partition("/")[0]
            if top and top not in top_dirs:
                raise RecipeError(
                    f"{entry.defined_in}: patches apply in '{top}', which is not a source",
                    spelling_hint(top, top_dirs),
                )
    warnings += [
        f"the source '{name}' is {source.path}, which is not beside the recipe"
        for name, source in recipe.sources.items()
        if isinstance(source, PathSource)
        and not source.path.startswith(("/", "~"))
        and not source.locate(source.path).exists()
    ]
    return (
        warnings if recipe.verify else [*warnings, "there are no `verify` checks, so the kit is not verified"]
    )
