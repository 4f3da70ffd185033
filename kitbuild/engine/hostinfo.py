"""Checks this host against a plan's stated and implied requirements."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import asdict, replace

from kitbuild import audit, checks, steps
from kitbuild.core.cache import Cache
from kitbuild.core.errors import spelling_hint
from kitbuild.core.files import key_of, sha256_file
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Input, changes, key_fields
from kitbuild.host import requirements, tools
from kitbuild.host.named_programs import is_compiler, named_programs
from kitbuild.host.toolchain import Toolchain
from kitbuild.host.tools import Tool
from kitbuild.kit.manifest import ToolRecord
from kitbuild.recipe.model import FileRequirement, PatchEntry, Requirement, Step, ToolRequirement
from kitbuild.recipe.plan import Plan
from kitbuild.sources.kinds import KINDS as SOURCE_KINDS
from kitbuild.trees.hashing import hash_cache


class _InternalTool(ToolRequirement, frozen=True, kw_only=True):
    """A tool that kitbuild itself runs. Its version cannot change the result, so it is in no cache key."""


class _StepTool(ToolRequirement, frozen=True, kw_only=True):
    """A tool that a kind of step runs. It is in the cache keys of those steps only."""


class _Program(NamedTuple):
    """A compiler's or another program's identity in the cache key."""

    sha256: str
    version_line: str


class HostInfo:
    """The result of checking some requirements: the tools, compilers and files that were found."""

    def __init__(
        self, toolchain: Toolchain, cache: Cache, needs: Iterable[Requirement], waive: Collection[str] = ()
    ) -> None:
        self.toolchain, self.cache, self.plan = toolchain, cache, toolchain.plan
        self.findings = requirements.check(needs, toolchain, cache, waive)
        self._named = [self._named_by(step) for step in self.plan.recipe.build]
        self._for_all_steps = {
            **toolchain.default_compilers,
            **named_programs(self.plan.recipe.env, {}, toolchain),
        }
        self.programs = self._identify(
            {**self._for_all_steps, **ChainMap(*self._named), **toolchain.compilers}
        )

    def changes(self) -> list[str]:
        """What has changed on the host since this object was created."""
        needs = [each.requirement for each in self.findings if each.result.identity]
        now = HostInfo(self.toolchain, self.cache, needs)
        before, after = ([*each.build_inputs(), *each.program_inputs()] for each in (self, now))
        return changes(before, after)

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
            *map(self._program_input, self._for_all_steps),
            *self.required_inputs("build"),
        ]

    def variable_inputs(self) -> list[Input]:
        """Secrets are masked first, because a kit records these and a short one could be guessed."""
        recipe = self.plan.recipe
        path = os.pathsep.join([*(each.directory for each in recipe.path), *self.toolchain.path])
        env = {**self.toolchain.activated, "PATH": path, **recipe.env}
        secrets = self.plan.secrets.including(env.items())
        return [Input("variable", name, key_of(secrets.mask(secrets.public(env[name])))) for name in env]

    def step_inputs(self, index: int) -> list[Input]:
        """The programs that one step runs, apart from those in `build_inputs`."""
        step = self.plan.recipe.build[index]
        names = {self.toolchain.tool_name(need.tool) for need in steps.kind_of(step).required_tools(step)}
        implied = [
            Input(need.kind, need.tool, result.identity)
            for need, result, _ in self.findings
            if isinstance(need, _StepTool) and need.tool in names
        ]
        named = (name for name in self._named[index] if name not in self._for_all_steps)
        return sorted([*implied, *map(self._program_input, named)])

    def program_inputs(self) -> list[Input]:
        return sorted({each for index in range(len(self._named)) for each in self.step_inputs(index)})

    def audit_inputs(self) -> list[str]:
        """patchelf makes some of the audit's repairs, so it affects the kit's files."""
        patchelf = self.toolchain.find("patchelf")
        return [self._identify({"patchelf": patchelf})["patchelf"].sha256] if patchelf else []

    def required_inputs(self, stage: str) -> list[Input]:
        found = {
            (need.kind, getattr(need, need.kind)): result.identity
            for need, result, _ in self.findings
            if result.identity and need.stage == stage and not isinstance(need, (_InternalTool, _StepTool))
        }
        return [Input(kind, self.plan.secrets.public(name), key) for (kind, name), key in found.items()]

    def tool_records(self) -> list[ToolRecord]:
        records = {}
        for need, result, _ in self.findings:
            if isinstance(need, ToolRequirement) and (tool := self.toolchain.find(need.tool)):
                # An unknown program might treat `--version` as input and start real work.
                known = not result.version and tools.is_well_known(need.tool)
                version = tools.version_in(self.toolchain.version_text(tool)) if known else result.version
                records[need.tool] = ToolRecord(need.tool, version, result.identity.split()[0])
        for name, found in self.programs.items():
            records[name] = ToolRecord(name, tools.version_in(found.version_line), found.sha256)
        return list(records.values())

    def _named_by(self, step: Step) -> dict[str, Tool]:
        return named_programs(key_fields(step), {**step.env, **self.plan.variables_of(step)}, self.toolchain)

    def _identify(self, found: Mapping[str, Tool]) -> dict[str, _Program]:
        def version_line(name: str, tool: Tool) -> str:
            # An unknown program might treat `--version` as input and start real work.
            is_known = is_compiler(name) or name in self.toolchain.compilers
            return self.toolchain.version_text(tool).partition("\n")[0] if is_known else ""

        with hash_cache(self.cache, f"programs {list(found.values())}", sha256_file) as digest:
            return {
                name: _Program(digest(tool.path), version_line(name, tool)) for name, tool in found.items()
            }

    def _program_input(self, name: str) -> Input:
        found = self.programs[name]
        return Input("compiler" if found.version_line else "program", name, key_of(*found))


def inspect_host(job: Job, also_waive: Collection[str] = ()) -> HostInfo:
    """Checks every requirement of a build, but does not raise for unmet ones."""
    toolchain = Toolchain(job.plan, job.known_tools)
    needs = build_requirements(toolchain, sandbox=job.request.sandbox)
    return HostInfo(toolchain, job.cache, needs, [*job.request.waive, *also_waive])


def check_host(job: Job) -> HostInfo:
    """Raises unless this host can build the job. Fetches nothing."""
    check_allowed_rules(job.plan)
    # A build that has started already occupies the disk space that it requires.
    started = job.work_dir.build_root.exists() or job.out.is_dir()
    host = inspect_host(job, ["disk_gb"] if started else [])
    for note in host.toolchain.ignored_variables():
        job.reporter.warn(note)
    requirements.require_all(host.findings, job.plan.recipe.name)
    for step in job.plan.recipe.build:
        steps.kind_of(step).preflight(step, job.work_dir.work)
    return host


def check_allowed_rules(plan: Plan) -> None:
    for name in plan.recipe.audit.allow:
        if name not in audit.RULES:
            raise plan.loaded.sections["audit"].error(
                f"the audit has no rule '{name}'", spelling_hint(name, audit.RULES)
            )


def build_requirements(toolchain: Toolchain, *, sandbox: bool = False) -> list[Requirement]:
    """Returns the recipe's requirements, then those that its sources, patches, steps and checks imply."""
    recipe = toolchain.plan.recipe
    fetching = [need for each in recipe.sources.values() for need in SOURCE_KINDS[type(each)].required_tools]
    internal = ["git", "patch"] if any(isinstance(entry, PatchEntry) for entry in recipe.prepare) else []
    internal += ["bwrap"] if sandbox else []
    internal += [tool for check in recipe.verify for tool in checks.kind_of(check).build_tools(check)]
    for_steps = [need for step in recipe.build for need in steps.kind_of(step).required_tools(step)]
    implied: list[ToolRequirement] = [_StepTool(**asdict(need)) for need in for_steps]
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
