"""Turns the `slurm` settings of a build into the flags of sbatch."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from kitbuild.commands.nightly.model import Slurm
from kitbuild.commands.nightly.slurm_commands import SlurmError

# The build runs as well without these.
_IGNORED = {
    "job-name": "kitbuild finds its jobs by their names",
    "chdir": "a job runs in a directory of its own",
    "output": "the job's output goes to the build's log",
    "open-mode": "the job's output goes to the build's log",
    "quiet": "kitbuild needs the job's id",
    "wait": "kitbuild waits for the jobs itself",
}
_REFUSED = {
    "array": "a build is one job",
    "wrap": "the job's command is the build",
    "uid": "kitbuild follows only the jobs of its own user",
    **dict.fromkeys(("test-only", "help", "usage", "version"), "no job would be submitted"),
}
_WITH_VALUE = ("job-name", "chdir", "output", "open-mode", "array", "wrap", "uid", "clusters")
_LETTERS = {
    "J": "job-name",
    "D": "chdir",
    "o": "output",
    "Q": "quiet",
    "W": "wait",
    "a": "array",
    "h": "help",
    "V": "version",
    "M": "clusters",
}


class _Flag(NamedTuple):
    """A part of `args`. The name is empty unless kitbuild has to know about the flag."""

    name: str
    value: str
    words: list[str]


def for_job(settings: Slurm, name: str, directory: Path, warn: Callable[[str], None]) -> list[str]:
    """Of two flags that disagree, sbatch takes the later one."""
    extra = []
    for flag in _parse(settings.args or []):
        if flag.name in _REFUSED:
            raise SlurmError(
                f"sbatch's --{flag.name} cannot be used: {_REFUSED[flag.name]}",
                "Remove it from `args` under `slurm`.",
            )
        if flag.name in _IGNORED:
            warn(f"--{flag.name} in Slurm's `args` is ignored: {_IGNORED[flag.name]}")
        else:
            extra += flag.words
    defaults = ["--nodes=1", "--ntasks=1", "--export=ALL"]
    if "SBATCH_REQUEUE" not in os.environ:
        defaults.append("--no-requeue")
    # Truncated, so that the output does not say how an earlier run of a requeued job ended.
    own = [f"--job-name={name}", f"--chdir={directory}", "--output=slurm.out", "--open-mode=truncate"]
    return [*defaults, *resources(settings), *extra, "--parsable", *own]


def resources(settings: Slurm) -> list[str]:
    limit = settings.time
    if limit and limit[-1].isalpha():
        limit = str(math.ceil(int(limit[:-1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[limit[-1]] / 60))
    flags = {
        "partition": settings.partition,
        "account": settings.account,
        "cpus-per-task": settings.cpus,
        "mem": settings.memory,
        "time": limit,
    }
    return [f"--{flag}={value}" for flag, value in flags.items() if value]


def clusters(settings: Slurm) -> list[str]:
    """The clusters among which sbatch is asked to choose."""
    given = [flag.value for flag in _parse(settings.args or []) if flag.name == "clusters"]
    names = given[-1] if given else os.environ.get("SBATCH_CLUSTERS", "")
    return [name for name in names.split(",") if name not in ("", "all")]


def _parse(args: list[str]) -> Iterator[_Flag]:
    """Reads flags as getopt does: --job-name=a, --job-name a, --job=a, -Ja, -J a and -HJa."""
    words = _unbundled(args)
    for word in words:
        if long := re.fullmatch(r"--([\w-]+)(?:=(.*))?", word, re.DOTALL):
            known = (*_IGNORED, *_REFUSED, "clusters")
            name, value = next((each for each in known if each.startswith(long[1])), ""), long[2]
        else:
            name, value = _LETTERS.get(word[1:2], "") if word[0] == "-" else "", word[2:] or None
        following = [next(words, "")] if value is None and name in _WITH_VALUE else []
        yield _Flag(name, value or "".join(following), [word, *following])


def _unbundled(args: list[str]) -> Iterator[str]:
    for word in args:
        while re.match(r"-[HOQVWhsv].", word):  # the short flags without a value
            yield word[:2]
            word = f"-{word[2:]}"
        yield word
