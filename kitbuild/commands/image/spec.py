"""Derives an image's base, packages, Python, environment and labels from a plan."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kitbuild import checks, steps
from kitbuild._version import __version__
from kitbuild.commands.image.options import validated_base
from kitbuild.core.arch import normal_arch
from kitbuild.core.errors import RecipeError, UsageError
from kitbuild.core.files import key_of
from kitbuild.engine import hostinfo
from kitbuild.engine.packages import makes_wheels
from kitbuild.host import tools
from kitbuild.host.buildenv import library_path
from kitbuild.host.toolchain import Toolchain, programs_named
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import is_shipped_wheel
from kitbuild.recipe import model
from kitbuild.recipe.model import Requirement, ToolRequirement
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.reader import scripts_in
from kitbuild.recipe.variables import for_display
from kitbuild.runtime import venvs
from kitbuild.runtime.kind import PythonEnv
from kitbuild.runtime.wheelhouse import is_wheel_file
from kitbuild.sources.origin import SourceRecord

KIT = "/opt/kit"
KITS = "/opt/kits"  # of an image with several
KUNPENG_BASE = "docker.io/openeuler/openeuler:22.03-lts-sp4"
OTHER_BASE = "docker.io/library/debian:12-slim"

_PACKAGE = re.compile(r"[\w/][\w.+:=~()/@*-]*", re.ASCII)
_PYTHON = re.compile(r"python3(\.\d+)?")
# The packages that kitbuild needs, and those that build scripts assume to be installed.
_BUILDER_PACKAGES = Requirement(
    dnf=["ca-certificates", "gcc", "gcc-c++", "make", "diffutils", "findutils", "gzip", "tar", "which"],
    apt=["ca-certificates", "gcc", "g++", "libc6-dev", "make"],
)


class SystemPackages(NamedTuple):
    """The system packages that one stage installs, for both dnf and apt."""

    dnf: list[str]
    apt: list[str]
    pythons: list[str]  # programs such as python3.9; their package depends on the base

    @classmethod
    def of(cls, requirements: Iterable[Requirement]) -> SystemPackages:
        requirements = list(requirements)
        dnf, apt = (
            sorted({name for need in requirements for name in getattr(need, key)}) for key in ("dnf", "apt")
        )
        for name in (*dnf, *apt):
            if not _PACKAGE.fullmatch(name):
                raise RecipeError(
                    f"{name!r} is not a valid package name", "Write several packages as a list: [one, two]."
                )
        named = {need.tool for need in requirements if isinstance(need, ToolRequirement)}
        return cls(dnf, apt, sorted(filter(_PYTHON.fullmatch, named)))


class Wheels(NamedTuple):
    """How to install a kit's wheels in the image."""

    python: str
    extra_packages: list[str]  # the packages that the wheel checks list under `install`
    credentials: dict[str, str]  # those of them that contain a credential, by their file in settings/


