"""Loads a nightly file, validates it against its recipes, and expands it into single builds."""

from __future__ import annotations

import itertools
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from string import Template
from typing import Any, NamedTuple, Optional

import msgspec
from msgspec.structs import replace

from kitbuild.commands.nightly import posting
from kitbuild.commands.nightly.model import FORMAT, Bisect, BuildEntry, ImageEntry, Nightly, Slurm, Speed
from kitbuild.core.errors import FlagError, RecipeError, UsageError, spelling_hint
from kitbuild.core.files import expand_user, key_of
from kitbuild.core.redaction import is_secret_name
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit
from kitbuild.recipe import document
from kitbuild.recipe.document import YamlNode
from kitbuild.recipe.reader import Scope, mapping, read
from kitbuild.sources.addresses import resolve_address

MAX_BUILDS = 1000  # in one matrix
MAX_TOTAL_BYTES = 16 << 20  # the settings of all builds, as JSON
_MAX_TAG_LENGTH = 512
_MAX_NAME_BYTES = 120
_KEYS = {"--source": "sources", "--ref": "track"}  # the nightly file's names for these flags


class Variant(msgspec.Struct, frozen=True, kw_only=True):
    """One build of the matrix. Its paths are absolute, so it means the same on a Slurm node."""

    name: str
    project: str
    recipe: str
    options: dict[str, str]
    track: dict[str, str]
    sources: dict[str, str]
    target: Optional[str]
    waive: list[str]
    jobs: Optional[int]
    sandbox: bool
    image: Optional[ImageEntry]
    slurm: Slurm
    speed: Speed
    baseline: Optional[str]
    bisect: Optional[Bisect]
    push: bool = False
    after: list[str] = []  # the builds of its needs

    def request(self, refs: dict[str, str] | None = None, out: Path | None = None) -> Request:
        return Request(
            self.recipe,
            project=Path(self.project),
            options=self.options,
            out=out,
            sources=self.sources,
            refs=self.track if refs is None else refs,
            jobs=self.jobs,
            target=self.target,
            waive=self.waive,
            sandbox=self.sandbox,
            exact=True,
            write_lock=False,
        )

    def image_arguments(self, date: str, key: str) -> dict[str, Any]:
        """The arguments of `pack_kit`."""
        assert self.image
        values = {**self.options, "build": self.name.lower(), "date": date, "key": key[:12]}
        return {
            **msgspec.structs.asdict(self.image),
            "tag": Template(self.image.tag).substitute(values),
            "rpms": Path(self.image.rpms) if self.image.rpms else None,
        }


class Matrix(NamedTuple):
    """A loaded nightly file: its settings and all its builds."""

    file: Path
    project: Path
    settings: Nightly
    variants: list[Variant]

    @property
    def name(self) -> str:
        return self.settings.name or self.file.stem

    def listing(self) -> dict[str, Any]:
        builds = [{"name": each.name, "command": each.request().command()} for each in self.variants]
        return {"name": self.name, "builds": builds}


def load(file: Path, project: Path) -> Matrix:
    root = document.load(expand_user(file))
    sections = mapping(root)
    for key, example in (("format", f"format: {FORMAT}"), ("builds", "builds: [{recipe: NAME}]")):
        if key not in sections or not sections[key].value:
            raise root.error(f"a nightly file needs '{key}'", f"Add `{example}`.")
        if sections["format"].value != str(FORMAT):
            raise sections["format"].error(
                f"this kitbuild reads nightly files of format {FORMAT}",
                f"Upgrade kitbuild, or write `format: {FORMAT}`.",
            )
    settings: Nightly = read(root, Nightly, Scope())
    if settings.webhook:
        posting.check(settings.webhook, sections["webhook"])
    if not 0 < settings.speed.threshold_percent < 100:
        raise sections["speed"].error("threshold_percent must be between 0 and 100", "Write 10 for 10%.")
    matrix = Matrix(Path(os.path.abspath(expand_user(file))), project.resolve(), settings, [])
    nodes = sections["builds"].value
    lines: dict[tuple[str, str], int] = {}
    size = 0
    for entry, node in zip(settings.builds, nodes if isinstance(nodes, list) else [sections["builds"]]):
        for chosen in _combinations(entry, node):
            variant = _validated(_variant(matrix, entry, chosen), matrix.file.parent, node)
            size += len(json.dumps(msgspec.to_builtins(variant)))
            if size > MAX_TOTAL_BYTES:
                raise node.error(
                    f"the builds expand to more than {MAX_TOTAL_BYTES >> 20} MiB",
                    "Use fewer builds or shorter values.",
                )
            for kind, name, hint in _unique_names(variant, node):
                if (kind, name) in lines:
                    raise node.error(
                        f"the {kind} '{name}' is already defined on line {lines[kind, name]}", hint
                    )
                lines[kind, name] = node.line
            matrix.variants.append(variant)
    return matrix._replace(variants=_with_needs(matrix.variants))


