"""Gets a build's kit from the shared caches, or says how the nearest kit there differs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kitbuild.checks.outcome import CheckResult
from kitbuild.core.errors import KitbuildError
from kitbuild.core.report import Report
from kitbuild.engine import keys
from kitbuild.engine.hostinfo import HostInfo
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Input, Inputs
from kitbuild.engine.launcher import HostLauncher
from kitbuild.engine.verifier import Verifier
from kitbuild.kit.kit import Kit
from kitbuild.shared.caches import Origin, rejection

_OTHER_CAUSES = "the order of the patches or steps, or kitbuild's way to make keys, changed"


class Download(NamedTuple):
    """A kit that has passed its checks on this host."""

    kit: Kit
    origin: Origin
    checks: list[CheckResult]


@contextmanager
def download(job: Job, host: HostInfo, inputs: Inputs) -> Iterator[Download | None]:
    """Yields the first good kit, in a temporary directory. Each other one gets a warning."""
    shared, name = job.shared(), job.plan.recipe.name
    for cache, key in shared.holders(name, inputs.kit_keys):
        with job.cache.scratch() as scratch:
            try:
                kit, origin = shared.download(cache, name, key, scratch)
                found = Download(kit, origin, _verify(job, host, kit, scratch / "checks"))
            except KitbuildError as error:
                job.reporter.warn(rejection(cache, name, key, error))
                continue
            yield found
            return
    yield None


def nearest(job: Job, inputs: Inputs) -> Report | None:
    """The newest of the kits that differ in the fewest inputs."""
    found = []
    for cache, entry in job.shared().entries(job.plan.recipe.name):
        theirs = [Input(*each) for each in entry.inputs]
        ours = inputs.recorded(job.plan, is_tuned=any(each.kind == "processor" for each in theirs))
        if differences := theirs and (
            keys.changes(theirs, ours) or [_OTHER_CAUSES] * (entry.key not in inputs.kit_keys)
        ):
            found.append(
                {"cache": str(cache), "key": entry.key, "created": entry.created, "differences": differences}
            )
    return min(found, key=lambda each: len(each["differences"]), default=None)


def _verify(job: Job, host: HostInfo, kit: Kit, scratch: Path) -> list[CheckResult]:
    """The key covers the checks, so the job's own plan can run them, with its options and its sandbox."""
    launcher = HostLauncher(host, job.request, scratch, out=kit.path, work=None)
    verifier = Verifier(launcher, kit.path, job.cache.area("scratch") / f"logs-{job.kit_name}", job.reporter)
    verifier.require_floor()
    return verifier.run("")
