"""The Python API. Each function returns what its command prints with `--json`, or raises KitbuildError."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, Union

from kitbuild.commands.build import build as run_build
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Listener
from kitbuild.core.report import Report, finished, run_command
from kitbuild.engine.request import Request

PathLike = Union[str, "os.PathLike[str]"]
T = TypeVar("T")


def build(
    recipe: PathLike,
    *,
    project: PathLike = ".",
    options: Mapping[str, str] | None = None,
    out: PathLike | None = None,
    sources: Mapping[str, PathLike] | None = None,
    refs: Mapping[str, str] | None = None,
    waive: Sequence[str] = (),
    dry_run: bool = False,
    on_event: Listener | None = None,
    **flags: Any,
) -> Report:
    """Builds a kit. `flags` are fields of `Request`, which have the names of the command's flags."""
    request = Request(
        os.fspath(recipe),
        project=Path(project),
        options=_as_text(options),
        out=None if out is None else Path(out),
        sources={name: os.fspath(where) for name, where in _dictionary("sources", sources).items()},
        refs=_dictionary("refs", refs),
        waive=_as_list(waive),
        **flags,
    )
    return run_command(lambda reporter: run_build(request, reporter, dry_run=dry_run), on_event)


def verify(
    kit: PathLike,
    *,
    options: Mapping[str, str] | None = None,
    waive: Sequence[str] = (),
    signer: str | None = None,
    on_event: Listener | None = None,
) -> Report:
    from kitbuild.commands.verify import verify

    return run_command(
        lambda reporter: verify(Path(kit), reporter, _as_text(options), _as_list(waive), signer), on_event
    )


def doctor(
    recipe: PathLike,
    *,
    project: PathLike = ".",
    options: Mapping[str, str] | None = None,
    target: str | None = None,
) -> Report:
    from kitbuild.commands.doctor import doctor

    request = Request(os.fspath(recipe), Path(project), _as_text(options), target=target)
    return run_command(lambda reporter: doctor(request, reporter))


def list_recipes(project: PathLike = ".") -> Report:
    from kitbuild.commands import recipes

    return finished(recipes.listing(Path(project)))


def _as_text(options: Mapping[str, object] | None) -> dict[str, str]:
    given = _dictionary("options", options)
    for name, value in given.items():
        if value is None or isinstance(value, (list, tuple, set, dict)):
            raise UsageError(f"the option '{name}' must be a text or a number", "Correct or remove it.")
    return {name: str(value) for name, value in given.items()}


def _dictionary(keyword: str, given: Mapping[str, T] | None) -> Mapping[str, T]:
    if given and not hasattr(given, "items"):
        raise UsageError(f"`{keyword}` must be a dictionary", f'Write {keyword}={{"NAME": "VALUE"}}.')
    return given or {}


def _as_list(given: Sequence[str]) -> Sequence[str]:
    """Python would take one text as a list of its letters."""
    return [given] if given and isinstance(given, str) else list(given or ())
