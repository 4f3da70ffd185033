"""`kitbuild verify`: checks a kit's files and runs its checks. It needs no project, recipe or cache."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from kitbuild.audit.auditor import AuditRecord
from kitbuild.checks import left_out, names
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, VerifyError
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
from kitbuild.kit import signature, tarball
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import SBOM, NotAKit
from kitbuild.kit.signature import UnknownSigner
from kitbuild.recipe.model import Cpu, CpuRequirement, Requirement
from kitbuild.recipe.plan import Plan
from kitbuild.runtime.config import load_config


def verify(
    path: Path,
    reporter: Reporter,
    options: Mapping[str, str],
    waive: Sequence[str] = (),
    signer: str | None = None,
) -> Report:
    """With `signer`, the kit must be signed by that name, or by any allowed one if it is empty."""
    with _opened(path.resolve()) as kit:
        manifest, present = kit.manifest, kit.as_present()
        with reporter.task("compare the files with the manifest") as task:
            task.outcome = counted(len(present.manifest.files), "file")
            present.require_intact()
        signed_by = signer_of(kit, reporter, signer)
        if present != kit:
            reporter.warn("this kit was installed without its tests, so its checks cannot run")
        request = Request(manifest.name, options=options, waive=waive)
        outcome = run_checks(kit, request, reporter, checks=present == kit)
    if manifest.verification.without_masked_figures() != manifest.verification.recipe:
        reporter.warn("a figure was skipped, because kitbuild 0.1.0 masked it; build the kit again to get it")
    for caveat in manifest.caveats():
        reporter.warn(caveat)
    return {
        "kit": str(path.resolve()),
        "name": manifest.name,
        "key": manifest.key,
        "files": len(present.manifest.files),
        "exact": manifest.exact,
        "signer": signed_by,
        **outcome,
    }


def signer_of(kit: Kit, reporter: Reporter, required: str | None) -> str | None:
    """A signature that does not fit the kit is an error even if none is required."""
    if not kit.is_signed and required is None:
        return None
    try:
        return signature.signer(kit, load_config(), required or "")
    except (UnknownSigner, HostError) as error:
        if required is not None:
            raise
        reporter.warn(f"the signer is unknown: {error.message}")
        return None


def run_checks(kit: Kit, request: Request, reporter: Reporter, *, checks: bool) -> Report:
    """Without `checks`, it only tests that this host has what the kit needs at run time."""
    with on_this_host(kit, request, reporter, for_checks=checks) as (verifier, hint):
        plan = verifier.plan
        outcome = {
            "checks": verifier.run(hint) if checks else [],
            "checks_not_run": [*([] if checks else names(plan.recipe.verify)), *left_out(plan)],
            "checks_skipped": not checks,
            "audit": AuditRecord(plan.recipe.audit.allow, verifier.findings),
        }
    return dict(msgspec.to_builtins(outcome))


@contextmanager
def on_this_host(
    kit: Kit, request: Request, reporter: Reporter, *, for_checks: bool = True
) -> Iterator[tuple[Verifier, str]]:
    """Yields the kit's verifier and the hint for a failed check. Raises if this host cannot run the kit."""
    with _temporary_dirs() as (scratch, logs):
        plan = kit.manifest.verification.with_scripts(kit.plan(request.options), scratch / "recipe")
        toolchain, hint = _toolchain(plan)
        cache = Cache.default()  # it may contain wheels that the checks need
        if not os.access(cache.tag, os.W_OK):
            cache = Cache(scratch / "cache")
        with cache.in_use():
            host = HostInfo(toolchain, cache, _requirements(kit, toolchain, for_checks), request.waive)
            requirements.require_all(host.findings, f"the kit {kit.manifest.name}")
            launcher = HostLauncher(host, request, scratch, out=kit.path, work=None)
            verifier = Verifier(launcher, kit.path, logs, reporter)
            verifier.require_floor()
            yield verifier, hint


@contextmanager
def _opened(path: Path) -> Iterator[Kit]:
    with ExitStack() as stack:
        try:
            kit = stack.enter_context(tarball.opened(path))
        except NotAKit as error:
            if (path / SBOM).exists():  # it was a kit, and its manifest is damaged
                raise VerifyError(error.message, "Build or copy the kit again.") from None
            raise
        yield kit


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


def _requirements(kit: Kit, toolchain: Toolchain, for_checks: bool) -> list[Requirement]:
    needs = [each for each in verify_requirements(toolchain) if for_checks or each.runtime]
    tuning = kit.manifest.floor.processor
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
