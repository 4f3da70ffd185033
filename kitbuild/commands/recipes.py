"""Implements the recipe commands: `list`, `show` and `lint`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kitbuild.core.errors import KitbuildError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import MASK, is_set
from kitbuild.recipe import catalog, loader
from kitbuild.recipe.plan import Plan, sample_options
from kitbuild.recipe.reader import mapping, to_data
from kitbuild.recipe.variables import for_display, is_secret_option

if TYPE_CHECKING:
    from kitbuild.engine.job import Job
    from kitbuild.engine.request import Request


def listing(project: Path) -> dict[str, Any]:
    recipes = []
    for name, file in catalog.recipes(project.resolve()).items():
        row = {"name": name, "file": str(file), "shipped": catalog.is_shipped(file)}
        try:
            recipe = loader.load(file, project.resolve()).recipe
            recipes.append({**row, "version": recipe.version, "summary": recipe.summary, "error": None})
        except KitbuildError as error:
            recipes.append({**row, "version": "", "summary": "", "error": error.message})
    return {"recipes": recipes}


def show(request: Request, reporter: Reporter | None = None) -> dict[str, Any]:
    from kitbuild.engine.job import Job

    job = Job.resolve(request, reporter, sample=True)
    plan, loaded, given = job.plan, job.plan.loaded, request.options
    options, required = loaded.recipe.options, sample_options(loaded.recipe)
    resolved = for_display(plan.secrets.public(to_data(plan.with_recipe(options={}).recipe)))
    values = for_display(plan.secrets.public_options(plan.options))
    return {
        "name": plan.recipe.name,
        "version": plan.recipe.version,
        "summary": plan.recipe.summary,
        "file": str(loaded.file),
        "extends": [layer.file for layer in loaded.layers[:-1]],
        "defined_in": _defining_files(plan),
        "needs": _needs(job, set()),
        "options": {
            name: {
                "value": values.get(name) if name in given or name not in required else None,
                "default": MASK
                if is_secret_option(name, option) and is_set(option.default or "")
                else option.default,
                "choices": list(option.choices or ()),
                "find": option.find,
                "help": option.help,
                "former": name in loaded.recipe.former_options,
            }
            for name, option in options.items()
        },
        "plan": {
            key: value
            for key, value in resolved.items()
            if key not in ("format", "name", "version", "summary")
        },
    }


def _needs(job: Job, seen: set[Path]) -> list[dict[str, Any]]:
    """A tree, in which a shared need has its own needs only the first time."""
    found = []
    for name, need in job.needs.items():
        plan, is_repeated = need.plan, need.out in seen
        seen.add(need.out)
        found.append(
            {
                "name": name,
                "recipe": plan.recipe.name,
                "version": plan.recipe.version,
                "options": for_display(plan.secrets.public_options(plan.chosen)),
                "repeated": is_repeated,
                "needs": [] if is_repeated else _needs(need, seen),
            }
        )
    return found


def _defining_files(plan: Plan) -> dict[str, Any]:
    """For each section of the plan, the file that last wrote each of its entries."""
    found: dict[str, Any] = {}
    for section, node in plan.loaded.sections.items():
        entries = getattr(plan.recipe, section)
        if isinstance(entries, list):
            found[section] = [entry.defined_in for entry in entries]
        elif isinstance(entries, dict):
            found[section] = {key: each.file for key, each in mapping(node).items() if key in entries}
    return found


def lint_all(names: Sequence[str], project: Path) -> dict[str, Any]:
    """Lints the named recipes. Default: the project's recipes, or the shipped ones if it has none."""
    from kitbuild.commands.lint import lint

    project = project.resolve()
    known = catalog.recipes(project)
    own = [name for name, file in known.items() if not catalog.is_shipped(file)]
    results: list[dict[str, Any]] = []
    for name in names or own or known:
        try:
            results.append(
                {"name": name, "error": None, "warnings": lint(catalog.find_recipe(name, project), project)}
            )
        except KitbuildError as error:
            results.append({"name": name, "error": error.report(), "warnings": []})
    return {
        "recipes": results,
        "exit_code": UsageError.exit_code if any(each["error"] for each in results) else 0,
    }