class _ImageToolchain(Toolchain):
    """The toolchain of a native build in a container. It ignores the tools on this host."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.with_recipe(activate=[]))

    @property
    def is_cross(self) -> bool:
        return False

    def _find(self, name: str) -> tools.Tool:
        return tools.Tool(name)


class Member(NamedTuple):
    """One kit of an image. Before it is built, its recipe decides whether it has wheels."""

    plan: Plan
    kit: Kit | None = None
    directory: str = KIT


class ImageSpec:
    """Describes the contents of an image. `needs` are the plans that the builder stage builds first."""

    def __init__(self, members: Sequence[Member], base: str | None, needs: Sequence[Plan] = ()) -> None:
        self.members, self._plans = members, [each.plan for each in members]
        self._stack = [*needs, *self._plans]
        self.name, self.arch = "+".join(each.recipe.name for each in self._plans), self._plans[0].arch
        self._runtime = [need for plan in self._plans for need in plan.recipe.requires if need.runtime]
        self.base = base or self._default_base()
        self.wheels = self._wheels()

    @property
    def key(self) -> str:
        """Empty until the kits are built."""
        keys = [each.kit.manifest.key for each in self.members if each.kit]
        return key_of(keys) if keys[1:] else "".join(keys)

    def credentials(self) -> dict[str, str]:
        """The files that the staging stage reads from settings/, because they contain credentials."""
        return self.wheels.credentials if self.wheels else {}

    def install_wheels(self) -> str:
        """The shell command that installs the kit's wheels."""
        assert self.wheels
        words = ["bash", "/build/scripts/install-wheels.sh", self.wheels.python, *self.wheels.extra_packages]
        return shlex.join(words) + "".join(f' "$(cat /build/settings/{name})"' for name in self.credentials())

    def build_packages(self) -> SystemPackages:
        own = ToolRequirement(tool="python3")
        found = [_BUILDER_PACKAGES, own]
        for plan in self._stack:
            found += [*hostinfo.build_requirements(_ImageToolchain(plan)), *_check_requirements(plan.recipe)]
        return SystemPackages.of(found)

    def optional_packages(self) -> list[str]:
        """The tools that the builder may turn out to need. Not every distribution has them."""
        sources = [each for plan in self._stack for each in plan.recipe.sources.values()]
        may_have_lfs = any(isinstance(each, model.GitSource) and each.lfs is not False for each in sources)
        has_rpm = any(
            isinstance(each, model.UrlSource) and ".rpm" in each.url + each.inner for each in sources
        )
        return ["patchelf", *["git-lfs"] * may_have_lfs, *["rpm"] * has_rpm]

    def runtime_packages(self) -> SystemPackages:
        python = [ToolRequirement(tool=self.wheels.python)] if self.wheels else []
        return SystemPackages.of([*_with_packages(self._runtime), *python])

    def check_packages(self) -> SystemPackages:
        """The packages that only the checks need. They are not installed in the final image."""
        return SystemPackages.of(need for plan in self._plans for need in _check_requirements(plan.recipe))

    def search_path(self, *names: str) -> str:
        """These directories of each kit."""
        return ":".join(f"{each.directory}/{name}".rstrip("/") for each in self.members for name in names)

    def library_path(self) -> str:
        own = [path for each in self.members for path in library_path(each.plan, each.directory)]
        return ":".join(dict.fromkeys([*self.search_path("lib", "lib64").split(":"), *own]))

    def activations(self) -> list[model.Activation]:
        found = {
            (each.script, *each.args): each
            for plan in self._plans
            for each in plan.secrets.public(plan.recipe.activate)
            if os.path.isabs(each.script)
        }
        return list(found.values())

    def vendor_selection(self) -> list[str]:
        """The arguments of select-vendor-files.sh: the recipe's run-time requirements and set-up scripts."""
        named = [
            f"{need.kind}={getattr(need, need.kind)}"
            for need in self._runtime
            if need.kind in ("rpm", "file", "library")
        ]
        return [*named, *(f"file={each.script}" for each in self.activations())]

    def labels(self, sources: Sequence[SourceRecord]) -> dict[str, str]:
        """All labels except kitbuild.key, which the Containerfile adds."""
        plan, *others = self._plans
        labels = {"org.opencontainers.image.title": self.name, "kitbuild.version": __version__}
        if others:
            return {**labels, "kitbuild.kits": json.dumps(self.kits(), ensure_ascii=False)}
        listed = [_source_label(plan.secrets.public(record)) for record in sources]
        upstream = next((each for each in listed if "commit" in each or "://" in each.get("address", "")), {})
        labels |= {
            "org.opencontainers.image.version": plan.recipe.version,
            "org.opencontainers.image.description": plan.recipe.summary,
            "org.opencontainers.image.source": upstream.get("address", ""),
            "org.opencontainers.image.revision": upstream.get("commit", ""),
            "kitbuild.options": json.dumps(
                for_display(plan.secrets.public_options(plan.options)), ensure_ascii=False
            ),
            "kitbuild.sources": json.dumps(listed, ensure_ascii=False),
        }
        return {name: value for name, value in labels.items() if value}

    def kits(self) -> list[dict[str, object]]:
        fields = ("name", "version", "key", "options")
        return [
            {**{name: getattr(each.kit.manifest, name) for name in fields}, "directory": each.directory}
            for each in self.members
            if each.kit
        ]

    def _default_base(self) -> str:
        stated = {plan.recipe.image.base for plan in self._plans} - {""}
        if len(stated) > 1:
            raise UsageError(
                f"the kits ask for different bases: {', '.join(sorted(stated))}", "Choose --base."
            )
        if stated:
            return validated_base("image.base", stated.pop())
        kunpeng = required_arch(self._stack) == "aarch64" or any(
            need.kind == "rpm" for plan in self._stack for need in plan.recipe.requires
        )
        return KUNPENG_BASE if kunpeng else OTHER_BASE

    def _wheels(self) -> Wheels | None:
        plans = [
            plan
            for plan, kit, _ in self.members
            if (any(map(is_shipped_wheel, kit.manifest.files)) if kit else makes_wheels(plan.recipe))
        ]
        if not plans:
            return None
        pythons = set(map(_python_of, plans))
        if len(pythons := pythons - {"python3"} or pythons) > 1:
            message = f"the kits' wheels are for {' and '.join(sorted(pythons))}, and an image has one Python"
            raise UsageError(message, "Build the kits for the same version.")
        is_public = {
            entry: plan.secrets.public(entry) == entry
            for plan in plans
            for env in _checked_envs(plan)
            for entry in env.install
            if not is_wheel_file(entry)
        }
        private = sorted(entry for entry in is_public if not is_public[entry])
        files = {f"requirement-{number}": entry for number, entry in enumerate(private, 1)}
        return Wheels(pythons.pop(), sorted(is_public.keys() - private), files)


