"""Records which libraries the processes of a check load, with the dynamic loader's own trace."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_REQUEST = re.compile(r"\tfile=(.*) \[\d+\];  (needed|dynamically loaded) by (.*) \[\d+\]")
_OPENED = re.compile(r"\topening file=(/.*) \[\d+\]; direct_opencount")  # by dlopen, even if already loaded
_LOADED = re.compile(r"\tcalling init: (/.*)")


class Load(NamedTuple):
    """A library that a check loaded."""

    check: str
    path: str
    is_temporary: bool  # in the check's own directory, like a copy of the kit or an installed wheel
    by_host_program: bool  # only as a dependency of one, like the libraries of bash


def trace_env(directory: Path) -> dict[str, str]:
    """The variables with which each process writes one file to `directory`."""
    return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(directory / "process")}


def read_trace(directory: Path, check: str, kit: Path, temporary: Path) -> Iterator[Load]:
    for file in directory.iterdir():
        text = os.fsdecode(file.read_bytes())
        users = {
            os.path.basename(name): user for name, how, user in _REQUEST.findall(text) if how == "needed"
        }
        opened = set(_OPENED.findall(text))
        for path in _LOADED.findall(text):
            user = None if path in opened else users.get(os.path.basename(path))
            # A program is named as it was started, so a name without a slash was found on PATH.
            is_own = user is None or user.startswith((f"{kit}/", f"{temporary}/")) or user.find("/") > 0
            yield Load(check, path, path.startswith(f"{temporary}/"), by_host_program=not is_own)
