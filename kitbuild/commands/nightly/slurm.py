"""Runs builds as Slurm jobs. Their inputs and results are files in the cache, which the nodes share."""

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
from kitbuild.commands.nightly.one_build import BuildSpec
from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, KitbuildError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import read_cached_json, write_atomically, write_json
from kitbuild.core.report import Report
from kitbuild.engine.logs import tail

_FINAL_STATES = {
    "COMPLETED": "ended without a result",
    "FAILED": "failed without a result",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "ran past its time limit",
    "DEADLINE": "missed its deadline",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
    "PREEMPTED": "was preempted",
    "GONE": "left the queue without a result",  # squeue no longer lists it
}
_NOT_KILLED_STATES = ("COMPLETED", "FAILED", "GONE")
_HINTS = {
    "TIMEOUT": "Increase `time` under `slurm`. The next nightly run resumes the build.",
    "OUT_OF_MEMORY": "Increase `memory` under `slurm`, or lower `jobs`.",
    **dict.fromkeys(
        _NOT_KILLED_STATES, "The nodes must share this Python, the project, the cache and the report."
    ),
}
# Slurm accepts a job with one of these reasons, but keeps it pending forever.
_NEVER_STARTS_REASONS = (
    "PartitionTimeLimit",
    "PartitionNodeLimit",
    "PartitionConfig",
    "DependencyNeverSatisfied",
)
_DEFAULT_WAIT_SECONDS = 12 * 3600
_OUTAGE_SECONDS = 600
_RESULT_DELAY_SECONDS = 30  # a network file system may show a file late
_MAX_POLL_SECONDS = 15.0
_CANCEL_SECONDS = 60


class SlurmError(KitbuildError):
    """A Slurm command or job failed."""

    kind = "slurm"


class _QueueEntry(NamedTuple):
    """A job's state and reason, as squeue reports them."""

    state: str
    reason: str


@dataclass
class _SubmittedJob:
    """A submitted job and the build that it runs."""

    spec: BuildSpec
    id: str
    directory: Path
    since: float
    abandon_reason: str = ""  # why kitbuild stopped waiting for it
    ended: float | None = None


def work(file: Path, reporter: Reporter) -> Report:
    """Runs one build inside its Slurm job, and writes result.json next to `file`."""
    data = read_cached_json(file)
    if data is None:
        raise UsageError(f"cannot read the job file {file}", "The nodes must share the cache directory.")
    spec, result = msgspec.convert(data, tuple[BuildSpec, Result])
    try:
        one_build.run(spec, result, reporter)
    finally:
        write_json(file.with_name("result.json"), result.to_data())
    return {"exit_code": 0 if result.kit else 1}  # even if its image failed, other jobs can build on the kit


def cancel_leftovers(token_file: Path, reporter: Reporter) -> None:
    """Cancels the jobs whose names end with the token in `token_file`, and waits until they end."""
    if not token_file.exists():
        return
    token = token_file.read_text(errors="replace")
    deadline = time.monotonic() + _CANCEL_SECONDS
    cancelled: set[str] = set()
    try:
        while time.monotonic() < deadline:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C must not leave them running
                active = {id for id, queued in _queue(token).items() if queued.state not in _FINAL_STATES}
                if not active:
                    token_file.unlink()
                    return
                if new := sorted(active - cancelled):
                    reporter.note(f"cancelling Slurm jobs {', '.join(new)}")
                    _run_command(["scancel", *new])
                    cancelled |= active
                time.sleep(0.3)
        problem = "they did not end in time"
    except KitbuildError as error:
        problem = error.message
    reporter.warn(f"Slurm jobs named *{token} may still be running: {problem}")


