"""Implements the recipe commands: `list`, `show`, `lint` and `new`."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kitbuild.core.errors import KitbuildError, UsageError
from kitbuild.core.redaction import MASK, is_set
from kitbuild.recipe import catalog, loader
from kitbuild.recipe.plan import resolve
from kitbuild.recipe.reader import to_data
from kitbuild.recipe.variables import for_display, is_secret_option

_STARTER = Path(catalog.__file__).with_name("starter")
_SHARED_PATH = re.compile(r"\bpath: *\.\./(\w[\w./+-]*)")


def listing(project: Path) -> dict[str, Any]:
    recipes = []
    for name, file in catalog.recipes(project.resolve()).items():
        row = {"name": name, "file": str(file), "shipped": catalog.is_shipped(file)}
        try:
            recipe = loader.load(file).recipe
            recipes.append({**row, "version": recipe.version, "summary": recipe.summary, "error": None})
        except KitbuildError as error:
            recipes.append({**row, "version": "", "summary": "", "error": error.message})
    return {"recipes": recipes}


def show(name: str, project: Path, given: Mapping[str, str], arch: str, host_arch: str) -> dict[str, Any]:
    loaded = loader.load(catalog.find_recipe(name, project.resolve()))
    options = loaded.recipe.options
    # A required option is shown as its first choice, or else as <name>.
    required = {
        name: next(iter(option.choices or [f"<{name}>"]))
        for name, option in options.items()
        if option.default is None and not option.find
    }
    plan = resolve(loaded, {**required, **given}, arch=arch, host_arch=host_arch)
    resolved = for_display(plan.secrets.public(to_data(plan.with_recipe(options={}).recipe)))
    values = for_display(plan.secrets.public_options(plan.options))
    return {
        "name": plan.recipe.name,
        "version": plan.recipe.version,
        "summary": plan.recipe.summary,
        "file": str(loaded.file),
        "options": {
            name: {
                "value": values.get(name) if name in given or name not in required else None,
                "default": MASK
                if is_secret_option(name, option) and is_set(option.default or "")
                else option.default,
                "choices": list(option.choices or ()),
                "find": option.find,
                "help": option.help,
            }
            for name, option in options.items()
        },
        "plan": {
            key: value
            for key, value in resolved.items()
            if key not in ("format", "name", "version", "summary")
        },
    }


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


def new(name: str, project: Path, template: str | None = None) -> dict[str, Any]:
    """Creates a recipe from a small working example, or from a copy of `template`."""
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError(f"'{name}' is not a valid recipe name", "Use letters, digits and . _ + -")
    directory = project.resolve() / "recipes" / name
    if directory.exists():
        raise UsageError(f"{directory} already exists", "Choose another name.")
    original = catalog.find_recipe(template, project.resolve()) if template else _STARTER / "recipe.yaml"
    text = original.read_bytes().decode("utf-8-sig", errors="replace")
    if original.name == "recipe.yaml":
        _copy(original.parent, directory)
        # Files that it shares with another recipe are copied into the new recipe's directory.
        # A sibling directory would shadow the other recipe.
        for shared in sorted(set(_SHARED_PATH.findall(text))):
            if (original.parent.parent / shared).exists():
                _copy(original.parent.parent / shared, directory / shared)
                text = re.sub(rf"(\bpath: *)\.\./(?={re.escape(shared)})", r"\1", text)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "recipe.yaml").write_bytes(
        re.sub(r"(?m)^name:[^\r\n]*", f"name: {name}", text, count=1).encode()
    )
    return {"name": name, "file": str(directory / "recipe.yaml")}


def _copy(original: Path, copy: Path) -> None:
    if original.is_dir():
        ignore = shutil.ignore_patterns("__pycache__", ".git")
        shutil.copytree(original, copy, ignore=ignore, dirs_exist_ok=True)
    else:
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy)
    for path in (copy, *copy.rglob("*")):  # an installed package may be read-only
        path.chmod(path.stat().st_mode | 0o200)
