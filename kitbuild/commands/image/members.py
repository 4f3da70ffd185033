"""Opens the finished kits of an image, and tests that they can share it."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kitbuild.commands.image.spec import KIT, KITS, Member
from kitbuild.core.arch import normal_arch
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user
from kitbuild.core.redaction import MASK, is_secret_name
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import Manifest, is_shipped_wheel
from kitbuild.recipe import catalog, loader
from kitbuild.runtime.wheelhouse import project_name

_HINT = "--kit packs an existing kit unchanged. Build the kit that you want first, or omit --kit."


def member_of(kit: Kit, given: Mapping[str, str], directory: str = KIT) -> Member:
    return Member(kit.plan(given, in_image=True)._replace(options=kit.manifest.options), kit, directory)


def open_kits(paths: Sequence[Path], expected: Request | None, reporter: Reporter) -> list[Member]:
    """If `expected` is given, the kits must match its recipe, target and options."""
    kits = [Kit.open(path) for path in dict.fromkeys(expand_user(each).resolve() for each in paths)]
    for kit in kits:
        kit.require_intact()
        if not kit.manifest.exact:
            message = f"an image needs an exact kit, but {kit.path} {kit.manifest.why_inexact()}"
            raise UsageError(message, "Build it with --locked.")
    if expected:
        _require_match([kit.manifest for kit in kits], expected)
    if kits[1:]:
        _require_compatible(kits, reporter)
    # The request supplies the values that a manifest has masked.
    options = expected.options if expected else {}
    return [
        member_of(
            kit,
            {name: value for name, value in options.items() if name in kit.manifest.options},
            f"{KITS}/{kit.manifest.name}" if kits[1:] else KIT,
        )
        for kit in kits
    ]


def _require_compatible(kits: Sequence[Kit], reporter: Reporter) -> None:
    """They share the search paths and one Python environment, where only the first of each name is found."""
    first: dict[str, tuple[Kit, str]] = {}
    for kit in kits:
        for what, value in _claims(kit):
            other, earlier = first.setdefault(what, (kit, value))
            if other is kit or earlier == value:
                continue
            message = f"{other.path} and {kit.path} differ in {what}"
            if not what.startswith("the program"):
                raise UsageError(f"{message}, so one image cannot hold both", "Give each its own image.")
            reporter.warn(f"{message}; PATH finds the first")


def _claims(kit: Kit) -> Iterator[tuple[str, str]]:
    manifest = kit.manifest
    yield "their architecture", manifest.arch
    yield f"the directory {KITS}/{manifest.name}", str(kit.path)
    for name in manifest.files:
        directory, file = posixpath.split(name)
        if directory in ("lib", "lib64") and re.search(r"\.so(\.|$)", file):
            yield f"the library {file}", _content(kit, name)
        elif directory == "bin":
            yield f"the program {file}", _content(kit, name)
        elif is_shipped_wheel(name):
            yield f"the wheel of {project_name(file.partition('-')[0])}", _content(kit, name)


def _content(kit: Kit, name: str) -> str:
    real = os.path.relpath((kit.path / name).resolve(), kit.path)
    # A need's library gets another run path in each kit, but is the same code.
    return kit.manifest.from_needs.get(real) or getattr(kit.manifest.files.get(real), "sha256", real)


def _require_match(manifests: Sequence[Manifest], expected: Request) -> None:
    changes = (expected.sources, expected.refs, expected.patches, expected.env, expected.use)
    if any((*changes, expected.waive, expected.jobs)):
        flags = "--source, --ref, --patch, --env, --use, --waive and -j"
        raise UsageError(f"{flags} cannot be used with --kit", _HINT)
    names = [each.name for each in manifests]
    if expected.recipe and expected.recipe not in names:
        project = expected.project.resolve()
        name = loader.load(catalog.find_recipe(expected.recipe, project), project).recipe.name
        _require("the recipe", name if name in names else " and ".join(names), name)
    for each in manifests:
        _require("the target", each.arch, normal_arch(expected.target or each.arch))
    for key, public in expected.secrets().public_options(expected.options).items():
        for stored in [each.all_options[key] for each in manifests if key in each.all_options] or ["not set"]:
            if stored != expected.options[key] and not (stored == MASK and is_secret_name(key)):
                _require(f"the option {key}", stored, public)


def _require(what: str, actual: str, requested: str) -> None:
    if actual != requested:
        raise UsageError(f"{what} of this kit is {actual}, not {requested}", _HINT)
