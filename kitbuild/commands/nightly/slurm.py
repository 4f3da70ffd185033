"""Runs builds as Slurm jobs. Their inputs and results are files in the cache, which the nodes share."""

from __future__ import annotations

import json
import os
import shlex
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from kitbuild.commands.nightly import one_build, sbatch_flags, slurm_commands
from kitbuild.commands.nightly.history import Result
from kitbuild.commands.nightly.matrix import Variant
from kitbuild.commands.nightly.slurm_commands import SlurmError
from kitbuild.commands.nightly.slurm_job import FINAL_STATES, RESULT, SubmittedJob
from kitbuild.commands.nightly.spec import BuildSpec
from kitbuild.core.cache import Cache
from kitbuild.core.errors import KitbuildError, UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import read_cached_json, write_atomically, write_json
from kitbuild.core.report import Report

_OUTAGE_SECONDS = 600
_MAX_POLL_SECONDS = 15.0
_CANCEL_SECONDS = 60


def work(file: Path, reporter: Reporter) -> Report:
    """Runs one build inside its Slurm job, and writes the result next to `file`."""
    data = read_cached_json(file)
    if data is None:
        raise UsageError(f"cannot read the job file {file}", "The nodes must share the cache directory.")
    spec, result = msgspec.convert(data, tuple[BuildSpec, Result])
    file.with_name(RESULT).unlink(missing_ok=True)  # that of an earlier run, if the job was requeued
    try:
        one_build.run(spec, result, reporter)
    finally:
        write_json(file.with_name(RESULT), result.to_data())
    return {"exit_code": 0 if result.good else 1}


def cancel_leftovers(token_file: Path, reporter: Reporter) -> None:
    """Cancels the jobs whose names end with the token in `token_file`, and waits until they end.

    The file's further lines name the clusters to search besides the default one.
    """
    if not token_file.exists():
        return
    token, *clusters = token_file.read_text(errors="replace").split("\n")
    problems = [problem for cluster in ["", *clusters] if (problem := _cancel_all(cluster, token, reporter))]
    if problems:
        reporter.warn(f"Slurm jobs named *{token} may still be running: {'; '.join(problems)}")
    else:
        token_file.unlink()


def _cancel_all(cluster: str, token: str, reporter: Reporter) -> str | None:
    deadline = time.monotonic() + _CANCEL_SECONDS
    cancelled: set[str] = set()
    try:
        while time.monotonic() < deadline:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C must not leave them running
                queue = slurm_commands.queue(cluster, token)
                active = {id for id, queued in queue.items() if queued.state not in FINAL_STATES}
                if not active:
                    return None
                if new := sorted(active - cancelled):
                    reporter.note(f"cancelling Slurm jobs {', '.join(new)}")
                    slurm_commands.cancel(cluster, *new)
                    cancelled |= active
                time.sleep(0.3)
    except KitbuildError as error:
        return error.message
    return "they did not end in time"


