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
from kitbuild.engine.description import selection_of
from kitbuild.engine.hostinfo import HostInfo
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Input, Inputs
from kitbuild.engine.launcher import HostLauncher
from kitbuild.engine.verifier import Verifier
from kitbuild.kit.kit import Kit
from kitbuild.shared.caches import Supplier, rejection

_NOTHING_YET = "nothing that is known before the fetch differs, so the build may download it"
_OTHER_CAUSES = "the order of the patches or steps, or kitbuild's way to make keys, changed"


class Download(NamedTuple):
    """A kit that has passed its checks on this host."""

    kit: Kit
    supplier: Supplier
    checks: list[CheckResult]


@contextmanager
def download(job: Job, host: HostInfo, inputs: Inputs) -> Iterator[Download | None]:
    """Yields the first good kit, in a temporary directory. Each other one gets a warning."""
    shared, name = job.shared(), job.plan.recipe.name
    for cache, key in shared.holders(name, inputs.kit_keys):
        with job.cache.scratch() as scratch:
            try:
                kit, supplier = shared.download(cache, name, key, scratch)
                found = Download(kit, supplier, _verify(job, host, kit, scratch / "checks"))
            except KitbuildError as error:
                job.reporter.warn(rejection(cache, name, key, error))
                continue
            yield found
            return
    yield None


def nearest(job: Job, inputs: Inputs) -> Report | None:
    """The kit that differs in the fewest inputs. Of several, the latest with the same options."""
    found, chosen = [], selection_of(job).chosen
    for cache, entry in job.shared().entries(job.plan.recipe.name):
        if entry.inputs and entry.key not in inputs.kit_keys:
            theirs = [Input(*each) for each in entry.inputs]
            ours = inputs.recorded(job.plan, is_tuned=any(each.kind == "processor" for each in theirs))
            unknown = {each[:2] for each in ours if not each.key}
            sides = [[each for each in side if each[:2] not in unknown] for side in (theirs, ours)]
            variables = [[each for each in side if each.kind == "variable"] for side in sides]
            differences = keys.changes(
                *([each for each in side if each.kind != "variable"] for side in sides)
            )
            report: Report = {"cache": str(cache), "key": entry.key, "created": entry.created}
            report["differences"] = differences or [_NOTHING_YET if unknown else _OTHER_CAUSES]
            report["variables"] = keys.changed_variables(*variables)
            found.append((len(differences), entry.selection.chosen != chosen, report))
    return min(found, key=lambda each: each[:2])[2] if found else None


def _verify(job: Job, host: HostInfo, kit: Kit, scratch: Path) -> list[CheckResult]:
    """The key covers the checks, so the job's own plan can run them, with its options and its sandbox."""
    launcher = HostLauncher(host, job.request, scratch, out=kit.path, work=None)
    verifier = Verifier(launcher, kit.path, job.cache.area("scratch") / f"logs-{job.kit_name}", job.reporter)
    verifier.require_floor()
    return verifier.run("")
