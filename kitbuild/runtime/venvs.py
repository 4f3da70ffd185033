"""Python virtual environments, for the `venv` and `wheel` steps and the `wheel` check."""

from __future__ import annotations

import os
import shutil
import site
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.core import process
from kitbuild.core.errors import BuildError, HostError
from kitbuild.core.process import ExitStatus
from kitbuild.formats.wheels import dependencies
from kitbuild.recipe.model import ToolRequirement
from kitbuild.runtime.context import StepContext
from kitbuild.runtime.pip import OWN_PIP
from kitbuild.runtime.wheelhouse import (
    Pinned,
    Wheelhouse,
    is_wheel_file,
    minor_version,
    requirements_in,
    without_url,
)

_QUERY_SCRIPT = """
import importlib.util, platform
print(platform.python_version(), platform.machine(), bool(importlib.util.find_spec("ensurepip")))
"""


def requirement(python: str) -> ToolRequirement:
    """The tool requirement for a recipe's `python` version, which may be empty."""
    tool = f"python{minor_version(python) or 3}"
    if tool == "python3":
        return ToolRequirement(tool=tool)
    return ToolRequirement(
        tool=tool,
        version=f"=={python}" if python != minor_version(python) else "",
        hint=f"Install Python {python} (from your distribution, conda or pyenv) and put {tool} on PATH.",
    )


def shared_dir(env: Mapping[str, str]) -> Path:
    """The virtual environment that `venv` steps create for the steps after them."""
    return Path(env["WORK"], "venv")


def activated(directory: Path, env: Mapping[str, str]) -> dict[str, str]:
    """The environment variables that activate a virtual environment."""
    return {
        "VIRTUAL_ENV": str(directory),
        "PATH": os.pathsep.join([str(directory / "bin"), *other_path_entries(directory, env)]),
    }


def other_path_entries(directory: Path, env: Mapping[str, str]) -> list[str]:
    return [entry for entry in env["PATH"].split(os.pathsep) if entry != str(directory / "bin")]


class Interpreter(NamedTuple):
    """A Python interpreter on the host."""

    path: str
    version: str
    arch: str
    has_pip: bool  # Debian ships ensurepip in a separate package


class Environment:
    """Creates a virtual environment and installs packages into it from a wheelhouse."""

    def __init__(self, directory: Path, python: str, context: StepContext) -> None:
        self.directory, self._context = directory, context
        self.interpreter = self._find(requirement(python))
        self.python = str(directory / "bin" / "python")
        self._uses_kitbuild_pip = own_pip_supports(self.interpreter.version)

    def _find(self, wanted: ToolRequirement) -> Interpreter:
        env = self._context.env
        path = shutil.which(wanted.tool, path=os.pathsep.join(other_path_entries(self.directory, env)))
        if not path:
            raise HostError(f"{wanted.tool} is not on PATH", wanted.hint or "Install it.")
        answer = process.capture([path, "-I", "-c", _QUERY_SCRIPT], env=env, timeout=60)
        if answer.status:
            raise HostError(f"{path} does not run: {answer.text}", wanted.hint or "Reinstall it.")
        version, arch, has_pip = answer.stdout.decode().split()[-3:]
        return Interpreter(path, version, arch, has_pip == "True")

    def create(self, *, with_pip: bool) -> ExitStatus:
        if not self._uses_kitbuild_pip and not self.interpreter.has_pip:
            raise HostError(
                f"Python {self.interpreter.version} has no ensurepip, and kitbuild's pip does not run on it",
                f"Install python{minor_version(self.interpreter.version)}-venv.",
            )
        seeded = self.interpreter.has_pip and (with_pip or not self._uses_kitbuild_pip)
        options = [] if seeded else ["--without-pip"]
        return self._context.run([self.interpreter.path, "-I", "-m", "venv", *options, self.directory])

    def install(self, entries: Sequence[str], base: Path) -> ExitStatus:
        """Installs requirements and wheel files (relative to `base`), with their dependencies."""
        if not entries:
            return ExitStatus(0)
        files = [base / entry for entry in entries if is_wheel_file(entry)]
        for file in files:
            if not file.is_file():
                raise BuildError(f"there is no wheel {file}", "Correct its path under `install`.")
        wanted = requirements_in(entries)
        if pinned := next((each for each in self._context.packages if each.install == wanted), None):
            ended = self.install_pinned(pinned, entries, base)
            if ended.ok or ended.timed_out or not files:
                return ended
            self._context.log_line("The wheel files depend on more packages. Those are not pinned.")
        names = [without_url(entry) for entry in entries if not is_wheel_file(entry)]
        listed = self._wheelhouse(entries)
        complete = self._wheelhouse([*entries, *(name for file in files for name in dependencies(file))])
        # A bundle is created before the wheel files exist, so it has only the listed packages. Try those.
        if listed != complete and not complete.is_complete() and listed.is_complete():
            ended = self._install_from(listed.directory, [*names, *files])
            if ended.ok or ended.timed_out:
                return ended
        context = self._context
        directory = complete.download(offline=context.offline, own_pip=self._pip, timeout=context.time_left)
        return self._install_from(directory, [*names, *files])

    def install_pinned(self, pinned: Pinned, entries: Sequence[str], base: Path) -> ExitStatus:
        """Installs from the pinned packages, and from nowhere else."""
        context = self._context
        # These come first: pip gives up on a name if it knows of no file for it yet.
        wanted: list[str | Path] = [Path(context.env["WORK"], wheel) for wheel in pinned.from_needs]
        wanted += [base / entry if is_wheel_file(entry) else without_url(entry) for entry in entries]
        if not wanted:
            return ExitStatus(0)
        wheels = pinned.wheelhouse.download(
            offline=context.offline, own_pip=self._pip, timeout=context.time_left
        )
        return self._install_from(wheels, wanted)

    @property
    def _pip(self) -> list[str]:
        if self._uses_kitbuild_pip:
            return [*OWN_PIP, "--python", self.python]
        return [self.python, "-m", "pip"]

    def _wheelhouse(self, entries: Sequence[str]) -> Wheelhouse:
        return Wheelhouse.of(self._context.cache, self.interpreter.version, self.interpreter.arch, entries)

    def _install_from(self, wheels: Path, wanted: Sequence[str | Path]) -> ExitStatus:
        options = [
            "--isolated",
            "--no-index",
            "--no-compile",
            "--no-cache-dir",
            "--disable-pip-version-check",
        ]
        env = {
            "PIP_CONFIG_FILE": os.devnull,
            "PYTHONPATH": "",  # pip would treat the packages there as installed
            "PYTHONUSERBASE": site.getuserbase(),  # kitbuild's pip may be there, and HOME differs
        }
        command = [*self._pip, "install", *options, f"--find-links={wheels.as_uri()}", *wanted]
        return self._context.run(command, env=env, cwd=self.directory)


def own_pip_supports(version: str) -> bool:
    from importlib.metadata import metadata

    from packaging.specifiers import SpecifierSet

    return minor_version(version) in SpecifierSet(metadata("pip")["Requires-Python"] or "")
