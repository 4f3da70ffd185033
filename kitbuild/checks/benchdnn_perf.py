"""Reads the speed of each problem from the output of `benchdnn --mode=P`."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_TEMPLATE = "Output template: "
_FIELD = re.compile(r"%([^%]+)%")
_NEEDED = ("%prb%", "%-time%")
# These say how to run a problem, not what it is. Versions of benchdnn print different ones.
_SETTING = re.compile(
    r"--(mode|mode-modifier|max-ms-per-prb|fix-times-per-prb|fast-ref\S*|skip-impl|impl)=.*|--\w+|-v\d+"
)
_LAYOUT = re.compile(r"--\w*tag=.*")


class Timed(NamedTuple):
    """One problem, by its best time. Other programs can only make a run slower."""

    name: str
    implementation: str
    speed: float  # GFLOPS, or runs per second if benchdnn counts no operations; 0 if it did not run


class UnusableTemplate(Exception):
    """The message says what the output template lacks."""


def timed_problems(lines: Iterable[str], args: Sequence[str]) -> list[Timed]:
    """Reads the lines by the template that benchdnn prints, because it depends on the driver."""
    found, pattern, keys = [], None, []
    for line in lines:
        if line.startswith(_TEMPLATE):
            template = line.removeprefix(_TEMPLATE)
            if lacking := [field for field in _NEEDED if field not in template]:
                raise UnusableTemplate(f"benchdnn's output template lacks {' and '.join(lacking)}")
            keys, pattern = _FIELD.findall(template), _pattern(template)
        elif pattern and (match := pattern.fullmatch(line)):
            fields = dict(zip(keys, match.groups()))
            found.append(Timed(_name(fields, args), fields.get("impl", ""), _speed(fields)))
    return found


def _pattern(template: str) -> re.Pattern[str]:
    def value(key: str) -> str:
        if key in ("-time", "-Gflops"):
            return r"(\d[\d.e+-]*|inf|-?nan)"
        return {"prb": "(.*)", "name": '("[^"]*"|[^,]*)'}.get(key, "([^,]*)")

    parts = _FIELD.split(template)
    return re.compile("".join(value(part) if at % 2 else re.escape(part) for at, part in enumerate(parts)))


def _name(fields: dict[str, str], args: Sequence[str]) -> str:
    """The problem's own name, its shape, and the options that set it apart from the other problems."""
    label = fields.get("name", "")
    problem = re.sub(rf"_?n{re.escape(label)}$", "", fields["prb"]) if label else fields["prb"]
    *options, shape = problem.split() or [""]
    given = [each.partition("=")[0] for each in args]
    shared = {each for each in args if _LAYOUT.fullmatch(each) and given.count(each.partition("=")[0]) == 1}
    own = [each for each in options if not _SETTING.fullmatch(each) and each not in shared]
    return " ".join(filter(None, [label.strip('"'), shape, *own]))


def _speed(fields: dict[str, str]) -> float:
    milliseconds = float(fields["-time"])
    speed = (float(fields.get("-Gflops", 0)) or 1000 / milliseconds) if milliseconds else 0
    return speed if math.isfinite(speed) else 0
