"""Resolves tracked git refs, and lists the upstream commits since the last successful build."""

from __future__ import annotations

import threading
from contextlib import suppress
from pathlib import Path

from kitbuild.commands.compare.inputs import InputChange, UpstreamCommit
from kitbuild.commands.nightly.matrix import Variant
from kitbuild.core import git
from kitbuild.core.errors import KitbuildError
from kitbuild.core.process import Cancelled
from kitbuild.core.report import counted
from kitbuild.engine.job import Job
from kitbuild.runtime.config import load_config

DEPTH = 300
MAX_LISTED = 20
_TIMEOUT_SECONDS = 120


class Upstreams:
    """Queries git upstreams. Results are cached for the run, so all builds use the same commit."""

    def __init__(self) -> None:
        self._commits: dict[tuple[str, str], str] = {}
        self._logs: dict[tuple[str, str, str], list[UpstreamCommit]] = {}

    def resolve(self, job: Job) -> dict[str, str]:
        """The commit of each tracked source, fetched into the cache."""
        commits = {}
        for flag, ref in job.request.refs.items():
            owner, name = job.owner_of(flag)
            assert owner  # the matrix has dropped the others
            query = (owner.sources.origins[name].location, ref)
            if query not in self._commits:
                with job.cache.in_use():
                    # The job's other sources may exist only on the node that builds.
                    self._commits[query] = owner.sources.subset([name]).records()[0].commit
            commits[flag] = self._commits[query]
        return commits

    def add_commits(self, variant: Variant, change: InputChange) -> None:
        """Adds the new commits to a source's change. If they cannot be listed, the change stays as it is."""
        if change.kind != "source" or len({change.old, change.new}) < 2:
            return
        if not change.old or not change.new or {len(change.old), len(change.new)} != {40}:
            return
        with suppress(KitbuildError, OSError, KeyError):  # the recipe may have been edited meanwhile
            job = Job.resolve(variant.request())
            owner, name = job.owner_of(change.name)
            query = ((owner or job).sources.origins[name].location, change.old, change.new)
            if query not in self._logs:
                self._logs[query] = []
                with job.cache.in_use(), job.cache.scratch() as scratch, suppress(Cancelled):
                    self._logs[query] = _log(scratch, *query)
            if commits := self._logs[query]:
                change.commits, change.commit_count = commits[:MAX_LISTED], len(commits)
                change.text += f" ({counted(len(commits), 'commit')})"


def _log(repository: Path, address: str, old: str, new: str) -> list[UpstreamCommit]:
    """Lists the commits from `old` to `new`.

    The cache's clones are shallow, so this fetches into `repository`, without trees if the server allows it.
    """
    config = load_config()
    timed_out = threading.Event()
    timer = threading.Timer(_TIMEOUT_SECONDS, timed_out.set)

    def run_git(*arguments: str) -> str | None:
        command = ["-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0", "--git-dir=.", *arguments]
        done = git.run(command, repository, cancel=timed_out, idle_timeout=config.timeout)
        return None if done.status else done.stdout.decode(errors="replace")

    timer.start()
    try:
        run_git("init", "--quiet", "--bare", "--template=")
        fetch = ["fetch", "--progress", "--no-tags", f"--depth={DEPTH}", "--filter=tree:0", "origin", new]
        if all(
            run_git("-c", f"remote.origin.url={each}", *fetch) is None for each in config.addresses(address)
        ):
            return []
        # Naming a commit that did not arrive would make git fetch all of its history.
        if old not in (run_git("rev-list", new) or "").split():
            return []
        lines = run_git("rev-list", "--first-parent", "--pretty=oneline", f"{old}..{new}") or ""
    finally:
        timer.cancel()
    return [UpstreamCommit(id=line[:40], subject=line[41:240]) for line in lines.split("\n") if line]
