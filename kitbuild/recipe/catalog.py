"""Finds recipes and patch series by name: first in the project, then among the shipped ones."""

from __future__ import annotations

import os
from pathlib import Path

from kitbuild.core.errors import RecipeError, UsageError, spelling_hint
from kitbuild.recipe.document import YamlNode

PACKAGE = Path(__file__).resolve().parent.parent
# In a wheel, recipes/ and patches/ are inside the package. In a checkout, they are next to it.
SHIPPED = PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent


def recipes(project: Path) -> dict[str, Path]:
    found = {
        file.parent.name: file for root in (SHIPPED, project) for file in root.glob("recipes/*/recipe.yaml")
    }
    return dict(sorted(found.items()))


def is_shipped(file: Path) -> bool:
    return any(SHIPPED / directory in file.parents for directory in ("recipes", "patches"))


def find_recipe(name: str, project: Path) -> Path:
    """`name` may also be the path of a recipe file or of its directory."""
    if found := _by_name(name, project):
        return found
    for path in (project / os.path.expanduser(name), Path(name)):
        for file in (path / "recipe.yaml", path):
            if name and file.is_file():
                return file.resolve()
    if (project / "recipes" / name / "recipe.yml").is_file():
        raise UsageError(f"recipes/{name} has recipe.yml, not recipe.yaml", "Rename the file.")
    raise UsageError(
        f"no recipe named '{name}'",
        f"{spelling_hint(name, recipes(project))} `kitbuild list` shows them all.",
    )


def name_of(file: Path, project: Path) -> str:
    """What a command line calls this recipe: its name if that leads to it, or else its path."""
    return file.parent.name if _by_name(file.parent.name, project) == file else str(file)


def _by_name(name: str, project: Path) -> Path | None:
    is_name = "/" not in name and name.strip(".")
    files = (root / "recipes" / name / "recipe.yaml" for root in (project, SHIPPED) if is_name)
    return next(filter(os.path.lexists, files), None)


def find_named_in(written: YamlNode, project: Path, *, is_need: bool = False) -> Path:
    """The recipe that another one names, or gives the path of. Its own name means the shipped recipe."""
    name, own = str(written.value), Path(written.file)
    # A shipped recipe extends the same files in every project, but needs what `kitbuild build NAME` builds.
    is_fixed = is_shipped(own) and not is_need
    roots = [*([] if is_fixed else [project / "recipes", own.parent.parent]), SHIPPED / "recipes"]
    is_path = name.startswith((".", "/", "~")) or name.endswith((".yaml", ".yml"))
    named = [] if is_path else [root / f"{name}{end}" for root in roots for end in ("/recipe.yaml", ".yaml")]
    path = own.parent / os.path.expanduser(name)
    for file in [*named, path / "recipe.yaml", path]:
        if file.is_file() and not (file in named and file.resolve() == own.resolve()):
            return file.resolve() if ".." in file.parts else file
    if is_path:
        raise written.error(f"there is no recipe at {path}", "A relative path starts at this file.")
    others = [each for each, file in recipes(project).items() if file != own]
    raise written.error(f"no other recipe is named '{name}'", spelling_hint(name, others))


def find_series(name: str, project: Path, recipe_dir: Path) -> Path:
    """The directory of a patch series. For a recipe in another project, that project is searched too."""
    roots = [project / "patches", recipe_dir / "patches", recipe_dir.parent.parent / "patches"]
    roots.append(SHIPPED / "patches")
    for root in roots:
        if (root / name / "series").is_file():
            return root / name
    known = {file.parent.name for root in roots for file in root.glob("*/series")}
    hint = f"{spelling_hint(name, known)} `kitbuild patch edit RECIPE --dir DIR` creates a new series."
    raise RecipeError(f"no series named '{name}': there is no patches/{name}/series", hint)
