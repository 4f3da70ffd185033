"""The table of requirement kinds. Each has a probe: a function that tests it on this host."""

from __future__ import annotations

import glob
import os
import re
import resource
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from kitbuild.core import process
from kitbuild.core.arch import normal_arch
from kitbuild.core.cache import Cache
from kitbuild.host import compiles, facts, tools
from kitbuild.host.buildenv import BuildEnv
from kitbuild.host.libraries import LibrarySearch, is_library
from kitbuild.host.toolchain import Toolchain
from kitbuild.recipe import model
from kitbuild.trees.hashing import Hasher


class ProbeResult(NamedTuple):
    """The result of testing one requirement on this host."""

    ok: bool
    wanted: str
    found: str
    identity: str = ""  # its part in cache keys; empty when it cannot change the result
    version: str = ""


class Host(NamedTuple):
    """The toolchain, cache and other state that probes use."""

    toolchain: Toolchain
    cache: Cache
    digest: Hasher
    found_tools: Sequence[str] = ()  # these two are known once the other probes have run
    missing_files: Sequence[str] = ()

    def checksum(self, path: str) -> str:
        """The checksum of a readable file; "present" for anything else, such as a directory."""
        return self.digest(path) if os.path.isfile(path) and os.access(path, os.R_OK) else "present"


def _arch(need: model.ArchRequirement, host: Host) -> ProbeResult:
    target = host.toolchain.plan.arch
    return ProbeResult(
        target in map(normal_arch, need.arch),
        f"architecture {' or '.join(need.arch)}",
        f"the target is {target}",
    )


def _cpu(need: model.CpuRequirement, host: Host) -> ProbeResult:
    cpu, here = need.cpu, facts.processor()
    parts = [f"implementer {cpu.implementer}"] if cpu.implementer else []
    parts += [f"part {' or '.join(cpu.part)}"] if cpu.part else []
    lacking = [flag for flag in cpu.flags if flag not in here.flags]
    wanted = f"a processor with {', '.join([*parts, *(lacking or cpu.flags)])}"
    if host.toolchain.is_cross:
        return ProbeResult(True, wanted, "not checked, because the emulator provides the processor")
    ok = (
        not lacking
        and cpu.implementer.lower() in ("", here.implementer)
        and (not cpu.part or here.part in map(str.lower, cpu.part))
    )
    return ProbeResult(ok, wanted, f"this host has {here.name}")


def _tool(need: model.ToolRequirement, host: Host) -> ProbeResult:
    wanted = " ".join(filter(None, [need.tool, need.version, need.match and f"({need.match})"]))
    tool = host.toolchain.find(need.tool)
    if tool is None:
        return ProbeResult(False, wanted, "not on PATH")
    identity = host.checksum(tool.path)
    if not need.version and not need.match:
        return ProbeResult(True, wanted, tool.path, identity)
    text = host.toolchain.version_text(tool)
    version = tools.version_in(text)
    ok = _satisfies(version, need.version) and re.search(need.match, text) is not None
    first_line = text.partition("\n")[0] or "no version"
    return ProbeResult(ok, wanted, f"{tool.path} ({first_line})", f"{identity} {version}", version)


def _file(need: model.FileRequirement, host: Host) -> ProbeResult:
    path = str(need.locate(need.file))
    found = [path] if os.path.exists(path) else sorted(filter(os.path.exists, glob.glob(path)))
    if not found:
        return ProbeResult(False, need.file, "not found")
    if not os.access(found[0], os.R_OK):
        return ProbeResult(False, need.file, "not readable by this user")
    return ProbeResult(True, need.file, found[0], " ".join(map(host.checksum, found)))


def _library(need: model.LibraryRequirement, host: Host) -> ProbeResult:
    plan = host.toolchain.plan
    env = {**host.toolchain.env, **plan.recipe.env}
    directories = list(filter(os.path.isabs, env.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    wanted, search = f"library {need.library}", LibrarySearch(plan.arch, host.toolchain.sysroots)
    other = ""
    for path in search.for_linking(need.library, directories):
        if is_library(path, plan.arch):
            return ProbeResult(True, wanted, path, host.checksum(path))
        other = other or f"{path} is not a library for {plan.arch}"
    return ProbeResult(False, wanted, other or "not found")


def _rpm(need: model.RpmRequirement, host: Host) -> ProbeResult:
    wanted = f"RPM package {need.rpm} {need.version}".strip()
    rpm = host.toolchain.find("rpm")
    if rpm is None:
        return ProbeResult(False, wanted, "this host has no rpm")
    query = process.capture([rpm.path, "-q", "--queryformat", "%{VERSION}-%{RELEASE}\n", "--", need.rpm])
    if query.status:
        return ProbeResult(False, wanted, "not installed")
    release = query.stdout.decode(errors="replace").partition("\n")[0]
    return ProbeResult(_satisfies(tools.version_in(release), need.version), wanted, release, release, release)


def _memory_gb(need: model.MemoryRequirement, host: Host) -> ProbeResult:
    memory = facts.memory_gb()
    # The kernel reserves a few percent of the installed memory.
    return ProbeResult(
        memory >= need.memory_gb * 0.93, f"{need.memory_gb:g} GB of memory", f"{memory:.1f} GB"
    )


def _disk_gb(need: model.DiskRequirement, host: Host) -> ProbeResult:
    free = facts.free_disk_gb(host.cache.root)
    return ProbeResult(
        free >= need.disk_gb, f"{need.disk_gb:g} GB free in {host.cache.root}", f"{free:.1f} GB"
    )


def _open_files(need: model.OpenFilesRequirement, host: Host) -> ProbeResult:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return ProbeResult(
        hard >= need.open_files, f"a limit of {need.open_files} open files", f"the hard limit is {hard}"
    )


def _compiles(need: model.CompilesRequirement, host: Host) -> ProbeResult | None:
    """Returns None if a needed tool or file is missing: a compile error would hide the real cause."""
    trial, toolchain = need.compiles, host.toolchain
    if not all(tool in host.found_tools for tool in compiles.tools_for(trial, toolchain)):
        return None
    if any(compiles.uses(trial, file) for file in host.missing_files):
        return None
    with host.cache.in_use(), host.cache.scratch() as directory:
        build_env = BuildEnv(toolchain, host.found_tools, directory, out=directory / "out", work=None)
        problem = compiles.try_compile(trial, build_env, directory)
    success = "compiles and runs" if trial.run else "compiles"
    wanted = trial.name or f"{trial.language.upper()} code that {success}"
    return ProbeResult(not problem, wanted, problem or f"it {success}")


def _satisfies(version: str, specifiers: str) -> bool:
    if not specifiers:
        return True
    from packaging.specifiers import SpecifierSet

    return bool(version) and SpecifierSet(specifiers).contains(version)


PROBES: dict[str, Callable[[Any, Host], ProbeResult | None]] = {
    model.ArchRequirement.kind: _arch,
    model.CpuRequirement.kind: _cpu,
    model.ToolRequirement.kind: _tool,
    model.FileRequirement.kind: _file,
    model.LibraryRequirement.kind: _library,
    model.RpmRequirement.kind: _rpm,
    model.MemoryRequirement.kind: _memory_gb,
    model.DiskRequirement.kind: _disk_gb,
    model.OpenFilesRequirement.kind: _open_files,
    model.CompilesRequirement.kind: _compiles,
}
