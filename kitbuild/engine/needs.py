"""Turns a plan's needs into requests of their own, or into the finished kits that --use supplies."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kitbuild.core.cache import Cache
from kitbuild.core.errors import FlagError, UsageError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit
from kitbuild.recipe import catalog
from kitbuild.recipe.loader import LoadedRecipe
from kitbuild.recipe.model import Recipe
from kitbuild.recipe.plan import Plan


def need_in(flag: str, recipe: Recipe) -> str | None:
    """The need that a flag such as `-o blas.threads=off` is for. A source's own name may have a dot too."""
    need, dot, _ = flag.partition(".")
    return need if dot and need in recipe.needs and flag.partition("/")[0] not in recipe.sources else None


def own_flags(request: Request, recipe: Recipe) -> Request:
    """`recipe` is as written, so it also has the needs that these options turn off."""
    return request.with_names(lambda flag: None if need_in(flag, recipe) else flag)


def check_flags(request: Request, plan: Plan, reporter: Reporter) -> None:
    written = plan.loaded.recipe
    addressed = {need for flag in request.flag_names() if (need := need_in(flag, written))}
    changed = {need_in(flag, written) for flag in replace(request, use={}).flag_names()}
    supplied = own_flags(request, written).use.keys()
    for name in sorted(supplied - written.needs.keys()):
        raise FlagError(
            "--use", f"recipe {written.name} has no need '{name}'", spelling_hint(name, written.needs)
        )
    for name in sorted(name for name in supplied if name in changed):
        raise FlagError(
            "--use", f"the kit for {name} is finished, so no flag can change it", "Remove one of them."
        )
    for name in sorted({*addressed, *supplied} - plan.recipe.needs.keys()):
        reporter.warn(f"need {name} is not used with these options, so its flags are ignored")


def find_recipe(plan: Plan, name: str, project: Path) -> Path:
    need = plan.recipe.needs[name]
    written = plan.need_as_written(name)
    if isinstance(written.value, dict):
        written = written.value["recipe"]
    return catalog.find_named_in(written._replace(value=need.recipe), project, is_need=True)


def request_for(name: str, needed: LoadedRecipe, request: Request, plan: Plan, project: Path) -> Request:
    """The request that builds a need alone. --clean and --resume are only for the recipes that are named."""
    routed = request.with_names(
        lambda flag: flag.partition(".")[2] if need_in(flag, plan.loaded.recipe) == name else None
    )
    return replace(
        routed,
        recipe=catalog.name_of(needed.file, project),
        options={**_options_of(plan, name, needed.recipe), **routed.options},
        out=None,
        clean=False,
        resume=False,
        exact=request.exact or request.clean,
        part_of=request.part_of or request,
    )


def supplied_kit(name: str, request: Request, plan: Plan, cache: Cache, reporter: Reporter) -> Kit:
    kit = Kit.open(expand_user(request.use[name]).resolve())
    kit.require_intact(cache)
    manifest, subject = kit.manifest, f"--use {name}: the kit {kit.path}"
    if manifest.arch != plan.arch:
        raise UsageError(f"{subject} is for {manifest.arch}, not {plan.arch}", "Give a kit for the target.")
    if request.wants_exact and not manifest.exact:
        raise UsageError(f"{subject} {manifest.why_inexact()}", "Build it with --locked.")
    for caveat in manifest.caveats():
        reporter.warn(f"--use {name}: {caveat}")
    if manifest.name not in re.split(r"/|\.yaml$", wanted := plan.recipe.needs[name].recipe):
        reporter.warn(
            f"{subject} is of the recipe {manifest.name}, not {wanted}; "
            "if it lacks a library, the steps may take the host's"
        )
    for option, value in plan.secrets.public_options(plan.recipe.needs[name].options).items():
        if manifest.options.get(option, value) != value:
            reporter.warn(
                f"{subject} has {option}={manifest.options[option]}, and the recipe asks for {value}"
            )
    return kit


def supplied_below(
    kits: Mapping[str, Kit], request: Request, cache: Cache, reporter: Reporter
) -> dict[str, Kit]:
    """The kits that --use gives for the needs of these finished kits."""
    found = {}
    for name, path in request.use.items():
        user, dot, _ = name.partition(".")
        if dot and user in kits:
            found[name] = kit = Kit.open(expand_user(path).resolve())
            kit.require_intact(cache)
            if kit.manifest.files_id not in {each.id for each in kits[user].manifest.needs}:
                raise FlagError(
                    "--use", f"{user} was not built on {kit.path}", "Give the kit that it was built on."
                )
    present = {kit.manifest.files_id for kit in (*kits.values(), *found.values())}
    for name, kit in kits.items():
        for need in (each for each in kit.manifest.needs if each.id not in present):
            reporter.warn(
                f"{name} was built on {need.recipe}, whose files the steps do not get, so they may take the "
                f"host's; add --use {name}.{need.name}=KIT"
            )
    return found


def _options_of(plan: Plan, name: str, needed: Recipe) -> dict[str, str]:
    need = plan.recipe.needs[name]
    for option in need.options:
        if option not in needed.options and not need_in(option, needed):
            raise plan.need_as_written(name).error(
                f"the recipe {needed.name} has no option '{option}'", spelling_hint(option, needed.options)
            )
    paths = {option for option, each in needed.options.items() if each.is_path}
    return {
        option: os.path.abspath(need.locate(value)) if value and option in paths else value
        for option, value in need.options.items()
    }