class Cluster:
    """Submits the builds of one nightly run to Slurm and collects their results."""

    def __init__(self, reporter: Reporter) -> None:
        if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
            raise HostError(f"--slurm needs {', '.join(missing)}", "Run it on a login node, or omit --slurm.")
        self._reporter, self._cache = reporter, Cache.default()
        # Jobs are found by name: an interruption may come before sbatch has printed their ids.
        self._token = f".{os.urandom(4).hex()}"

    def run(
        self,
        specs: Iterable[BuildSpec],
        results: Mapping[str, Result],
        token_file: Path,
        on_finished: Callable[[Variant], None],
    ) -> None:
        write_atomically(token_file, self._token.encode())
        with self._cache.in_use(), self._cache.scratch() as scratch:
            scratch.chmod(0o700)  # a job file may contain credentials
            try:
                submitted = []
                # Fetch first: Slurm soon forgets a job that has ended, and then none can depend on it.
                for spec in list(specs):
                    result = results[spec.variant.name]
                    with one_build.recording(result, Path(spec.directory), self._reporter) as reporter:
                        after = [job["id"] for name in spec.variant.after if (job := results[name].job)]
                        submitted.append(self._submit(spec, result, scratch / result.name, after))
                        result.job = {"id": submitted[-1].id, "state": "PENDING"}
                        reporter.note(f"{result.name} is Slurm job {submitted[-1].id}")
                    if result.failure:
                        on_finished(spec.variant)
                self._wait(submitted, results, on_finished)
            finally:
                cancel_leftovers(token_file, self._reporter)

    def _submit(self, spec: BuildSpec, result: Result, directory: Path, after: list[str]) -> _SubmittedJob:
        variant = spec.variant
        spec.variant = msgspec.structs.replace(variant, jobs=variant.jobs or variant.slurm.cpus)
        write_atomically(directory / "order.json", json.dumps(msgspec.to_builtins([spec, result])).encode())
        job = [sys.executable, "-m", "kitbuild", "nightly-job", str(directory / "order.json")]
        script = f"#!/bin/sh\nKITBUILD_HOME={shlex.quote(str(self._cache.root))} exec {shlex.join(job)}\n"
        own_flags = [f"--job-name={variant.name}{self._token}", f"--chdir={directory}", "--output=slurm.out"]
        if after:
            own_flags += [f"--dependency=afterok:{':'.join(after)}", "--kill-on-invalid-dep=yes"]
        output = _run_command(
            ["sbatch", *resources(variant.slurm), *own_flags, "--no-requeue", "--parsable"], script
        )
        return _SubmittedJob(
            spec, output.strip().rpartition("\n")[2].partition(";")[0], directory, time.monotonic()
        )

    def _wait(
        self,
        submitted: list[_SubmittedJob],
        results: Mapping[str, Result],
        on_finished: Callable[[Variant], None],
    ) -> None:
        start = answered = time.monotonic()
        with self._reporter.task("wait for the Slurm jobs") as task:
            total = len(submitted)
            while submitted:
                task.progress(total - len(submitted), total)
                time.sleep(min(_MAX_POLL_SECONDS, 0.5 + (time.monotonic() - start) / 20))
                try:
                    queue, answered = _queue(self._token), time.monotonic()
                except SlurmError as error:
                    if time.monotonic() - answered < _OUTAGE_SECONDS:
                        continue
                    queue = {}
                    for job in submitted:
                        job.abandon_reason = f"was lost: {error.message}"
                for job in list(submitted):
                    queued = queue.get(job.id, _QueueEntry("GONE", ""))
                    variant = job.spec.variant
                    if any(each.spec.variant.name in variant.after for each in submitted):
                        job.since = time.monotonic()  # `wait` starts when its needs have ended
                    elif _has_ended(job, queued):
                        submitted.remove(job)
                        if failure := one_build.failure_of_needs(variant, results):
                            results[variant.name].job = {"id": job.id, "state": queued.state}
                            results[variant.name].fail(failure)
                        else:
                            _collect_result(job, queued.state, results[variant.name])
                        self._reporter.note(f"job {job.id}, {variant.name}: {queued.state}")
                        on_finished(variant)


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
    given = [f"--{flag}={value}" for flag, value in flags.items() if value]
    return ["--nodes=1", "--ntasks=1", "--export=ALL", *given, *(settings.args or ())]


def _has_ended(job: _SubmittedJob, queued: _QueueEntry) -> bool:
    now = time.monotonic()
    if queued.state == "PENDING":
        if queued.reason in _NEVER_STARTS_REASONS:
            job.abandon_reason = f"can never start ({queued.reason})"
        elif now - job.since > (job.spec.variant.slurm.wait or _DEFAULT_WAIT_SECONDS):
            job.abandon_reason = f"waited too long in the queue ({queued.reason})"
        if job.abandon_reason:
            with suppress(SlurmError):  # the next poll tries again
                _run_command(["scancel", job.id])
    if queued.state not in _FINAL_STATES:
        return False
    job.ended = job.ended or now
    late = queued.state == "COMPLETED" and "result.json" not in os.listdir(job.directory)
    return not late or now - job.ended > _RESULT_DELAY_SECONDS


def _collect_result(job: _SubmittedJob, state: str, result: Result) -> None:
    with suppress(msgspec.ValidationError):
        saved = msgspec.convert(read_cached_json(job.directory / "result.json"), Result)
        for name, value in msgspec.structs.asdict(saved).items():
            setattr(result, name, value)
    result.job = {"id": job.id, "state": state}
    # When Slurm kills a job, the build sees only a killed step, so report Slurm's reason instead.
    if result.good or (result.failure and state in _NOT_KILLED_STATES):
        return
    output = job.directory / "slurm.out"
    message = f"Slurm job {job.id} {job.abandon_reason or _FINAL_STATES[state]}"
    hint = (
        "Check `slurm` in the nightly file against `sinfo`." if job.abandon_reason else _HINTS.get(state, "")
    )
    excerpt = tail(output, 8) if output.exists() else []
    result.fail(Failure(kind=SlurmError.kind, message=message, hint=hint, excerpt=excerpt))
    log = Path(job.spec.directory, report_dir.log_path(result.name, result.night))
    one_build.append_log(log, f"\nerror: {message}", output)


def _queue(token: str) -> dict[str, _QueueEntry]:
    listing = ["squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
    rows = (line.split("|", 3) for line in _run_command([*listing, "--format=%i|%T|%r|%j"]).splitlines())
    return {row[0]: _QueueEntry(row[1], row[2]) for row in rows if len(row) == 4 and row[3].endswith(token)}


def _run_command(argv: list[str], script: str = "") -> str:
    # These variables would hide jobs from the listing, or make scancel prompt for confirmation.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    done = process.capture(argv, env=env, stdin=os.fsencode(script), timeout=120)
    if done.status:
        output = "; ".join(done.text.splitlines()) or f"{argv[0]} failed without output"
        raise SlurmError(output, "Check `slurm` in the nightly file against `sinfo`.")
    return done.stdout.decode(errors="replace")