def _checked_envs(plan: Plan) -> list[PythonEnv]:
    return [env for check in plan.recipe.verify if (env := checks.kind_of(check).python_env(check))]


def _python_of(plan: Plan) -> str:
    built = [
        env for step in plan.recipe.build if (env := steps.kind_of(step).python_env(step)) and env.project
    ]
    python = next((env.python for env in (*_checked_envs(plan), *built) if env.python), "")
    tool = venvs.requirement(python).tool
    if not _PYTHON.fullmatch(tool):
        raise RecipeError(f"{python!r} is not a version of Python 3", "Write it like 3.11.")
    return tool


def _check_requirements(recipe: model.Recipe) -> list[Requirement]:
    stated: list[Requirement] = [
        need for need in recipe.requires if need.stage == "verify" and not need.runtime
    ]
    if any(programs_named(script) for check in recipe.verify for script in scripts_in(check)):
        stated.append(Requirement(dnf=["gcc", "gcc-c++"], apt=["gcc", "g++", "libc6-dev"]))
    return _with_packages(stated)


def required_arch(plans: Iterable[Plan]) -> str | None:
    """The architecture that one of the plans requires, or None if they allow several."""
    stated = (need for plan in plans for need in plan.recipe.requires)
    requirements = [need for need in stated if isinstance(need, model.ArchRequirement)]
    return next((normal_arch(need.arch[0]) for need in requirements if len(need.arch) == 1), None)


def _with_packages(requirements: Iterable[Requirement]) -> list[Requirement]:
    return [tools.with_packages(need) if isinstance(need, ToolRequirement) else need for need in requirements]


def _source_label(record: SourceRecord) -> dict[str, str]:
    fields = ["name", "kind", "ref", "commit", "sha256"]
    fields += [] if record.kind == "path" else ["address"]  # a path means nothing on another host
    return {field: getattr(record, field) for field in fields if getattr(record, field)}
