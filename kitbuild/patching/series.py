"""Reads quilt series files."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from kitbuild.core.errors import RecipeError, spelling_hint
from kitbuild.patching.patch import Patch
from kitbuild.trees.index import inside


class SeriesLine(NamedTuple):
    """One line of a series file."""

    number: int
    text: str  # as written, without its line ending
    name: str  # empty for a comment or a blank line
    strip: int | None


def read_series(directory: Path, *, strip: int = 1, **options: Any) -> list[Patch]:
    """The patches that `directory`/series lists, in order. A line's own -pN overrides `strip`."""
    patches = []
    for line in read_lines(directory):
        if line.name:
            level = strip if line.strip is None else line.strip
            patches.append(
                Patch(line.name, _content(directory, line), level, path=directory / line.name, **options)
            )
    return patches


def read_lines(directory: Path) -> list[SeriesLine]:
    try:
        text = (directory / "series").read_bytes().decode("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise RecipeError(
            f"cannot read {directory / 'series'}: {error.strerror}",
            "A series is a directory with a file named 'series' that lists its patches, one per line.",
            file=str(directory / "series"),
        ) from None
    lines = [_parse(directory, number, each) for number, each in enumerate(text.splitlines(), 1)]
    seen: dict[str | None, int] = {}
    for line in lines:
        if line.name and (first := seen.setdefault(inside(line.name), line.number)) != line.number:
            problem = f"'{line.name}' is listed twice, first on line {first}"
            raise _error(directory, line.number, problem, "A patch applies once: remove one of the lines.")
    return lines


def _parse(directory: Path, number: int, text: str) -> SeriesLine:
    if "\0" in text:
        raise _error(directory, number, "this is not UTF-8 text", "Save the file as UTF-8, not UTF-16.")
    entry = re.split(r"(?:^|\s)#", text, maxsplit=1)[0].strip()
    name, *options = re.split(r"\s+(?=-\S)", entry)
    if name and not inside(name):
        problem = f"'{name}' is not a file in the series' directory"
        raise _error(
            directory, number, problem, "Keep each patch beside the series file, or in a subdirectory."
        )
    strip = None
    for option in options:
        level = re.fullmatch(r"-p\s*([0-9]{1,3})", option)
        if not level or strip is not None:
            hint = "Use only one -pN option per line. Set fuzz in the recipe. Patches cannot be reversed."
            raise _error(directory, number, f"{'second' if level else 'unknown'} option '{option}'", hint)
        strip = int(level[1])
    return SeriesLine(number, text, name, strip)


def _content(directory: Path, line: SeriesLine) -> bytes:
    try:
        return (directory / line.name).read_bytes()
    except OSError as error:
        present = {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}
        others = present - {"series", line.name}
        hint = spelling_hint(line.name, others) if others else "Add the file, or remove the line."
        raise _error(directory, line.number, f"cannot read '{line.name}': {error.strerror}", hint) from None


def _error(directory: Path, number: int, problem: str, hint: str) -> RecipeError:
    return RecipeError(
        f"{directory / 'series'}:{number}: {problem}", hint, file=str(directory / "series"), line=number
    )
