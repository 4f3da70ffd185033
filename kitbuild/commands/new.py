"""`kitbuild new`: creates a recipe from a small example, from another recipe, or for a source."""

from __future__ import annotations

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from kitbuild.core.errors import RecipeError, UsageError
from kitbuild.core.files import expand_user
from kitbuild.recipe import catalog, copies, loader
from kitbuild.recipe.model import FORMAT, Series

_STARTER = Path(catalog.__file__).with_name("starter")
_SHARED_PATH = re.compile(r"\bpath: *\.\./(\w[\w./+-]*)")
_EXTENSION = """\
format: {format}
name: {name}
extends: {parent}

# Write only what differs; `kitbuild show {name}` prints the result. For example:
# env: {{CFLAGS: -O3}}
# prepare:
#   - {{patch: fix.patch, in: {source}}}
"""


def new(
    name: str,
    project: Path,
    template: str | None = None,
    extends: str | None = None,
    source: str | None = None,
) -> dict[str, Any]:
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError(f"'{name}' is not a valid recipe name", "Use letters, digits and . _ + -")
    if sum(map(bool, (template, extends, source))) > 1:
        raise UsageError("--from, --extends and --from-source cannot be used together", "Keep one of them.")
    project = project.resolve()
    file = project / "recipes" / name / "recipe.yaml"
    if file.parent.exists():
        raise UsageError(f"{file.parent} already exists", "Choose another name.")
    if extends:
        text = _extension(extends, file, project)
    elif source:
        from kitbuild.commands.new_from_source import recipe_for

        text = recipe_for(expand_user(source), file, project)
    else:
        text = _copy_recipe(catalog.find_recipe(template or str(_STARTER), project), file, project)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return {"name": name, "file": str(file)}


def _extension(parent: str, file: Path, project: Path) -> str:
    original = catalog.find_recipe(parent, project)
    sources = loader.load(original, project).recipe.sources
    own = [name for name, source in sources.items() if source.defined_in == str(original)]
    return _EXTENSION.format(
        format=FORMAT,
        name=file.parent.name,
        parent=parent if parent in catalog.recipes(project) else _path_from(file, original),
        source=next(iter(own or sources), "SOURCE"),
    )


def _copy_recipe(original: Path, file: Path, project: Path) -> str:
    """Copies the files that a recipe needs, and returns the text of its copy."""
    loaded, directory = loader.load(original, project), file.parent
    lines = original.read_bytes().decode("utf-8-sig").splitlines(keepends=True)
    if original.name == "recipe.yaml":
        _copy(original.parent, directory)
    if catalog.is_shipped(original):
        mark = copies.mark("recipe", original.parent.name)
        (directory / copies.MARK_FILE).write_text(f"{mark}\n", encoding="utf-8")
    for written, parent in loader.parents(loaded.layers[-1], project):
        try:
            found = catalog.find_named_in(written._replace(file=str(file)), project)
        except RecipeError:
            found = file
        if found == file or not (found == parent or found.is_relative_to(directory)):
            item = rf"""(?<![^\s\[,])["']?{re.escape(str(written.value))}["']?(?![^\s\],])"""
            before, after = re.split(item, lines[written.line - 1], maxsplit=1)
            lines[written.line - 1] = before + _path_from(file, parent) + after
    for entry in loaded.recipe.prepare:
        if isinstance(entry, Series) and entry.defined_in == str(original):
            _copy_series(original.parent.parent.parent / "patches" / entry.series, entry.series, project)
    text = "".join(lines)
    # Files that it shares with another recipe are copied into the new recipe's directory.
    # A sibling directory would shadow the other recipe.
    for shared in sorted(set(_SHARED_PATH.findall(text))) if original.name == "recipe.yaml" else ():
        if (original.parent.parent / shared).exists():
            _copy(original.parent.parent / shared, directory / shared)
            text = re.sub(rf"(\bpath: *)\.\./(?={re.escape(shared)})", r"\1", text)
    return re.sub(r"(?m)^name:[^\r\n]*", f"name: {directory.name}", text, count=1)


def _copy_series(original: Path, name: str, project: Path) -> None:
    """The copy of a recipe cannot find a series of another project."""
    if original.is_dir() and not catalog.is_shipped(original) and not (project / "patches" / name).exists():
        _copy(original, project / "patches" / name)


def _path_from(file: Path, other: Path) -> str:
    return json.dumps(os.path.relpath(other, file.parent), ensure_ascii=False)


def _copy(original: Path, copy: Path) -> None:
    if original.is_dir():
        ignore = shutil.ignore_patterns("__pycache__", ".git")
        shutil.copytree(original, copy, ignore=ignore, dirs_exist_ok=True)
    else:
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(original, copy)
    for path in (copy, *copy.rglob("*")):  # an installed package may be read-only
        path.chmod(path.stat().st_mode | 0o200)
