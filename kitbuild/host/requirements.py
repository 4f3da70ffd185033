"""Checks all of a plan's requirements together, and says how to meet those that fail."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from kitbuild.core.arch import DEBIAN_NAMES
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError
from kitbuild.core.files import sha256_file
from kitbuild.host import compiles, facts
from kitbuild.host.probes import PROBES, Host, ProbeResult
from kitbuild.host.toolchain import Toolchain
from kitbuild.recipe import model
from kitbuild.recipe.model import Requirement
from kitbuild.trees.hashing import hash_cache


class Finding(NamedTuple):
    """A requirement with the result of its probe."""

    requirement: Requirement
    result: ProbeResult
    waived: bool

    @property
    def missing(self) -> bool:
        return not self.result.ok and not self.waived

    def report(self) -> dict[str, Any]:
        return {
            "kind": self.requirement.kind,
            "wanted": self.result.wanted,
            "found": self.result.found,
            "status": "ok" if self.result.ok else "waived" if self.waived else "missing",
            "hint": self.requirement.hint,
        }


def check(
    requirements: Iterable[Requirement], toolchain: Toolchain, cache: Cache, waive: Collection[str] = ()
) -> list[Finding]:
    plan, needs = toolchain.plan, [_for_target(need, toolchain) for need in requirements]
    # `compiles` requirements are tested last, with the tools that were found.
    compile_tests = [need for need in needs if isinstance(need, model.CompilesRequirement)]

    def probed(needs: Iterable[Requirement], host: Host) -> list[Finding]:
        results = ((need, PROBES[need.kind](need, host)) for need in needs)
        return [Finding(need, result, need.kind in waive) for need, result in results if result]

    with hash_cache(cache, f"host {plan.loaded.file}", sha256_file) as digest:
        host = Host(toolchain, cache, digest)
        findings = probed((need for need in needs if need not in compile_tests), host)
    findings += [Finding(need, result, need.kind in waive) for need, result in _missing_paths(toolchain)]
    lacking = [each.requirement for each in findings if each.missing]
    present = [each.requirement for each in findings if each.result.ok]
    host = host._replace(
        found_tools=[need.tool for need in present if isinstance(need, model.ToolRequirement)],
        missing_files=[need.file for need in lacking if isinstance(need, model.FileRequirement)],
    )
    return findings + probed(compile_tests, host)


def _missing_paths(toolchain: Toolchain) -> Iterator[tuple[Requirement, ProbeResult]]:
    """Failed requirements for `find` options without a match and for setup scripts that failed."""
    for option, places, hint in toolchain.plan.missing_paths:
        hint = f"{hint.rstrip('.')}. If" if hint else "If"
        unfound = model.FileRequirement(
            file=places[0], hint=f"{hint} it is in another location, pass -o {option}=PATH."
        )
        yield unfound, ProbeResult(False, f"{option}, at {' or '.join(places)}", "not found")
    for activation, problem in toolchain.failed_activations:
        script = model.FileRequirement(file=activation.script, hint=activation.hint)
        yield script, ProbeResult(False, f"setup script {activation.script}", problem)


def _for_target(need: Requirement, toolchain: Toolchain) -> Requirement:
    """In a cross build, selects a library's packages for the target. Only apt can install them."""
    if not (toolchain.is_cross and isinstance(need, model.LibraryRequirement)):
        return need
    arch = DEBIAN_NAMES[toolchain.plan.arch]
    return replace(need, dnf=[], apt=[f"{name}:{arch}" for name in need.apt])


def implied_tools(needs: Iterable[Requirement], toolchain: Toolchain) -> list[model.ToolRequirement]:
    """The tools with which these requirements are tested."""
    compile_tests = [need for need in needs if isinstance(need, model.CompilesRequirement)]
    return [
        model.ToolRequirement(tool=tool, stage=need.stage)
        for need in compile_tests
        for tool in compiles.tools_for(need.compiles, toolchain)
        if tool
    ]


def install_line(findings: Sequence[Finding]) -> str:
    """One command that installs all missing packages that are listed for this host's package manager."""
    manager = facts.package_manager()
    packages = [
        name for each in findings if each.missing for name in getattr(each.requirement, manager or "", [])
    ]
    if not manager or not packages:
        return ""
    command = shlex.join(facts.install_command(manager, list(dict.fromkeys(packages))))
    return command if os.geteuid() == 0 else f"sudo {command}"


def require_all(findings: Sequence[Finding], subject: str) -> None:
    missing = [finding for finding in findings if finding.missing]
    if not missing:
        return
    lines = [f"this host lacks what {subject} needs:"]
    for finding in _root_causes(missing):
        lines.append(f"  {finding.result.wanted}: {finding.result.found}")
        if finding.requirement.hint:
            lines.append(f"      {finding.requirement.hint}")
    install = install_line(findings)
    hint = (
        f"Install the packages with: {install}"
        if install
        else "Meet these requirements, then run the command again."
    )
    raise HostError("\n".join(lines), hint, missing=[each.report() for each in missing], install=install)


def _root_causes(missing: Sequence[Finding]) -> list[Finding]:
    """`missing` without the files that are absent only because the vendor's whole directory is absent."""
    files = [each.requirement for each in missing if isinstance(each.requirement, model.FileRequirement)]
    directories = tuple(f"{need.file}/" for need in files if need.hint)
    implied = [need for need in files if need.file.startswith(directories)]
    return [each for each in missing if each.requirement not in implied]
