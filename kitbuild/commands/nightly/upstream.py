"""Git upstreams: where a tracked ref is tonight, and the commits since the last good night."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path

from kitbuild.commands.nightly.history import InputChange, UpstreamCommit
from kitbuild.commands.nightly.matrix import Variant
from kitbuild.core import git
from kitbuild.core.errors import KitbuildError
from kitbuild.core.process import Cancelled
from kitbuild.engine.job import Job
from kitbuild.runtime.config import load_config

DEPTH = 300
MOST_LISTED = 20
_MOST_SECONDS = 120


class Upstreams:
    """Asks each question once a night, so that all builds of a matrix take the same commit."""

    def __init__(self) -> None:
        self._commits: dict[tuple[str, str], str] = {}
        self._logs: dict[tuple[str, str, str], list[UpstreamCommit]] = {}

    def resolve(self, job: Job) -> dict[str, str]:
        """The commit of each tracked source, fetched into the cache."""
        commits = {}
        for name, ref in job.request.refs.items():
            question = (job.sources.origins[name].location, ref)
            if question not in self._commits:
                with job.cache.in_use():
                    # The job's other sources may exist only on the node that builds.
                    self._commits[question] = job.sources.subset([name]).records()[0].commit
            commits[name] = self._commits[question]
        return commits

    def add_commits(self, variant: Variant, change: InputChange) -> None:
        """Leaves the change at "old -> new" when upstream cannot tell more."""
        if change.kind != "source" or len({change.old, change.new}) < 2:
            return
        if not change.old or not change.new or {len(change.old), len(change.new)} != {40}:
            return
        with suppress(KitbuildError, OSError, KeyError):  # the recipe may have been edited meanwhile
            job = Job.resolve(variant.request())
            question = (job.sources.origins[change.name].location, change.old, change.new)
            if question not in self._logs:
                self._logs[question] = []
                with job.cache.in_use(), job.cache.scratch() as scratch, suppress(Cancelled):
                    self._logs[question] = _log(scratch, *question)
            if commits := self._logs[question]:
                change.commits, change.commit_count = commits[:MOST_LISTED], len(commits)
                change.text += f" ({len(commits)} commit{'s' if len(commits) > 1 else ''})"


def _log(repository: Path, address: str, old: str, new: str) -> list[UpstreamCommit]:
    """The cache is shallow, so this fetches commits of its own, without files where the server can."""
    config = load_config()
    too_late = threading.Event()
    timer = threading.Timer(_MOST_SECONDS, too_late.set)

    def ask(*arguments: str) -> str | None:
        command = ["-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0", "--git-dir=.", *arguments]
        done = git.run(command, repository, cancel=too_late, silence=config.timeout)
        return None if done.status else done.stdout.decode(errors="replace")

    timer.start()
    try:
        ask("init", "--quiet", "--bare", "--template=")
        fetch = ["fetch", "--progress", "--no-tags", f"--depth={DEPTH}", "--filter=tree:0", "origin", new]
        if all(ask("-c", f"remote.origin.url={each}", *fetch) is None for each in config.addresses(address)):
            return []
        # Naming a commit that did not arrive would make git fetch all of its history.
        if old not in (ask("rev-list", new) or "").split():
            return []
        lines = ask("rev-list", "--first-parent", "--pretty=oneline", f"{old}..{new}") or ""
    finally:
        timer.cancel()
    return [UpstreamCommit(id=line[:40], subject=line[41:240]) for line in lines.split("\n") if line]
