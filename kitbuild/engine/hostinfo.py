"""What a plan needs from this host, stated or implied, and what it found."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from msgspec.structs import replace

from kitbuild import checks, steps
from kitbuild.core.cache import Cache
from kitbuild.core.files import key_of, sha256_file
from kitbuild.host import requirements, tools
from kitbuild.host.requirements import Finding
from kitbuild.host.toolchain import Toolchain
from kitbuild.recipe.model import GitSource, PatchStep, Requirement, SeriesStep, ToolRequirement
from kitbuild.recipe.plan import Plan
from kitbuild.trees.hashing import hash_cache


class _Helper(ToolRequirement, frozen=True, kw_only=True):
    """A tool that kitbuild itself runs. Its version cannot change the result, so no key holds it."""


class HostInfo:
    def __init__(self, toolchain: Toolchain, cache: Cache, findings: list[Finding]) -> None:
        self.toolchain, self.cache, self.findings = toolchain, cache, findings
        self.plan = toolchain.plan
        self.compilers = self._compilers()

    def tools(self) -> list[str]:
        named = (each.requirement for each in self.findings if each.seen.ok)
        return list(dict.fromkeys(need.tool for need in named if isinstance(need, ToolRequirement)))

    def surroundings(self) -> dict[str, str]:
        """The part of the build key that is not sources or steps."""
        recipe = self.plan.recipe
        return {
            "the target": self.plan.arch,
            "the environment": key_of(
                self.toolchain.env, recipe.env, [each.directory for each in recipe.path]
            ),
            **{
                f"the compiler {name}": key_of(found["sha256"], found["says"])
                for name, found in self.compilers.items()
            },
            **self.identities("build"),
        }

    def identities(self, stage: str) -> dict[str, str]:
        return {
            f"{need.kind} {getattr(need, need.kind)}": seen.identity
            for need, seen, _ in self.findings
            if seen.identity and need.stage == stage and not isinstance(need, _Helper)
        }

    def tool_records(self) -> list[dict[str, Any]]:
        """For the manifest."""
        records = {}
        for need, seen, _ in self.findings:
            if isinstance(need, ToolRequirement) and (tool := self.toolchain.find(need.tool)):
                # Any other program might take `--version` for work to do.
                known = not seen.version and tools.is_well_known(need.tool)
                version = tools.version_in(self.toolchain.version_text(tool)) if known else seen.version
                records[need.tool] = {
                    "name": need.tool,
                    "version": version,
                    "sha256": seen.identity.split()[0],
                }
        for name, found in self.compilers.items():
            records[name] = {
                "name": name,
                "version": tools.version_in(found["says"]),
                "sha256": found["sha256"],
            }
        return list(records.values())

    def _compilers(self) -> dict[str, dict[str, str]]:
        found = self.toolchain.compilers
        with hash_cache(self.cache, f"compilers {list(found.values())}", sha256_file) as digest:
            return {
                name: {
                    "sha256": digest(tool.path),
                    "says": self.toolchain.version_text(tool).partition("\n")[0],
                }
                for name, tool in found.items()
            }


def for_build(plan: Plan, cache: Cache, waive: Collection[str] = (), *, sandbox: bool = False) -> HostInfo:
    toolchain = Toolchain(plan)
    needs = build_requirements(toolchain, sandbox=sandbox)
    return HostInfo(toolchain, cache, requirements.check(needs, toolchain, cache, waive))


def build_requirements(toolchain: Toolchain, *, sandbox: bool = False) -> list[Requirement]:
    """The recipe's own, then those that its sources, patches, steps and checks imply."""
    recipe = toolchain.plan.recipe
    patches = any(isinstance(entry, (SeriesStep, PatchStep)) for entry in recipe.prepare)
    helpers = (
        ["git"] if patches or any(isinstance(each, GitSource) for each in recipe.sources.values()) else []
    )
    helpers += ["patch"] if patches else []
    helpers += ["bwrap"] if sandbox else []
    helpers += ["$CC"] if any(getattr(check, "calls", None) for check in recipe.verify) else []
    implied = [need for step in recipe.build for need in steps.kind_of(step).needs(step)]
    implied += [_Helper(tool=name) for name in helpers]
    return _completed(toolchain, recipe.requires, [*implied, *_needed_by_checks(toolchain)])


def verify_requirements(toolchain: Toolchain) -> list[Requirement]:
    stated = [need for need in toolchain.plan.recipe.requires if need.runtime or need.stage == "verify"]
    return _completed(toolchain, stated, _needed_by_checks(toolchain))


def _needed_by_checks(toolchain: Toolchain) -> list[ToolRequirement]:
    verify = toolchain.plan.recipe.verify
    needs = [need for check in verify for need in checks.needs(check)]
    if toolchain.is_cross and any(check.kind != "elf" for check in verify):
        needs.append(ToolRequirement(tool=toolchain.emulator))
    return [replace(need, stage="verify") for need in needs]


def _completed(
    toolchain: Toolchain, stated: Iterable[Requirement], implied: Iterable[ToolRequirement]
) -> list[Requirement]:
    needs = list(stated)
    for need in [*implied, *requirements.implied_tools(needs, toolchain)]:
        name = toolchain.program(need.tool[1:]) if need.tool.startswith("$") else need.tool
        same = [each for each in needs if isinstance(each, ToolRequirement) and each.tool == name]
        if name and not any(each.version or not need.version for each in same):
            needs.append(replace(need, tool=name))
    return [tools.with_packages(need) if isinstance(need, ToolRequirement) else need for need in needs]
