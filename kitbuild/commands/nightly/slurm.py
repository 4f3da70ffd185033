"""Builds as Slurm jobs. Orders and results travel through the cache directory, which the nodes share."""

from __future__ import annotations

import json
import math
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from kitbuild.commands.nightly import one_build, report_dir
from kitbuild.commands.nightly.history import Failure, Result
from kitbuild.commands.nightly.matrix import Variant
from kitbuild.commands.nightly.model import Slurm
from kitbuild.commands.nightly.one_build import BuildOrder
from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, KitbuildError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import read_cached_json, write_atomically, write_json
from kitbuild.core.report import Report
from kitbuild.engine.logs import tail

_ENDINGS = {
    "COMPLETED": "ended without a result",
    "FAILED": "failed without a result",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "ran past its time limit",
    "DEADLINE": "missed its deadline",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
    "PREEMPTED": "was preempted",
    "GONE": "left the queue without a result",  # Slurm has forgotten it
}
_BY_ITSELF = ("COMPLETED", "FAILED", "GONE")
_HINTS = {
    "TIMEOUT": "Raise `time` under `slurm`. The next night goes on from what was finished.",
    "OUT_OF_MEMORY": "Raise `memory` under `slurm`, or lower `jobs`.",
    **dict.fromkeys(_BY_ITSELF, "The nodes must see this Python, the project, the cache and the report."),
}
# Slurm accepts such a job, and keeps it pending for ever.
_HOPELESS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "DependencyNeverSatisfied")
_DEFAULT_WAIT_SECONDS = 12 * 3600
_OUTAGE_SECONDS = 600
_RESULT_DELAY_SECONDS = 30  # a network file system may show a file late
_LONGEST_POLL_SECONDS = 15.0
_CANCEL_SECONDS = 60


class SlurmError(KitbuildError):
    kind = "slurm"


class _Queued(NamedTuple):
    state: str
    reason: str


@dataclass
class _Sent:
    order: BuildOrder
    id: str
    directory: Path
    since: float
    given_up: str = ""  # why nightly cancelled it
    ended: float | None = None


def work(file: Path, reporter: Reporter) -> Report:
    """The job's side."""
    data = read_cached_json(file)
    if data is None:
        raise UsageError(f"cannot read the order {file}", "The nodes must share the cache directory.")
    order, result = msgspec.convert(data, tuple[BuildOrder, Result])
    try:
        one_build.run(order, result, reporter)
    finally:
        write_json(file.with_name("result.json"), result.plain())
    return {"exit_code": 0 if result.good else 1}


def cancel_leftovers(mark: Path, reporter: Reporter) -> None:
    """Cancels the jobs whose names end with the token in `mark`, and waits until they are gone."""
    if not mark.exists():
        return
    token = mark.read_text(errors="replace")
    deadline = time.monotonic() + _CANCEL_SECONDS
    told: set[str] = set()
    try:
        while time.monotonic() < deadline:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C must not leave them running
                living = {id for id, queued in _queue(token).items() if queued.state not in _ENDINGS}
                if not living:
                    mark.unlink()
                    return
                if new := sorted(living - told):
                    reporter.note(f"cancelling Slurm jobs {', '.join(new)}")
                    _ask(["scancel", *new])
                    told |= living
                time.sleep(0.3)
        problem = "they are slow to end"
    except KitbuildError as error:
        problem = error.message
    reporter.warn(f"Slurm jobs named *{token} may be left: {problem}")


