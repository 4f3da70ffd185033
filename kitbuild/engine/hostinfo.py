"""Checks this host against a plan's stated and implied requirements."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import asdict, replace

from kitbuild import checks, steps
from kitbuild.core.cache import Cache
from kitbuild.core.files import key_of, sha256_file
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Input
from kitbuild.host import requirements, tools
from kitbuild.host.toolchain import Toolchain
from kitbuild.kit.manifest import ToolRecord
from kitbuild.recipe.model import FileRequirement, PatchEntry, Requirement, ToolRequirement
from kitbuild.recipe.plan import Plan
from kitbuild.sources.kinds import KINDS as SOURCE_KINDS
from kitbuild.trees.hashing import hash_cache


class _InternalTool(ToolRequirement, frozen=True, kw_only=True):
    """A tool that kitbuild itself runs. Its version cannot change the result, so it is in no cache key."""


class _Compiler(NamedTuple):
    """A compiler's identity in the cache key."""

    sha256: str
    version_line: str


class HostInfo:
    """The result of checking some requirements: the tools, compilers and files that were found."""

    def __init__(
        self, toolchain: Toolchain, cache: Cache, needs: Iterable[Requirement], waive: Collection[str] = ()
    ) -> None:
        self.toolchain, self.cache, self.plan = toolchain, cache, toolchain.plan
        self.findings = requirements.check(needs, toolchain, cache, waive)
        self.compilers = self._compilers()

    def tools(self) -> list[str]:
        named = (each.requirement for each in self.findings if each.result.ok)
        return list(dict.fromkeys(need.tool for need in named if isinstance(need, ToolRequirement)))

    def build_inputs(self) -> list[Input]:
        """The host's part of the build's cache key."""
        recipe = self.plan.recipe
        environment = key_of(self.toolchain.env, recipe.env, [each.directory for each in recipe.path])
        return [
            Input("target", "", self.plan.arch),
            Input("environment", "", environment),
            *(Input("compiler", name, key_of(*found)) for name, found in self.compilers.items()),
            *self.required_inputs("build"),
        ]

    def required_inputs(self, stage: str) -> list[Input]:
        found = {
            (need.kind, getattr(need, need.kind)): result.identity
            for need, result, _ in self.findings
            if result.identity and need.stage == stage and not isinstance(need, _InternalTool)
        }
        return [Input(kind, name, key) for (kind, name), key in found.items()]

    def tool_records(self) -> list[ToolRecord]:
        records = {}
        for need, result, _ in self.findings:
            if isinstance(need, ToolRequirement) and (tool := self.toolchain.find(need.tool)):
                # An unknown program might treat `--version` as input and start real work.
                known = not result.version and tools.is_well_known(need.tool)
                version = tools.version_in(self.toolchain.version_text(tool)) if known else result.version
                records[need.tool] = ToolRecord(need.tool, version, result.identity.split()[0])
        for name, found in self.compilers.items():
            records[name] = ToolRecord(name, tools.version_in(found.version_line), found.sha256)
        return list(records.values())

    def _compilers(self) -> dict[str, _Compiler]:
        named = [name for step in self.plan.recipe.build for name in steps.kind_of(step).compilers(step)]
        found = {name: tool for name in named if (tool := self.toolchain.find(name))}
        found.update(self.toolchain.compilers)
        with hash_cache(self.cache, f"compilers {list(found.values())}", sha256_file) as digest:
            return {
                name: _Compiler(digest(tool.path), self.toolchain.version_text(tool).partition("\n")[0])
                for name, tool in found.items()
            }


def inspect_host(job: Job, also_waive: Collection[str] = ()) -> HostInfo:
    """Checks every requirement of a build, but does not raise for unmet ones."""
    toolchain = Toolchain(job.plan)
    needs = build_requirements(toolchain, sandbox=job.request.sandbox)
    return HostInfo(toolchain, job.cache, needs, [*job.request.waive, *also_waive])


def check_host(job: Job) -> HostInfo:
    """Raises unless this host can build the job. Fetches nothing."""
    # A build that has started already occupies the disk space that it requires.
    started = job.work_dir.build_root.exists() or job.out.is_dir()
    host = inspect_host(job, ["disk_gb"] if started else [])
    requirements.require_all(host.findings, job.plan.recipe.name)
    for step in job.plan.recipe.build:
        steps.kind_of(step).preflight(step, job.work_dir.work)
    return host


def build_requirements(toolchain: Toolchain, *, sandbox: bool = False) -> list[Requirement]:
    """Returns the recipe's requirements, then those that its sources, patches, steps and checks imply."""
    recipe = toolchain.plan.recipe
    fetching = [need for each in recipe.sources.values() for need in SOURCE_KINDS[type(each)].required_tools]
    internal = ["git", "patch"] if any(isinstance(entry, PatchEntry) for entry in recipe.prepare) else []
    internal += ["bwrap"] if sandbox else []
    internal += [tool for check in recipe.verify for tool in checks.kind_of(check).build_tools(check)]
    implied = [need for step in recipe.build for need in steps.kind_of(step).required_tools(step)]
    implied += [_InternalTool(**asdict(need)) for need in fetching]
    implied += [_InternalTool(tool=name) for name in internal]
    stated = [*recipe.requires, *_found_files(toolchain.plan)]
    return _with_implied(toolchain, stated, [*implied, *_needed_by_checks(toolchain)])


def _found_files(plan: Plan) -> list[FileRequirement]:
    """The files that `find` options chose for the build, so that their contents are in the cache key."""
    required = {need.file for need in plan.recipe.requires if isinstance(need, FileRequirement)}
    return [
        FileRequirement(file=path)
        for name, path in plan.build_options.items()
        if plan.recipe.options[name].find and path not in required and os.path.isfile(path)
    ]


def verify_requirements(toolchain: Toolchain) -> list[Requirement]:
    stated = [need for need in toolchain.plan.recipe.requires if need.runtime or need.stage == "verify"]
    return _with_implied(toolchain, stated, _needed_by_checks(toolchain))


def _needed_by_checks(toolchain: Toolchain) -> list[ToolRequirement]:
    verify = toolchain.plan.recipe.verify
    needs = [need for check in verify for need in checks.kind_of(check).required_tools(check)]
    if toolchain.is_cross and any(checks.kind_of(check).runs_programs for check in verify):
        needs.append(ToolRequirement(tool=toolchain.emulator))
    return [replace(need, stage="verify") for need in needs]


def _with_implied(
    toolchain: Toolchain, stated: Iterable[Requirement], implied: Iterable[ToolRequirement]
) -> list[Requirement]:
    needs = list(stated)
    for need in [*implied, *requirements.implied_tools(needs, toolchain)]:
        name = toolchain.tool_name(need.tool)
        same = [each for each in needs if isinstance(each, ToolRequirement) and each.tool == name]
        if name and not any(each.version or not need.version for each in same):
            needs.append(replace(need, tool=name))
    return [tools.with_packages(need) if isinstance(need, ToolRequirement) else need for need in needs]
