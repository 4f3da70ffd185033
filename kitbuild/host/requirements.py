"""Checks all of a plan's requirements together, and says how to meet those that fail."""

from __future__ import annotations

import glob
import os
import re
import resource
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, get_args

from msgspec.structs import replace

from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, UsageError, nearest
from kitbuild.core.files import sha256_file
from kitbuild.host import compiles, facts, tools
from kitbuild.host.buildenv import BuildEnv
from kitbuild.host.libraries import LibrarySearch, is_library
from kitbuild.host.toolchain import Toolchain
from kitbuild.recipe import model
from kitbuild.recipe.model import AnyRequirement, Requirement
from kitbuild.trees.hashing import Hasher, hash_cache

KINDS = [kind.kind for kind in get_args(AnyRequirement)]


class ProbeResult(NamedTuple):
    ok: bool
    wanted: str
    found: str
    identity: str = ""  # what keys hold of it; empty when it cannot change the result
    version: str = ""


class Finding(NamedTuple):
    requirement: Requirement
    seen: ProbeResult
    waived: bool

    @property
    def missing(self) -> bool:
        return not self.seen.ok and not self.waived

    def report(self) -> dict[str, Any]:
        return {
            "kind": self.requirement.kind,
            "wanted": self.seen.wanted,
            "found": self.seen.found,
            "status": "ok" if self.seen.ok else "waived" if self.waived else "missing",
            "hint": self.requirement.hint,
        }


def check(
    requirements: Iterable[Requirement], toolchain: Toolchain, cache: Cache, waive: Collection[str] = ()
) -> list[Finding]:
    for kind in waive:
        if kind not in KINDS:
            raise UsageError(f"cannot waive '{kind}'", nearest(kind, KINDS))
    plan, needs = toolchain.plan, [_for_target(need, toolchain) for need in requirements]
    seen: list[tuple[Requirement, ProbeResult]] = []
    with hash_cache(cache, f"host {plan.loaded.file}", sha256_file) as digest:
        inspector = _Inspector(toolchain, cache, digest)
        for requirement in needs:
            if not isinstance(requirement, model.CompilesRequirement):
                look: Callable[[Any], ProbeResult] = getattr(inspector, requirement.kind)
                seen.append((requirement, look(requirement)))
    for option, places, hint in plan.unfound:
        hint = f"{hint.rstrip('.')}. If" if hint else "If"
        unfound = model.FileRequirement(
            file=places[0], hint=f"{hint} it is elsewhere, give -o {option}=PATH."
        )
        seen.append((unfound, ProbeResult(False, f"{option}, at {' or '.join(places)}", "not found")))
    for activation, problem in toolchain.failed_activations:
        script = model.FileRequirement(file=activation.script, hint=activation.hint)
        seen.append((script, ProbeResult(False, f"set-up script {activation.script}", problem)))
    findings = [Finding(requirement, what, requirement.kind in waive) for requirement, what in seen]
    # Code that fails only for want of a header or a compiler would send the user after the wrong cause.
    lacking = [each.requirement for each in findings if each.missing]
    files = [need.file for need in lacking if isinstance(need, model.FileRequirement)]
    found = [need.tool for need, what in seen if what.ok and isinstance(need, model.ToolRequirement)]
    for need in needs:
        if isinstance(need, model.CompilesRequirement) and (tried := inspector.compiles(need, found, files)):
            findings.append(Finding(need, tried, need.kind in waive))
    return findings


def _for_target(need: Requirement, toolchain: Toolchain) -> Requirement:
    """In a cross build, a library's packages are the target's, which only apt can install."""
    if not (toolchain.is_cross and isinstance(need, model.LibraryRequirement)):
        return need
    arch = {"aarch64": "arm64", "x86_64": "amd64"}[toolchain.plan.arch]
    return replace(need, dnf=[], apt=[f"{name}:{arch}" for name in need.apt])


