"""`kitbuild verify`: checks a kit's files and runs its checks. It needs no project, recipe or cache."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from kitbuild import checks
from kitbuild.audit.auditor import AuditRecord
from kitbuild.core.cache import Cache
from kitbuild.core.errors import VerifyError
from kitbuild.core.events import Reporter
from kitbuild.core.files import remove
from kitbuild.core.redaction import MASK
from kitbuild.core.report import Report, counted
from kitbuild.engine.hostinfo import HostInfo, verify_requirements
from kitbuild.engine.launcher import HostLauncher
from kitbuild.engine.request import Request
from kitbuild.engine.verifier import Verifier
from kitbuild.host import requirements
from kitbuild.host.toolchain import Toolchain
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import SBOM, NotAKit
from kitbuild.recipe.model import Cpu, CpuRequirement, Requirement
from kitbuild.recipe.plan import Plan


def verify(path: Path, reporter: Reporter, options: Mapping[str, str], waive: Sequence[str] = ()) -> Report:
    path = path.resolve()
    try:
        kit = Kit.open(path)
    except NotAKit as error:
        if (path / SBOM).exists():  # it was a kit, and its manifest is damaged
            raise VerifyError(error.message, "Build or copy the kit again.") from None
        raise
    manifest = kit.manifest
    with reporter.task("compare the files with the manifest") as task:
        task.outcome = counted(len(manifest.files), "file")
        kit.require_intact()
    with on_this_host(kit, Request(manifest.name, options=options, waive=waive), reporter) as (
        verifier,
        hint,
    ):
        outcome = {
            "checks": verifier.run(hint),
            "checks_not_run": checks.left_out(verifier.plan),
            "audit": AuditRecord(verifier.plan.recipe.audit.allow, verifier.findings),
        }
    if manifest.verification.without_masked_figures() != manifest.verification.recipe:
        reporter.warn("a figure was skipped, because kitbuild 0.1.0 masked it; build the kit again to get it")
    for caveat in manifest.caveats():
        reporter.warn(caveat)
    return {
        "kit": str(path),
        "name": manifest.name,
        "key": manifest.key,
        "files": len(manifest.files),
        "exact": manifest.exact,
        **msgspec.to_builtins(outcome),
    }


@contextmanager
def on_this_host(kit: Kit, request: Request, reporter: Reporter) -> Iterator[tuple[Verifier, str]]:
    """Yields the kit's verifier and the hint for a failed check. Raises if this host cannot run the kit."""
    with _temporary_dirs() as (scratch, logs):
        plan = kit.manifest.verification.with_scripts(kit.plan(request.options), scratch / "recipe")
        toolchain, hint = _toolchain(plan)
        cache = Cache.default()  # it may contain wheels that the checks need
        if not os.access(cache.tag, os.W_OK):
            cache = Cache(scratch / "cache")
        with cache.in_use():
            host = HostInfo(toolchain, cache, _requirements(kit, toolchain), request.waive)
            requirements.require_all(host.findings, f"the kit {kit.manifest.name}")
            launcher = HostLauncher(host, request, scratch, out=kit.path, work=None)
            verifier = Verifier(launcher, kit.path, logs, reporter)
            if (
                not toolchain.is_cross and "library" not in request.waive
            ):  # an emulator may have other libraries
                verifier.require_floor()
            yield verifier, hint


def _toolchain(plan: Plan) -> tuple[Toolchain, str]:
    # Build-only dependencies may be missing here. That is not an error, but may explain a failed check.
    toolchain = Toolchain(plan._replace(missing_paths=[]))
    causes = [f"{each.script} could not be sourced: {why}." for each, why in toolchain.failed_activations]
    toolchain.failed_activations.clear()
    causes += [
        f"The option {option} was not found at {' or '.join(places)}; give its path with -o."
        for option, places, _ in plan.missing_paths
    ]
    causes += [
        f"The manifest does not store the option {name}; give it with -o."
        for name, value in plan.options.items()
        if value == MASK
    ]
    hint = " ".join(causes) or "The files are intact; compare this host with the manifest's `host_libraries`."
    return toolchain, hint


def _requirements(kit: Kit, toolchain: Toolchain) -> list[Requirement]:
    needs, tuning = verify_requirements(toolchain), kit.manifest.floor.processor
    if tuning and "floor" not in toolchain.plan.recipe.audit.allow:
        why = f"The kit was tuned to another processor: {tuning.name}. --waive cpu runs the checks anyway."
        needs.append(CpuRequirement(cpu=Cpu(flags=tuning.flags), hint=why))
    return needs


@contextmanager
def _temporary_dirs() -> Iterator[tuple[Path, Path]]:
    """Yields a scratch directory and a log directory. The logs are kept if a check fails."""
    to_delete = root = Path(tempfile.mkdtemp(prefix="kitbuild-verify-"))
    try:
        yield root / "scratch", root / "logs"
    except VerifyError:
        to_delete = root / "scratch"
        raise
    finally:
        remove(to_delete)
