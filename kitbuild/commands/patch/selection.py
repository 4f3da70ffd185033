"""Selects the series to edit, and finds its position in the recipe."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.commands.patch.transaction import exclusive
from kitbuild.commands.patch.upstream import Upstream
from kitbuild.core.errors import RecipeError, UsageError, spelling_hint
from kitbuild.core.report import abbreviated
from kitbuild.engine.job import Job
from kitbuild.patching import Patch, read_series
from kitbuild.recipe import catalog
from kitbuild.recipe.model import AnyPreparation, Copy, Series
from kitbuild.trees.index import inside


class SelectedSeries(NamedTuple):
    """The series to edit: its `prepare` entry, where it is read from and where it is saved."""

    step: Series
    earlier: list[AnyPreparation]  # the steps before it
    origin: Path | None  # None for a new series
    series_dir: Path  # where it is saved
    reminder: str

    def patches(self) -> list[Patch]:
        return read_series(self.origin, **self.step.patch_options()) if self.origin else []

    def require_existing(self) -> Path:
        if self.origin is None:
            hint = "`kitbuild patch edit` or `kitbuild patch import` starts one."
            raise UsageError(f"there is no series '{self.step.series}'", hint)
        return self.origin


def select_series(
    upstream: Upstream, name: str | None, directory: str | None, *, is_new: bool = False
) -> SelectedSeries:
    """A series that the recipe does not name goes last. Unless `is_new`, its name may be a typo."""
    steps, job = upstream.recipe.prepare, upstream.job
    listed = {at: step for at, step in enumerate(steps) if isinstance(step, Series)}
    if directory is not None and (directory := inside(directory)) is None:
        raise UsageError(
            "--in is outside the work directory", "Start it with a source's name, like `in` in a recipe."
        )
    matching = [
        at
        for at, step in listed.items()
        if name in (None, step.series) and directory in (None, inside(step.directory))
    ]
    if len(matching) > 1:
        choices = ", ".join(
            f"--series {listed[at].series} --in {listed[at].directory or '.'}" for at in matching
        )
        raise UsageError(f"the recipe {upstream.recipe.name} applies several series", f"Choose: {choices}.")
    names = {step.series for step in listed.values()}
    if matching:
        step, earlier, reminder = listed[matching[0]], steps[: matching[0]], ""
    elif name in names or (names and not name):
        places = {step.directory for step in listed.values() if name in (None, step.series)}
        raise UsageError(
            f"--in {directory}: the series does not apply there", spelling_hint(directory or "", places)
        )
    else:
        step = Series(
            series=name or upstream.recipe.name,
            directory=_default_directory(upstream) if directory is None else directory,
        )
        earlier = steps
        reminder = f"Add to the recipe's `prepare`: - {{series: {step.series}, in: {step.directory or '.'}}}"
        if names and not is_new:
            job.reporter.warn(
                f"the recipe has no series '{step.series}' yet; it has {', '.join(sorted(names))}"
            )
    return located(job, step, earlier, step.base if matching else job.plan.loaded.file.parent, reminder)


def located(
    job: Job, step: Series, earlier: list[AnyPreparation], base: Path, reminder: str
) -> SelectedSeries:
    """`base` is the directory of the recipe that names the series."""
    try:
        origin: Path | None = catalog.find_series(step.series, job.project, base)
    except RecipeError:
        origin = None
    if origin and _belongs_to_project(origin, job.project):
        with exclusive(origin):
            return SelectedSeries(step, earlier, origin, origin, reminder)
    if not re.fullmatch(r"\w[\w.+-]*(/\w[\w.+-]*)*", step.series):
        raise UsageError(
            f"'{step.series}' is not a valid name for a project's series", "Use letters, digits and . _ + -"
        )
    return SelectedSeries(step, earlier, origin, job.project / "patches" / step.series, reminder)


def named(wanted: str, names: Sequence[str]) -> str:
    """The patch with that name, or the only one whose path ends with it. The suffix is optional."""
    wanted = posixpath.normpath(wanted)
    found = [name for name in names if name == wanted] or [
        name
        for name in names
        if any(f"/{each}".endswith(f"/{wanted}") for each in (name, posixpath.splitext(name)[0]))
        or wanted.endswith(f"/{name}")
    ]
    if not found:
        raise UsageError(f"there is no patch '{wanted}'", spelling_hint(wanted, names))
    if found[1:]:
        raise UsageError(
            f"'{wanted}' could be {abbreviated(found)}", "Give its whole name, --series or --in."
        )
    return found[0]


def _belongs_to_project(series: Path, project: Path) -> bool:
    """Whether the series is the project's own. A shipped one is not, even in a venv inside the project."""
    path = Path(os.path.normpath(series))
    shipped = path.is_relative_to(catalog.SHIPPED / "patches") and project != catalog.SHIPPED
    return path.is_relative_to(project) and not shipped


def _default_directory(upstream: Upstream) -> str:
    """Where the recipe's other patches apply, or its only source."""
    recipe = upstream.recipe
    places = {step.directory for step in recipe.prepare if not isinstance(step, Copy)} or set(recipe.sources)
    if len(places) != 1:
        raise UsageError(
            "a new series needs the directory that it applies in",
            f"Give --in DIR. The sources are: {', '.join(recipe.sources) or 'none'}.",
        )
    return places.pop()