def implied_tools(needs: Iterable[Requirement], toolchain: Toolchain) -> list[model.ToolRequirement]:
    """The tools with which these requirements are tested."""
    trials = [need for need in needs if isinstance(need, model.CompilesRequirement)]
    return [
        model.ToolRequirement(tool=tool, stage=need.stage)
        for need in trials
        for tool in _tools_of(need.compiles, toolchain)
        if tool
    ]


def _tools_of(trial: model.Compiles, toolchain: Toolchain) -> list[str | None]:
    """None stands for a compiler that the build brings along."""
    compiler = toolchain.program(compiles.COMPILERS[trial.language])
    return [compiler, toolchain.emulator] if trial.run and toolchain.is_cross else [compiler]


def install_line(findings: Sequence[Finding]) -> str:
    """One command that installs every missing package that this host's manager has a name for."""
    manager = facts.package_manager()
    packages = [
        name for each in findings if each.missing for name in getattr(each.requirement, manager or "", [])
    ]
    if not manager or not packages:
        return ""
    command = shlex.join(facts.install_command(manager, list(dict.fromkeys(packages))))
    return command if os.geteuid() == 0 else f"sudo {command}"


def require(findings: Sequence[Finding], subject: str) -> None:
    missing = [finding for finding in findings if finding.missing]
    if not missing:
        return
    lines = [f"this host lacks what {subject} needs:"]
    for finding in _causes(missing):
        lines.append(f"  {finding.seen.wanted}: {finding.seen.found}")
        if finding.requirement.hint:
            lines.append(f"      {finding.requirement.hint}")
    install = install_line(findings)
    hint = (
        f"Install the packages with: {install}" if install else "Provide these, then run the command again."
    )
    raise HostError("\n".join(lines), hint, missing=[each.report() for each in missing], install=install)


def _causes(missing: Sequence[Finding]) -> list[Finding]:
    """Without the files that are missing only because the vendor's whole directory is."""
    files = [each.requirement for each in missing if isinstance(each.requirement, model.FileRequirement)]
    directories = tuple(f"{need.file}/" for need in files if need.hint)
    implied = [need for need in files if need.file.startswith(directories)]
    return [each for each in missing if each.requirement not in implied]


