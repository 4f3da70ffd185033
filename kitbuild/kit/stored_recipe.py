"""The part of a recipe that a kit's manifest stores, so that its checks can run anywhere."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kitbuild.core.redaction import MASK, map_strings
from kitbuild.recipe.credentials import redact_written, without_credentials
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.reader import items, to_data
from kitbuild.recipe.variables import literal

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
    "audit",
    "image",
)


class StoredRecipe(msgspec.Struct, frozen=True, omit_defaults=True):
    """The recipe sections, options and scripts that the manifest stores under `verification`."""

    recipe: dict[str, Any]  # its sections, as written
    given: dict[str, str]  # the options
    scripts: dict[str, str] = {}  # the `activate` scripts from the recipe's directory

    @classmethod
    def of(cls, plan: Plan) -> StoredRecipe:
        sections = without_credentials(plan.loaded.root.plain(), plan.recipe.options)
        scripts = {
            name: redact_written(file.read_text(encoding="utf-8", errors="replace"))
            for name, each in zip(_script_names(plan), plan.recipe.activate)
            if not each.script.startswith(("/", "~")) and (file := each.locate(each.script)).is_file()
        }
        recipe = {name: sections[name] for name in _SECTIONS if name in sections}
        if plan.inherited:
            own = items(plan.loaded.sections["requires"]) if "requires" in recipe else []
            inherited = map_strings(plan.secrets.public(to_data(list(plan.inherited))), literal)
            recipe["requires"] = [*map_strings([each.plain() for each in own], redact_written), *inherited]
        return cls(recipe, plan.secrets.public_options(plan.given), scripts)

    def without_masked_figures(self) -> dict[str, Any]:
        """The recipe. Release 0.1.0 stored the mask as the expression of a figure named like a secret."""

        def repaired(check: Any) -> Any:
            figures = check.get("figures") if isinstance(check, dict) else None
            if not isinstance(figures, dict):
                return check
            return {**check, "figures": {name: text for name, text in figures.items() if text != MASK}}

        checks = self.recipe.get("verify")
        if not checks:
            return self.recipe
        fixed = list(map(repaired, checks)) if isinstance(checks, list) else repaired(checks)
        return {**self.recipe, "verify": fixed}

    def with_scripts(self, plan: Plan, directory: Path) -> Plan:
        """Writes the stored scripts into `directory`, and returns a plan that uses them."""
        activate = list(plan.recipe.activate)
        for index, (name, activation) in enumerate(zip(_script_names(plan), activate)):
            if activation.script in self.scripts:
                file = directory / str(index) / os.path.basename(activation.script)
                file.parent.mkdir(parents=True)
                file.write_text(self.scripts.get(name, self.scripts[activation.script]), encoding="utf-8")
                activate[index] = replace(activation, script=str(file))
        return plan.with_recipe(activate=activate)


def _script_names(plan: Plan) -> list[str]:
    """A recipe and the one that it extends may have different scripts with the same relative path."""
    paths = [each.script for each in plan.recipe.activate]
    return [f"{path} {at + 1}" if path in paths[:at] else path for at, path in enumerate(paths)]
