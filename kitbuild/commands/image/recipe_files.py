"""Lays out a recipe, and the files that it extends, in the project of the builder stage."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from kitbuild.recipe.credentials import redact_written, without_credentials
from kitbuild.recipe.loader import LoadedRecipe
from kitbuild.recipe.model import FORMAT


class RecipeFile(NamedTuple):
    """One file of the recipe, as the builder stage gets it."""

    directory: str
    text: str  # without credentials
    original: str  # with them; empty if the build needs none of them
    setting: str  # the name of `original` in settings/

    @property
    def path(self) -> str:
        return f"{self.directory}/recipe.yaml"


def recipe_files(loaded: LoadedRecipe, project: str) -> dict[str, RecipeFile]:
    """By their paths on this host. The first is the one to build.

    Each file gets a directory of its own, because its relative paths start there.
    """
    name, layers = loaded.recipe.name, loaded.layers
    main = f"{project}/recipes/{name}"
    if len(layers) == 1:
        text = loaded.file.read_bytes().decode()
        return {layers[0].file: _file(loaded, layers[0].plain(), main, "recipe.yaml", text)}
    files = {}
    for number, layer in enumerate(layers, 1):
        written = {key: value for key, value in layer.plain().items() if key != "extends"}
        directory = f"{project}/extended/{number}/{Path(layer.file).parent.name or name}"
        files[layer.file] = _file(loaded, written, directory, f"recipe-{number}.yaml")
    extends = [os.path.relpath(each.path, main) for each in files.values()]
    return {"": _file(loaded, {"format": str(FORMAT), "name": name, "extends": extends}, main, ""), **files}


def _file(
    loaded: LoadedRecipe, written: dict[str, Any], directory: str, setting: str, text: str = ""
) -> RecipeFile:
    """A file with a credential, even in a comment, is written anew without it."""
    public = without_credentials(written, loaded.recipe.options)
    if public != written:
        return RecipeFile(directory, _as_yaml(public), text or _as_yaml(written), setting)
    return RecipeFile(
        directory, text if text and redact_written(text) == text else _as_yaml(public), "", setting
    )


def _as_yaml(recipe: dict[str, Any]) -> str:
    import yaml

    return yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True)