class Cluster:
    """Submits the builds of one nightly run to Slurm and collects their results."""

    def __init__(self, reporter: Reporter, withheld: Collection[str]) -> None:
        """No job gets the environment variables in `withheld`."""
        slurm_commands.require()
        self._reporter, self._withheld, self._cache = reporter, withheld, Cache.default()
        # Jobs are found by name: an interruption may come before sbatch has printed their ids.
        self._token = f".{os.urandom(4).hex()}"
        self._jobs: list[SubmittedJob] = []  # those that have not ended
        self._answered: dict[str, float] = {}  # when each cluster that got a job last answered

    def run(
        self,
        specs: Iterable[BuildSpec],
        results: Mapping[str, Result],
        token_file: Path,
        on_finished: Callable[[Variant], None],
    ) -> None:
        with self._cache.in_use(), self._cache.scratch() as scratch:
            scratch.chmod(0o700)  # a job file may contain credentials
            waiting = list(specs)
            unfinished = {spec.variant.name for spec in waiting}

            def finish(variant: Variant) -> None:
                unfinished.remove(variant.name)
                on_finished(variant)

            def submit_ready() -> None:
                # Not --dependency: it cannot name a job of another cluster, or one that Slurm has forgotten.
                for spec in list(waiting):
                    if unfinished.isdisjoint(spec.variant.after):
                        waiting.remove(spec)
                        result = results[spec.variant.name]
                        if failure := one_build.failure_of_needs(spec.variant, results):
                            result.fail(failure)
                        else:
                            self._submit(spec, result, scratch / result.name, token_file)
                        if result.failure:
                            finish(spec.variant)

            try:
                submit_ready()
                start, total = time.monotonic(), len(unfinished)
                with self._reporter.task("wait for the Slurm jobs") as task:
                    while self._jobs:
                        task.progress(total - len(unfinished), total)
                        time.sleep(min(_MAX_POLL_SECONDS, 0.5 + (time.monotonic() - start) / 20))
                        for job in self._poll():
                            job.collect(results[job.spec.variant.name])
                            self._reporter.note(f"job {job.id}, {job.spec.variant.name}: {job.state}")
                            finish(job.spec.variant)
                        submit_ready()
            finally:
                cancel_leftovers(token_file, self._reporter)

    def _submit(self, spec: BuildSpec, result: Result, directory: Path, token_file: Path) -> None:
        variant = spec.variant
        spec.variant = msgspec.structs.replace(variant, jobs=variant.jobs or variant.slurm.cpus)
        with one_build.recording(result, Path(spec.directory), self._reporter) as reporter:
            flags = sbatch_flags.for_job(variant.slurm, variant.name + self._token, directory, reporter.warn)
            order = directory / "order.json"
            write_atomically(order, json.dumps(msgspec.to_builtins([spec, result])).encode())
            self._write_token(token_file, *sbatch_flags.clusters(variant.slurm))
            try:
                cluster, id = slurm_commands.submit(flags, self._script(order), self._withheld)
            except SlurmError:
                self._write_token(token_file)  # the cluster that was asked for may not exist
                raise
            self._answered[cluster] = time.monotonic()
            self._write_token(token_file)
            self._jobs.append(SubmittedJob(spec, cluster, id, self._token, directory))
            result.job = self._jobs[-1].to_data()
            reporter.note(f"{result.name} is Slurm job {id}{f' on {cluster}' if cluster else ''}")

    def _script(self, order: Path) -> str:
        command = shlex.join([sys.executable, "-m", "kitbuild", "nightly-job", str(order)])
        # With some values of --export, Slurm reads the user's profile on the node, which may set them again.
        unset = "".join(
            f"unset {name}\n" for name in self._withheld if name.isascii() and name.isidentifier()
        )
        return f"#!/bin/sh\n{unset}KITBUILD_HOME={shlex.quote(str(self._cache.root))} exec {command}\n"

    def _write_token(self, token_file: Path, *more_clusters: str) -> None:
        clusters = sorted({*self._answered, *more_clusters} - {""})
        write_atomically(token_file, "\n".join([self._token, *clusters]).encode())

    def _poll(self) -> list[SubmittedJob]:
        """Removes and returns the jobs that have ended."""
        for cluster in {job.cluster for job in self._jobs}:
            jobs = [job for job in self._jobs if job.cluster == cluster]
            try:
                queue = slurm_commands.queue(cluster, self._token)
                self._answered[cluster] = time.monotonic()
            except SlurmError as error:
                if time.monotonic() - self._answered[cluster] < _OUTAGE_SECONDS:
                    continue
                queue = {}
                for job in jobs:
                    job.abandon_reason = f"was lost: {error.message}"
            for job in jobs:
                job.update(queue.get(job.id))
        ended = [job for job in self._jobs if job.has_ended()]
        self._jobs = [job for job in self._jobs if job not in ended]
        return ended
