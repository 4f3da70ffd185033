"""`kitbuild audit`: reports the audit's findings for a kit, a directory or a wheel. It changes nothing."""

from __future__ import annotations

import tempfile
from pathlib import Path

import msgspec

from kitbuild.audit import floor
from kitbuild.audit.auditor import Auditor
from kitbuild.audit.build_paths import BuildPaths
from kitbuild.audit.loader import Loader
from kitbuild.audit.rule import Surroundings
from kitbuild.core.cache import Cache
from kitbuild.core.errors import UsageError, VerifyError
from kitbuild.core.report import Report
from kitbuild.formats.wheels import BadWheel
from kitbuild.host.toolchain import sysroots_of
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import SBOM


def audit(path: Path) -> Report:
    path = path.resolve()
    if not (path.is_dir() or (path.is_file() and path.suffix == ".whl")):
        problem = "is not a directory or a wheel" if path.exists() else "does not exist"
        raise UsageError(f"{path} {problem}", "Name a kit, another directory, or a .whl file.")
    arch, allowed, requirements, processor = "", [], None, None
    if (path / SBOM).exists():
        kit = Kit.open(path)
        recipe = kit.plan({}).recipe
        arch, allowed, processor = kit.manifest.arch, recipe.audit.allow, kit.manifest.floor.processor
        requirements = [need for need in recipe.requires if need.runtime]
    with tempfile.TemporaryDirectory(prefix="kitbuild-audit-") as scratch:
        try:
            auditor = Auditor(path, Path(scratch), arch, allowed)
        except BadWheel as error:
            raise VerifyError(error.message, error.hint) from None
        loader = Loader([root for part in auditor.parts for root in sysroots_of(part.arch)])
        findings = auditor.findings(Surroundings(BuildPaths(Cache.default()), loader, requirements))
        return {
            "path": str(path),
            "files": sum(len(part.files) + len(part.links) for part in auditor.parts),
            "allowed": allowed,
            "floor": msgspec.to_builtins(floor.measure(auditor.parts, processor)),
            "findings": msgspec.to_builtins(findings),
            "exit_code": VerifyError.exit_code if any(each.level == "error" for each in findings) else 0,
        }
