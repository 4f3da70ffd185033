"""`kitbuild doctor`: reports which of a recipe's requirements this host meets."""

from __future__ import annotations

import os

from kitbuild.core.arch import host_arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report
from kitbuild.engine.graph import naming
from kitbuild.engine.hostinfo import inspect_host
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.host import facts, requirements
from kitbuild.host.probes import ProbeResult
from kitbuild.host.requirements import Finding
from kitbuild.recipe.model import FileRequirement
from kitbuild.recipe.plan import Plan
from kitbuild.runtime.config import config_path


def doctor(request: Request | None, reporter: Reporter) -> Report:
    if os.environ.get("KITBUILD_CONFIG") and not os.path.exists(config_path()):
        reporter.warn(f"$KITBUILD_CONFIG is {config_path()}, which does not exist, so the defaults apply")
    host = {
        "arch": host_arch(),
        "cpu": facts.processor().name,
        "jobs": facts.jobs(),
        "memory_gb": round(facts.memory_gb(), 1),
        "cache": str(Cache.default().root),
    }
    if request is None:
        return {"host": host, "recipe": None, "kit": None, "requirements": [], "install": ""}
    job = Job.resolve(request, reporter)
    findings, listed = [], []
    for each in (stack := job.stack()).values():
        with naming(each, len(stack)):
            found = inspect_host(each).findings
        findings += found
        found = [*_found_paths(each.plan), *found]
        listed += [{**finding.report(), "kit": each.kit_name} for finding in found]
    return {
        "host": host,
        "recipe": job.plan.recipe.name,
        "kit": job.kit_name,
        "requirements": job.plan.secrets.mask(listed),
        "install": requirements.install_line(findings),
        "exit_code": HostError.exit_code if any(finding.missing for finding in findings) else 0,
    }


def _found_paths(plan: Plan) -> list[Finding]:
    """What the `find` options chose. Those without a match are among the requirements."""
    unfound = {each.option for each in plan.missing_paths}
    return [
        Finding(FileRequirement(file=path), ProbeResult(True, f"option {name}", path), waived=False)
        for name, path in plan.options.items()
        if plan.recipe.options[name].find and path and name not in {*unfound, *plan.given}
    ]
