"""Runs Slurm's commands and reads their output. An empty cluster name is the default cluster."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from kitbuild.core import process
from kitbuild.core.errors import HostError, KitbuildError

SETTINGS_HINT = "Check `slurm` in the nightly file against `sinfo`."
# These would hide jobs from a listing, or make scancel prompt for confirmation.
_CLEARED_PREFIXES = ("SQUEUE_", "SCANCEL_", "SACCT_")
# These would make an array of the job, make sbatch wait for it, or take Slurm's messages out of its output.
_CLEARED = ("SBATCH_ARRAY_INX", "SBATCH_WAIT", "SBATCH_ERROR")


class SlurmError(KitbuildError):
    """A Slurm command or job failed."""

    kind = "slurm"


class QueueEntry(NamedTuple):
    """A job's state and reason, as squeue reports them."""

    state: str
    reason: str


def require() -> None:
    if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
        raise HostError(f"--slurm needs {', '.join(missing)}", "Run it on a login node, or omit --slurm.")


def submit(flags: list[str], script: str, withheld: Collection[str]) -> tuple[str, str]:
    """Returns the job's cluster and id. sbatch hands its environment to Slurm, so it lacks `withheld`."""
    output = _run(["sbatch", *flags], script, withheld)
    # A site's wrapper may print more.
    found = re.findall(r"^(\d+)(?:;(\S+))?\s*$", output, re.MULTILINE)
    if not found:
        hint = "Check that `args` under `slurm` has only flags of sbatch, each with its value."
        raise SlurmError(f"sbatch did not answer with a job id: {output.strip() or 'no output'}", hint)
    id, cluster = found[-1]
    return cluster, id


def queue(cluster: str, token: str) -> dict[str, QueueEntry]:
    """This user's jobs whose names end with `token`, by id."""
    listing = ["squeue", *_on(cluster), "--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
    rows = (line.split("|", 3) for line in _run([*listing, "--format=%i|%T|%r|%j"]).splitlines())
    return {row[0]: QueueEntry(row[1], row[2]) for row in rows if len(row) == 4 and row[3].endswith(token)}


def cancel(cluster: str, *ids: str) -> None:
    _run(["scancel", *_on(cluster), *ids])


def accounted_state(cluster: str, id: str, token: str) -> str:
    """The job's state in the accounting database, or "" if there is none or it does not answer."""
    if shutil.which("sacct"):
        flags = [f"--jobs={id}", "--allocations", "--noheader", "--parsable2", "--format=State,JobName"]
        with suppress(SlurmError):
            for line in reversed(_run(["sacct", *_on(cluster), *flags]).splitlines()):
                if line.endswith(token):  # an id is used again
                    return line.partition("|")[0].partition(" ")[0]  # "CANCELLED by 1000"
    return ""


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _run(argv: list[str], script: str = "", withheld: Collection[str] = ()) -> str:
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_CLEARED_PREFIXES) and name not in (*_CLEARED, *withheld)
    }
    done = process.capture(argv, env=env, stdin=os.fsencode(script), timeout=120)
    if done.status:
        raise SlurmError(
            "; ".join(done.text.splitlines()) or f"{argv[0]} failed without output", SETTINGS_HINT
        )
    return done.stdout.decode(errors="replace")