class _Inspector:
    """One method for each kind of requirement."""

    def __init__(self, toolchain: Toolchain, cache: Cache, digest: Hasher) -> None:
        self._toolchain, self._cache, self._digest = toolchain, cache, digest

    def arch(self, need: model.ArchRequirement) -> ProbeResult:
        target = self._toolchain.plan.arch
        return ProbeResult(
            target in map(facts.normal_arch, need.arch),
            f"architecture {' or '.join(need.arch)}",
            f"the target is {target}",
        )

    def cpu(self, need: model.CpuRequirement) -> ProbeResult:
        cpu, here = need.cpu, facts.processor()
        parts = [f"implementer {cpu.implementer}"] if cpu.implementer else []
        parts += [f"part {' or '.join(cpu.part)}"] if cpu.part else []
        wanted = f"a processor with {', '.join([*parts, *cpu.flags])}"
        if self._toolchain.is_cross:
            return ProbeResult(True, wanted, "left to the emulator")
        ok = (
            here.flags.issuperset(cpu.flags)
            and cpu.implementer.lower() in ("", here.implementer)
            and (not cpu.part or here.part in map(str.lower, cpu.part))
        )
        return ProbeResult(ok, wanted, f"this host has {here.name}")

    def tool(self, need: model.ToolRequirement) -> ProbeResult:
        wanted = " ".join(filter(None, [need.tool, need.version, need.match and f"({need.match})"]))
        tool = self._toolchain.find(need.tool)
        if tool is None:
            return ProbeResult(False, wanted, "not on PATH")
        identity = self._content(tool.path)
        if not need.version and not need.match:
            return ProbeResult(True, wanted, tool.path, identity)
        text = self._toolchain.version_text(tool)
        version = tools.version_in(text)
        ok = _satisfies(version, need.version) and re.search(need.match, text) is not None
        said = text.partition("\n")[0] or "no version"
        return ProbeResult(ok, wanted, f"{tool.path} ({said})", f"{identity} {version}", version)

    def file(self, need: model.FileRequirement) -> ProbeResult:
        path = str(self._toolchain.plan.directory / os.path.expanduser(need.file))
        found = [path] if os.path.exists(path) else sorted(filter(os.path.exists, glob.glob(path)))
        if not found:
            return ProbeResult(False, need.file, "not found")
        if not os.access(found[0], os.R_OK):
            return ProbeResult(False, need.file, "not readable by this user")
        return ProbeResult(True, need.file, found[0], " ".join(map(self._content, found)))

    def library(self, need: model.LibraryRequirement) -> ProbeResult:
        plan = self._toolchain.plan
        env = {**self._toolchain.env, **plan.recipe.env}
        directories = list(filter(os.path.isabs, env.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
        wanted, search = f"library {need.library}", LibrarySearch(plan.arch, self._toolchain.sysroots)
        other = ""
        for path in search.for_linking(need.library, directories):
            if is_library(path, plan.arch):
                return ProbeResult(True, wanted, path, self._content(path))
            other = other or f"{path} is no library for {plan.arch}"
        return ProbeResult(False, wanted, other or "not found")

    def rpm(self, need: model.RpmRequirement) -> ProbeResult:
        wanted = f"RPM package {need.rpm} {need.version}".strip()
        rpm = self._toolchain.find("rpm")
        if rpm is None:
            return ProbeResult(False, wanted, "this host has no rpm")
        asked = process.capture([rpm.path, "-q", "--queryformat", "%{VERSION}-%{RELEASE}\n", "--", need.rpm])
        if asked.status:
            return ProbeResult(False, wanted, "not installed")
        release = asked.stdout.decode(errors="replace").partition("\n")[0]
        return ProbeResult(
            _satisfies(tools.version_in(release), need.version), wanted, release, release, release
        )

    def memory_gb(self, need: model.MemoryRequirement) -> ProbeResult:
        memory = facts.memory_gb()
        # The kernel keeps a few percent of what the machine is sold with.
        return ProbeResult(
            memory >= need.memory_gb * 0.93, f"{need.memory_gb:g} GB of memory", f"{memory:.1f} GB"
        )

    def disk_gb(self, need: model.DiskRequirement) -> ProbeResult:
        free = facts.free_disk_gb(self._cache.root)
        return ProbeResult(
            free >= need.disk_gb, f"{need.disk_gb:g} GB free in {self._cache.root}", f"{free:.1f} GB"
        )

    def open_files(self, need: model.OpenFilesRequirement) -> ProbeResult:
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        return ProbeResult(
            hard >= need.open_files, f"a limit of {need.open_files} open files", f"the hard limit is {hard}"
        )

    def compiles(
        self, need: model.CompilesRequirement, found: list[str], missing: list[str]
    ) -> ProbeResult | None:
        """None when it cannot be tried with the tools that were `found`, or without the `missing` files."""
        trial, toolchain = need.compiles, self._toolchain
        if not all(tool in found for tool in _tools_of(trial, toolchain)):
            return None
        if any(compiles.uses(trial, file) for file in missing):
            return None
        with self._cache.in_use(), self._cache.scratch() as directory:
            build_env = BuildEnv(toolchain, found, directory, out=directory / "out", work=None)
            problem = compiles.problem(trial, build_env, directory)
        success = "compiles and runs" if trial.run else "compiles"
        wanted = trial.name or f"{trial.language.upper()} code that {success}"
        return ProbeResult(not problem, wanted, problem or f"it {success}")

    def _content(self, path: str) -> str:
        return self._digest(path) if os.path.isfile(path) and os.access(path, os.R_OK) else "present"


def _satisfies(version: str, specifiers: str) -> bool:
    if not specifiers:
        return True
    from packaging.specifiers import SpecifierSet

    return bool(version) and SpecifierSet(specifiers).contains(version)
