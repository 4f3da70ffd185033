"""The part of a recipe that a kit's manifest stores, so that its checks can run anywhere."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from kitbuild.core.redaction import MASK, is_secret_name, redact_data
from kitbuild.host import facts
from kitbuild.kit.manifest import MANIFEST, Manifest, Record
from kitbuild.recipe import document, loader
from kitbuild.recipe.plan import Plan, resolve

_SECTIONS = (
    "format",
    "name",
    "options",
    "variables",
    "requires",
    "env",
    "path",
    "activate",
    "verify",
    "image",
)


def record(plan: Plan) -> Record:
    """Only options are secrets by their name. Elsewhere, a name like EOS_TOKEN holds what a check needs."""
    sections, given = plan.loaded.sections, dict(plan.given)
    recipe = {name: sections[name].plain() for name in _SECTIONS if name in sections}
    for name, option in plan.recipe.options.items():
        if is_secret_name(name) and not option.choices:
            if option.default:
                recipe["options"][name] = {"default": MASK}
            if given.get(name):
                given[name] = MASK
    own = [each.script for each in plan.recipe.activate if not each.script.startswith(("/", "~"))]
    scripts = {
        name: (plan.directory / name).read_text(encoding="utf-8", errors="replace")
        for name in own
        if (plan.directory / name).is_file()
    }
    stored = {"recipe": recipe, "given": given, **({"scripts": scripts} if scripts else {})}
    return dict(redact_data(stored, by_name=False))


def plan_of(manifest: Manifest, kit: Path, given: Mapping[str, str], *, in_image: bool = False) -> Plan:
    """What the build found stays chosen. On a host, it is sought again if it is gone or a path is given."""
    file = kit / MANIFEST
    loaded = loader.from_node(document.from_plain(manifest.verification.get("recipe"), str(file)), file)
    options = loaded.recipe.options
    moved = any(option.path or option.find for name, option in options.items() if name in given)
    found = {
        name: value
        for name, value in manifest.options.items()
        if options[name].find and (in_image or (not moved and os.path.exists(value)))
    }
    values = {**found, **manifest.verification.get("given", {}), **given}
    return resolve(loaded, values, arch=manifest.arch, host_arch=manifest.arch if in_image else facts.arch())


def with_scripts(plan: Plan, manifest: Manifest, directory: Path) -> Plan:
    """Writes the `activate` scripts that lay beside the recipe into `directory`, and uses those."""
    scripts, activate = manifest.verification.get("scripts", {}), list(plan.recipe.activate)
    for index, activation in enumerate(activate):
        if activation.script in scripts:
            file = directory / str(index) / os.path.basename(activation.script)
            file.parent.mkdir(parents=True)
            file.write_text(scripts[activation.script], encoding="utf-8")
            activate[index] = replace(activation, script=str(file))
    return plan._replace(recipe=replace(plan.recipe, activate=activate))