def _with_needs(listed: list[Variant]) -> list[Variant]:
    """Gives each need a build before those that need it: one of the listed builds, or else a new one."""
    jobs: dict[str, Job] = {}
    for variant in listed:
        with suppress(RecipeError):
            jobs[variant.name] = Job.resolve(variant.request())
    known = {_identity(jobs[each.name]): each for each in reversed(listed) if each.name in jobs}
    taken = {each.name for each in listed}
    ordered: dict[str, Variant] = {}

    def for_need(need: Job, user: Variant) -> Variant:
        identity, request = _identity(need), need.request
        if identity not in known:
            name = need.kit_name if need.kit_name not in taken else f"{need.kit_name}-{identity[:8]}"
            taken.add(name)
            flags = {"options": request.options, "track": request.refs, "sources": request.sources}
            known[identity] = replace(
                user, name=name, recipe=request.recipe, image=None, baseline=None, **flags
            )
        return known[identity]

    def add(variant: Variant, job: Job | None) -> str:
        if variant.name not in ordered:
            after = [add(for_need(need, variant), need) for need in job.needs.values()] if job else []
            ordered[variant.name] = replace(variant, after=list(dict.fromkeys(after)))
        return variant.name

    for variant in listed:
        add(variant, jobs.get(variant.name))
    return list(ordered.values())


def _identity(job: Job) -> str:
    request = job.request
    return key_of(str(job.plan.loaded.file), job.kit_name, request.refs, request.sources, request.sandbox)


def _combinations(entry: BuildEntry, node: YamlNode) -> list[dict[str, str]]:
    for name, values in entry.matrix.items():
        if not values:
            raise node.error(f"the matrix has no values for '{name}'", f"Write {name}: [a, b].")
        if name in entry.options:
            raise node.error(f"'{name}' is under both options and matrix", "Keep one of them.")
    if math.prod(map(len, entry.matrix.values())) > MAX_BUILDS:
        raise node.error(f"the matrix has more than {MAX_BUILDS} builds", "Remove some values.")
    for name, values in (pair for rule in entry.exclude for pair in rule.items()):
        if name not in entry.matrix:
            raise node.error(f"exclude: the matrix has no '{name}'", spelling_hint(name, entry.matrix))
        for value in values:
            if value not in entry.matrix[name]:
                hint = spelling_hint(value, entry.matrix[name])
                raise node.error(f"exclude: the matrix has no {name} '{value}'", hint)
    every = (dict(zip(entry.matrix, values)) for values in itertools.product(*entry.matrix.values()))
    kept = [
        chosen
        for chosen in every
        if not any(all(chosen[name] in values for name, values in rule.items()) for rule in entry.exclude)
    ]
    if not kept:
        raise node.error(
            "exclude leaves no build of this matrix", "Exclude fewer combinations, or remove the entry."
        )
    return kept


