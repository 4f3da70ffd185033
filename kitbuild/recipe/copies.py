"""Finds a project's copies of shipped recipes and series, and tells whether the original has changed.

The file `copied-from`, next to a copy, has the name and checksum of the original.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from kitbuild.core.files import key_of, sha256_file
from kitbuild.recipe import catalog
from kitbuild.recipe.model import Series
from kitbuild.recipe.plan import Plan

MARK_FILE = "copied-from"
_PLACES = {"recipe": "recipes/{}/recipe.yaml", "series": "patches/{}/series"}


class ProjectCopy(NamedTuple):
    """A file of the project that is used in place of the shipped recipe or series `name`."""

    kind: str
    name: str
    file: Path


def in_use(plan: Plan, project: Path) -> list[ProjectCopy]:
    """The copies that hide a shipped original, because they have its name."""
    files = [Path(layer.file) for layer in plan.loaded.layers]
    found = [ProjectCopy("recipe", file.parent.name, file) for file in files]
    series = dict.fromkeys(each.series for each in plan.recipe.prepare if isinstance(each, Series))
    found += [ProjectCopy("series", name, project / _PLACES["series"].format(name)) for name in series]
    return [
        each
        for each in found
        if each.file == project / _PLACES[each.kind].format(each.name)
        and (original := _original(each.kind, each.name)) not in (each.file, *files)
        and original.is_file()
        and each.file.is_file()
    ]


def mark(kind: str, name: str) -> str:
    """The content of `copied-from` for a copy that is made now."""
    directory = _original(kind, name).parent
    files = sorted(
        each for each in directory.rglob("*") if each.is_file() and "__pycache__" not in each.parts
    )
    return f"{name} {key_of([(os.path.relpath(each, directory), sha256_file(each)) for each in files])[:12]}"


def warnings(plan: Plan, project: Path) -> list[str]:
    """Says which originals have changed since they were copied."""
    found = []
    renamed = ProjectCopy("recipe", "", plan.loaded.file)
    for kind, hidden, file in {each.file: each for each in (renamed, *in_use(plan, project))}.values():
        mark_file = file.with_name(MARK_FILE)
        marked = mark_file.read_text("utf-8-sig", "replace").split() if mark_file.is_file() else []
        name = hidden or "".join(marked[:1])
        if not name or not _original(kind, name).is_file() or marked == mark(kind, name).split():
            continue
        what = "has changed since it was copied to" if marked else "is hidden by"
        found.append(
            f"the shipped {kind} {name} {what} {file.parent}; "
            f"compare it with {_original(kind, name).parent}, then write `{mark(kind, name)}` to {mark_file}"
        )
    return found


def _original(kind: str, name: str) -> Path:
    return catalog.SHIPPED / _PLACES[kind].format(name)
