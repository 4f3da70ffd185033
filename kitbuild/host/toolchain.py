"""The compilers, tools and setup scripts that a plan uses on this host."""

from __future__ import annotations

import functools
import os
import re
import shlex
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

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.activated: dict[str, str] = {}
        self.failed_activations: list[FailedActivation] = []
        self._base = {**environment.FIXED, "PATH": os.pathsep.join(environment.SYSTEM_PATH)}
        for activation in plan.recipe.activate:
            self._activate(activation)
        self.path = self.env["PATH"].split(os.pathsep)
        added = [directory for directory in self.path if directory not in environment.SYSTEM_PATH]
        named = [entry.directory for entry in plan.recipe.path if os.path.isabs(entry.directory)]
        self._search = [*named, *added, *filter(None, os.get_exec_path()), *environment.SYSTEM_PATH]
        self.find = functools.cache(self._find)
        self._version_of = functools.cache(self._query_version)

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
        """`tool` itself, or the program that `$CC`, `$CXX` or `$AR` stands for."""
        return self.program(tool[1:]) if tool.startswith("$") else tool

    @functools.cached_property
    def compilers(self) -> dict[str, Tool]:
        # Vendors' scripts call gcc and g++ regardless of $CC.
        names = [self.program("CC"), self.program("CXX"), "gcc", "g++"]
        own = (step.env.get(name, "") for step in self.plan.recipe.build for name in ("CC", "CXX"))
        names += [_program_of(value) for value in own if not placeholders_in(value)]
        return {name: tool for name in names if name and (tool := self.find(name))}

    @property
    def emulator(self) -> str:
        return self._first(f"qemu-{self.plan.arch}-static", f"qemu-{self.plan.arch}")

    @property
    def sysroots(self) -> list[str]:
        """Where the cross compiler keeps the target's libraries."""
        libraries = f"/usr/{self.plan.arch}-linux-gnu"
        return list(filter(os.path.isdir, [f"{libraries}/sys-root", libraries])) if self.is_cross else []

    @property
    def runner(self) -> str:
        if not self.is_cross:
            return ""
        return shlex.join([self.emulator, *(["-L", self.sysroots[0]] if self.sysroots else [])])

    def version_text(self, tool: Tool) -> str:
        """What `--version` prints in the environment that a step will get."""
        return self._version_of(tool)

    def _query_version(self, tool: Tool) -> str:
        own = {name: value for name, value in self.plan.recipe.env.items() if not placeholders_in(value)}
        return tools.version_text(tool, {**self.env, "HOME": os.path.expanduser("~"), **own})

    def _find(self, name: str) -> Tool | None:
        return tools.find(name, self._search)

    def _first(self, *names: str) -> str:
        return next((name for name in names if self.find(name)), names[0])

    def _activate(self, activation: Activation) -> None:
        script = activation.locate(activation.script)
        if not script.is_file():
            self.failed_activations.append(FailedActivation(activation, "not found"))
            return
        try:
            self.activated.update(environment.activate(script, activation.args, self.env))
        except HostError as error:
            self.failed_activations.append(FailedActivation(activation, error.message))


def programs_named(script: str) -> set[str]:
    """Which of CC, CXX and AR a script mentions."""
    return set(re.findall(r"\$\{?(CC|CXX|AR)\b", script))


def _program_of(command: str) -> str:
    return command if os.path.isfile(command) else command.partition(" ")[0]