def _variant(matrix: Matrix, entry: BuildEntry, chosen: dict[str, str]) -> Variant:
    directory, image = matrix.file.parent, entry.image
    beside = resolve_address(entry.recipe, directory)
    own = {key: value for key, value in msgspec.structs.asdict(entry.slurm).items() if value is not None}
    name, bisect = _name(entry, chosen), matrix.settings.bisect if entry.bisect is None else entry.bisect
    return Variant(
        name=name,
        project=str(matrix.project),
        recipe=os.path.normpath(beside) if "/" in entry.recipe and os.path.exists(beside) else entry.recipe,
        options={**entry.options, **chosen},
        track=entry.track,
        sources={name: resolve_address(where, directory) for name, where in entry.sources.items()},
        target=entry.target,
        waive=entry.waive,
        jobs=entry.jobs,
        sandbox=entry.sandbox,
        image=replace(image, rpms=resolve_address(image.rpms, directory)) if image and image.rpms else image,
        slurm=replace(matrix.settings.slurm, **own),
        speed=matrix.settings.speed,
        baseline=entry.baseline and resolve_address(entry.baseline.replace("${build}", name), directory),
        bisect=Bisect() if bisect is True else bisect or None,
        push=matrix.settings.push,
    )


def _name(entry: BuildEntry, chosen: dict[str, str]) -> str:
    """Derives a build's name from the nightly file alone.

    The build therefore keeps its history when the recipe's defaults change.
    """
    recipe = Path(entry.recipe.removesuffix("/recipe.yaml")).name.removesuffix(".yaml")
    parts = [entry.name or recipe]
    for option, value in sorted((chosen if entry.name else {**entry.options, **chosen}).items()):
        plain = re.fullmatch(r"[\w.+-]{1,32}", value) and not is_secret_name(option)
        parts += [option, value if plain else key_of(value)[:8]]
    parts += [entry.target] if entry.target and not entry.name else []
    name = re.sub(r"[^\w.+-]+", "-", "-".join(parts)).lstrip(".-") or "build"
    if len(name.encode()) > _MAX_NAME_BYTES:
        return f"{name.encode()[: _MAX_NAME_BYTES - 9].decode(errors='ignore')}-{key_of(name)[:8]}"
    return name


def _validated(variant: Variant, directory: Path, node: YamlNode) -> Variant:
    """Validates a build against its recipe.

    An error in the nightly file stops the whole run. A broken recipe fails only its own builds, later.
    """
    try:
        if variant.baseline:
            Kit.open(Path(variant.baseline))
        with suppress(RecipeError):
            job = Job.resolve(variant.request())
            return replace(
                variant,
                options={
                    name: resolve_address(value, directory) if value and _is_path(job, name) else value
                    for name, value in variant.options.items()
                },
                # Drop the sources that only other builds of the matrix use.
                track={name: ref for name, ref in variant.track.items() if _is_used(job, name)},
                sources={name: where for name, where in variant.sources.items() if _is_used(job, name)},
            )
    except FlagError as error:
        raise node.error(f"{_KEYS[error.flag]}: {error.problem}", error.hint) from None
    except UsageError as error:
        raise node.error(error.message, error.hint) from None
    return variant


def _is_path(job: Job, option: str) -> bool:
    owner, name = job.owner_of(option)
    return owner is not None and owner.plan.recipe.options[name].is_path


def _is_used(job: Job, source: str) -> bool:
    owner, name = job.owner_of(source)
    return owner is not None and name in owner.plan.recipe.sources


def _unique_names(variant: Variant, node: YamlNode) -> Iterator[tuple[str, str, str]]:
    yield "build", variant.name, "Give one of them a `name`, or remove the repeated value."
    if variant.image:
        yield "image", _validated_tag(variant, node), "Put ${build} or an option into the tag."


def _validated_tag(variant: Variant, node: YamlNode) -> str:
    from kitbuild.commands.image import ImageOptions

    if variant.image and len(variant.image.tag) > _MAX_TAG_LENGTH:
        raise node.error(f"the image's tag is longer than {_MAX_TAG_LENGTH} characters", "Shorten it.")
    try:
        return str(ImageOptions(**variant.image_arguments("00000000", key_of(variant.name))).tag)
    except (KeyError, ValueError) as error:
        names = ", ".join(f"${{{name}}}" for name in ["build", "date", "key", *variant.options])
        raise node.error(f"the image's tag cannot use {error}", f"It can use {names}.") from None
    except FlagError as error:
        raise node.error(f"image: {error.flag.lstrip('-')}: {error.problem}", error.hint) from None
