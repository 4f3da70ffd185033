"""The compilers, tools and setup scripts that a plan uses on this host."""

from __future__ import annotations

import functools
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from kitbuild.core.arch import host_arch
from kitbuild.core.errors import HostError
from kitbuild.host import environment, tools
from kitbuild.host.tools import Tool
from kitbuild.recipe.model import Activation
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.variables import placeholder, placeholders_in

COMPILER_NAMES = ("cc", "c++", "gcc", "g++", "clang", "clang++")


class FailedActivation(NamedTuple):
    """A setup script that is missing or failed, with the reason."""

    activation: Activation
    problem: str


class Toolchain:
    """Sources a plan's setup scripts, and finds its compilers, tools and emulator."""

    def __init__(self, plan: Plan, known: tools.KnownTools | None = None) -> None:
        self.plan = plan
        self.activated: dict[str, str] = {}
        self.failed_activations: list[FailedActivation] = []
        self._base = {**environment.FIXED, "PATH": os.pathsep.join(environment.SYSTEM_PATH)}
        if self.is_cross:  # by default, pkg-config would offer the host's packages
            self._base["PKG_CONFIG_LIBDIR"] = os.pathsep.join(_pkg_config_dirs(plan.arch))
        for activation in plan.recipe.activate:
            self._activate(activation)
        self.path = self.env["PATH"].split(os.pathsep)
        added = [directory for directory in self.path if directory not in environment.SYSTEM_PATH]
        self._named = [entry.directory for entry in plan.recipe.path if os.path.isabs(entry.directory)]
        self._search = [*self._named, *added, *filter(None, os.get_exec_path()), *environment.SYSTEM_PATH]
        self.find = functools.cache(self._find)
        self._known = known or tools.KnownTools({}, {})

    @property
    def env(self) -> dict[str, str]:
        """The environment before the recipe's `env` is applied."""
        return {**self._base, **self.activated}

    @property
    def is_cross(self) -> bool:
        return self.plan.arch != host_arch()

    @functools.cached_property
    def programs(self) -> dict[str, str]:
        """CC, CXX and AR, as names on the step's PATH."""
        if self.is_cross:
            prefix = f"{self.plan.arch}-linux-gnu-"
            default = {"CC": f"{prefix}gcc", "CXX": f"{prefix}g++", "AR": f"{prefix}ar"}
        else:
            default = {"CC": self._first("cc", "gcc"), "CXX": self._first("c++", "g++"), "AR": "ar"}
        chosen = {**self.activated, **self.plan.recipe.env}
        return {
            name: (chosen.get(name) or own).replace(placeholder(name), own) for name, own in default.items()
        }

    def program(self, variable: str) -> str | None:
        """The host tool that CC, CXX or AR names; None when the build itself provides it."""
        value = self.programs[variable]
        own_dirs = any(not os.path.isabs(entry.directory) for entry in self.plan.recipe.path)
        name = _program_of(value)
        return None if placeholders_in(value) or (own_dirs and not self.find(name)) else name

    def tool_name(self, tool: str) -> str | None:
        """`tool` itself, or the program that `$CC`, `$CXX`, `$AR` or `$RUNNER` stands for."""
        if tool == "$RUNNER":
            return self.emulator if self.is_cross else None
        return self.program(tool[1:]) if tool.startswith("$") else tool

    @functools.cached_property
    def default_compilers(self) -> dict[str, Tool]:
        # Vendors' scripts call gcc and g++ regardless of $CC.
        return self._found([self.program("CC"), self.program("CXX"), "gcc", "g++"])

    @functools.cached_property
    def compilers(self) -> dict[str, Tool]:
        """The compilers that get a wrapper: the default ones, and those in a step's CC or CXX."""
        own = (step.env.get(name, "") for step in self.plan.recipe.build for name in ("CC", "CXX"))
        return {
            **self.default_compilers,
            **self._found(_program_of(each) for each in own if not placeholders_in(each)),
        }

    def step_path(self, own_env: Mapping[str, str]) -> list[str]:
        """The host's directories on the PATH of a step that has this `env`."""
        inherited = [*self._named, {**self.env, **self.plan.recipe.env}["PATH"]]
        return list(filter(os.path.isabs, own_env.get("PATH", os.pathsep.join(inherited)).split(os.pathsep)))

    def added_to(self, path: list[str]) -> list[str]:
        """The directories that the recipe put there."""
        return [each for each in path if each in self._named or each not in environment.SYSTEM_PATH]

    def find_for_step(self, name: str, path: list[str]) -> Tool | None:
        """The readable program that a step runs by this name. It sees only a part of the user's PATH."""
        tool = self.compilers.get(name) or tools.find(name, path)
        return tool if tool and os.access(tool.path, os.R_OK) else None

    def ignored_variables(self) -> Iterator[str]:
        """A note for each compiler setting in the user's environment that the build does not follow."""
        used = {**self.env, **self.plan.recipe.env, **self.programs}
        for name in ("CC", "CXX", "CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS"):
            given = os.environ.get(name, "").strip()
            if (
                given
                and given != used[name]
                and not (name in self.programs and self._is_same(given, used[name]))
            ):
                yield f"{name}={given} in your environment is ignored; set {name} under `env` in the recipe"

    @property
    def emulator(self) -> str:
        return self._first(f"qemu-{self.plan.arch}-static", f"qemu-{self.plan.arch}")

    @property
    def sysroots(self) -> list[str]:
        return sysroots_of(self.plan.arch)

    @property
    def runner(self) -> str:
        if not self.is_cross:
            return ""
        return shlex.join([self.emulator, *(["-L", self.sysroots[0]] if self.sysroots else [])])

    def version_text(self, tool: Tool) -> str:
        """What `--version` prints in the environment that a step will get."""
        own = {name: value for name, value in self.plan.recipe.env.items() if not placeholders_in(value)}
        env = {**self.env, "HOME": os.path.expanduser("~"), **own}
        if (key := repr((tool, env))) not in self._known.versions:
            self._known.versions[key] = tools.version_text(tool, env)
        return self._known.versions[key]

    def _find(self, name: str) -> Tool | None:
        if (key := repr((name, self._search))) not in self._known.found:
            self._known.found[key] = tools.find(name, self._search)
        tool = self._known.found[key]
        return tool and tools.with_libraries(tool, self.env, is_compiler=name.endswith(COMPILER_NAMES))

    def _found(self, names: Iterable[str | None]) -> dict[str, Tool]:
        return {name: tool for name in names if name and (tool := self.find(name))}

    def _first(self, *names: str) -> str:
        """The name that comes first on PATH. An environment module adds `gcc` there, but no `cc`."""
        name_at = {os.path.dirname(tool.path): name for name, tool in reversed(self._found(names).items())}
        return next(filter(None, (name_at.get(os.path.abspath(each)) for each in self._search)), names[0])

    def _is_same(self, one: str, other: str) -> bool:
        found = self._found([one, other]) if "\0" not in other else {}
        return len(found) == 2 and os.path.samefile(found[one].path, found[other].path)

    def _activate(self, activation: Activation) -> None:
        script = activation.locate(activation.script)
        if not script.is_file():
            self.failed_activations.append(FailedActivation(activation, "not found"))
            return
        try:
            self.activated.update(environment.activate(script, activation.args, self.env))
        except HostError as error:
            self.failed_activations.append(FailedActivation(activation, error.message))


def sysroots_of(arch: str) -> list[str]:
    """Where the cross compiler keeps the libraries of another architecture."""
    libraries = f"/usr/{arch}-linux-gnu"
    return list(filter(os.path.isdir, [f"{libraries}/sys-root", libraries])) if arch != host_arch() else []


def _pkg_config_dirs(arch: str) -> list[str]:
    libraries = [f"/usr/lib/{arch}-linux-gnu", f"/usr/local/lib/{arch}-linux-gnu", "/usr/share"]
    libraries += [f"{root}/{each}" for root in sysroots_of(arch) for each in ("lib", "usr/lib64", "usr/lib")]
    return [f"{each}/pkgconfig" for each in libraries]


def programs_named(script: str) -> set[str]:
    """Which of CC, CXX and AR a script mentions."""
    return set(re.findall(r"\$\{?(CC|CXX|AR)\b", script))


def _program_of(command: str) -> str:
    return command if os.path.isfile(command) else command.partition(" ")[0]