class Cluster:
    def __init__(self, reporter: Reporter) -> None:
        if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
            raise HostError(
                f"--slurm needs {', '.join(missing)}", "Run it on a login node, or leave --slurm out."
            )
        self._reporter, self._cache = reporter, Cache.default()
        # Jobs are found by name: an interruption may come before sbatch has told their ids.
        self._token = f".{os.urandom(4).hex()}"

    def run(
        self,
        orders: Iterable[BuildOrder],
        results: Mapping[str, Result],
        mark: Path,
        conclude: Callable[[Variant], None],
    ) -> None:
        write_atomically(mark, self._token.encode())
        with self._cache.in_use(), self._cache.scratch() as scratch:
            scratch.chmod(0o700)  # an order may hold credentials
            try:
                sent = []
                for order in orders:
                    result = results[order.variant.name]
                    with one_build.recorded(result, Path(order.directory), self._reporter) as reporter:
                        sent.append(self._submit(order, result, scratch / result.name))
                        result.job = {"id": sent[-1].id, "state": "PENDING"}
                        reporter.note(f"{result.name} is Slurm job {sent[-1].id}")
                    if result.failure:
                        conclude(order.variant)
                self._wait(sent, results, conclude)
            finally:
                cancel_leftovers(mark, self._reporter)

    def _submit(self, order: BuildOrder, result: Result, place: Path) -> _Sent:
        variant = order.variant
        order.variant = msgspec.structs.replace(variant, jobs=variant.jobs or variant.slurm.cpus)
        write_atomically(place / "order.json", json.dumps(msgspec.to_builtins([order, result])).encode())
        job = [sys.executable, "-m", "kitbuild", "nightly-job", str(place / "order.json")]
        script = f"#!/bin/sh\nKITBUILD_HOME={shlex.quote(str(self._cache.root))} exec {shlex.join(job)}\n"
        ours = [f"--job-name={variant.name}{self._token}", f"--chdir={place}", "--output=slurm.out"]
        said = _ask(["sbatch", *resources(variant.slurm), *ours, "--no-requeue", "--parsable"], script)
        return _Sent(order, said.strip().rpartition("\n")[2].partition(";")[0], place, time.monotonic())

    def _wait(
        self, sent: list[_Sent], results: Mapping[str, Result], conclude: Callable[[Variant], None]
    ) -> None:
        start = answered = time.monotonic()
        with self._reporter.task("wait for the Slurm jobs") as task:
            total = len(sent)
            while sent:
                task.progress(total - len(sent), total)
                time.sleep(min(_LONGEST_POLL_SECONDS, 0.5 + (time.monotonic() - start) / 20))
                try:
                    queue, answered = _queue(self._token), time.monotonic()
                except SlurmError as error:
                    if time.monotonic() - answered < _OUTAGE_SECONDS:
                        continue
                    queue = {}
                    for job in sent:
                        job.given_up = f"was lost: {error.message}"
                for job in list(sent):
                    queued = queue.get(job.id, _Queued("GONE", ""))
                    if _has_ended(job, queued):
                        sent.remove(job)
                        _gather(job, queued.state, results[job.order.variant.name])
                        self._reporter.note(f"job {job.id}, {job.order.variant.name}: {queued.state}")
                        conclude(job.order.variant)


def resources(wanted: Slurm) -> list[str]:
    limit = wanted.time
    if limit and limit[-1].isalpha():
        limit = str(math.ceil(int(limit[:-1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[limit[-1]] / 60))
    flags = {
        "partition": wanted.partition,
        "account": wanted.account,
        "cpus-per-task": wanted.cpus,
        "mem": wanted.memory,
        "time": limit,
    }
    given = [f"--{flag}={value}" for flag, value in flags.items() if value]
    return ["--nodes=1", "--ntasks=1", "--export=ALL", *given, *(wanted.args or ())]


def _has_ended(job: _Sent, queued: _Queued) -> bool:
    now = time.monotonic()
    if queued.state == "PENDING":
        if queued.reason in _HOPELESS:
            job.given_up = f"can never start ({queued.reason})"
        elif now - job.since > (job.order.variant.slurm.wait or _DEFAULT_WAIT_SECONDS):
            job.given_up = f"waited too long in the queue ({queued.reason})"
        if job.given_up:
            with suppress(SlurmError):  # the next poll tries again
                _ask(["scancel", job.id])
    if queued.state not in _ENDINGS:
        return False
    job.ended = job.ended or now
    late = queued.state == "COMPLETED" and "result.json" not in os.listdir(job.directory)
    return not late or now - job.ended > _RESULT_DELAY_SECONDS


def _gather(job: _Sent, state: str, result: Result) -> None:
    with suppress(msgspec.ValidationError):
        left = msgspec.convert(read_cached_json(job.directory / "result.json"), Result)
        for name, value in msgspec.structs.asdict(left).items():
            setattr(result, name, value)
    result.job = {"id": job.id, "state": state}
    # When Slurm ends a job, the build sees only a step that died; Slurm knows why.
    if result.good or (result.failure and state in _BY_ITSELF):
        return
    output = job.directory / "slurm.out"
    message = f"Slurm job {job.id} {job.given_up or _ENDINGS[state]}"
    hint = "Check `slurm` in the nightly file against `sinfo`." if job.given_up else _HINTS.get(state, "")
    excerpt = tail(output, 8) if output.exists() else []
    result.fail(Failure(kind=SlurmError.kind, message=message, hint=hint, excerpt=excerpt))
    log = Path(job.order.directory, report_dir.log_path(result.name, result.night))
    one_build.append(log, f"\nerror: {message}", output)


def _queue(token: str) -> dict[str, _Queued]:
    listing = ["squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
    rows = (line.split("|", 3) for line in _ask([*listing, "--format=%i|%T|%r|%j"]).splitlines())
    return {row[0]: _Queued(row[1], row[2]) for row in rows if len(row) == 4 and row[3].endswith(token)}


def _ask(argv: list[str], script: str = "") -> str:
    # These variables would hide jobs from the listing, or make scancel ask.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    done = process.capture(argv, env=env, stdin=os.fsencode(script), timeout=120)
    if done.status:
        said = "; ".join(done.text.splitlines()) or f"{argv[0]} gave no answer"
        raise SlurmError(said, "Check `slurm` in the nightly file against `sinfo`.")
    return done.stdout.decode(errors="replace")
