"""The environment variables and PATH that a plan's commands get."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kitbuild.core.arch import host_arch
from kitbuild.core.files import fresh_dir, key_of, private_tmp_dir
from kitbuild.host import environment, facts, tools
from kitbuild.host.toolchain import COMPILER_NAMES, Toolchain
from kitbuild.recipe.model import ToolRequirement
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.variables import bind, placeholder, placeholders_in

DEFAULT_PROGRAMS = {"CC": "cc", "CXX": "c++", "AR": "ar"}
LIBRARY_DIRS = ("lib", "lib64")
# The directories of a kit that go on each search path.
SEARCH_PATHS = {
    "CPATH": ("include",),
    "LIBRARY_PATH": LIBRARY_DIRS,
    "LD_LIBRARY_PATH": LIBRARY_DIRS,
    "PKG_CONFIG_PATH": ("lib/pkgconfig", "lib64/pkgconfig", "share/pkgconfig"),
    "CMAKE_PREFIX_PATH": ("",),
}
_MAX_TMPDIR_LENGTH = 60  # programs create sockets there, and a socket's path has at most 107 bytes


class BuildEnv:
    """The environment of steps and checks, with the `required` tools on its PATH.

    Its home/, tmp/ and bin/ are in `directory`. Checks have no `work`, and get no variable that uses it.
    """

    def __init__(
        self,
        toolchain: Toolchain,
        required: Iterable[str],
        directory: Path,
        *,
        out: Path,
        work: Path | None,
        jobs: int | None = None,
    ) -> None:
        self._toolchain, self._dir, self._work = toolchain, directory, work
        recipe = toolchain.plan.recipe
        self.values = {  # the values of the placeholders
            "OUT": str(out),
            "JOBS": str(jobs or facts.jobs()),
            "RUNNER": toolchain.runner,
            **({"WORK": str(work)} if work else {}),
            **DEFAULT_PROGRAMS,
        }
        self.values.update(self._bound(toolchain.programs))
        for name in ("home", "tmp"):
            (directory / name).mkdir(parents=True, exist_ok=True)
        self.env = {
            **toolchain.env,
            **environment.passed_through(),
            "HOME": str(directory / "home"),
            "TMPDIR": str(_short_path(directory / "tmp")),
            "GIT_CEILING_DIRECTORIES": str(directory),
            **self._bound(recipe.env),
            **self.values,
            "ARCH": toolchain.plan.arch,
            "HOST_ARCH": host_arch(),
        }
        for name, directories in SEARCH_PATHS.items():
            if in_needs := self.in_needs(*directories):
                self.env[name] = os.pathsep.join(filter(None, [*in_needs, self.env.get(name)]))
        stated = [need.tool for need in recipe.requires if isinstance(need, ToolRequirement)]
        found = {
            name: tool
            for name in (*required, *stated, *toolchain.compilers)
            if os.sep not in name and (tool := toolchain.find(name))
        }
        compilers = {*toolchain.compilers, *(name for name in stated if name in COMPILER_NAMES)}
        self.compilers = {name: tool for name, tool in found.items() if name in compilers}
        self.wrappers = directory / "bin" / "compilers"  # on PATH, for scripts that add flags or ccache
        self.env["PATH"] = os.pathsep.join(self._write_wrappers(found))

    def in_needs(self, *directories: str) -> list[str]:
        """Those that exist in the kits of the needs. Checks get none, because the kit must stand alone."""
        kits = [self._work / name for name in self._toolchain.plan.all_needs] if self._work else []
        return [str(kit / each) for kit in kits for each in directories if (kit / each).is_dir()]

    def _bound(self, variables: dict[str, str]) -> dict[str, str]:
        usable = {
            name: text for name, text in variables.items() if self._work or placeholder("WORK") not in text
        }
        return bind(usable, self.values)

    def _write_wrappers(self, found: dict[str, tools.Tool]) -> list[str]:
        """Writes the wrapper scripts of the tools, and returns the directories of PATH."""
        bin_dir, entries = fresh_dir(self._dir / "bin"), self._toolchain.plan.recipe.path
        named = list(self._bound({each.directory: each.directory for each in entries}).values())
        own = [str(self._work / each) for each in named if self._work and not each.startswith("/")]
        own += [each for each in named if each.startswith(str(self._dir))]
        rest = [
            *(each for each in named if each.startswith("/") and each not in own),
            *self.env["PATH"].split(":"),
        ]
        for name, tool in found.items():
            if shutil.which(name, path=os.pathsep.join(rest)) != tool.path or tool.library_path:
                kind = "plain" if name in self.compilers else "tools"
                tools.write_wrapper(bin_dir / kind / name, tool)
        # In a cross build, the host cannot run the programs of needs, but their *-config scripts still work.
        programs = self.in_needs("bin")
        rest = [*rest, *programs] if self._toolchain.is_cross else [*programs, *rest]
        # A compiler that the build itself provides comes before the host's.
        return [f"{bin_dir}/tools", *own, str(self.wrappers), f"{bin_dir}/plain", *rest]


def _short_path(directory: Path) -> Path:
    """Returns the directory, or a link to it in /tmp if its path is long."""
    if len(bytes(directory)) <= _MAX_TMPDIR_LENGTH:
        return directory
    with suppress(OSError):  # without a usable /tmp, the long path is still right for most programs
        link = private_tmp_dir("links") / key_of(str(directory))[:16]
        for old in link.parent.iterdir():
            if not old.exists():
                old.unlink(missing_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(directory)
        return link
    return directory


def library_path(plan: Plan, kit: str) -> list[str]:
    """The part of the recipe's LD_LIBRARY_PATH that still means something once the kit is at `kit`."""
    own = plan.recipe.env.get("LD_LIBRARY_PATH", "").replace(placeholder("OUT"), kit).split(":")
    return [directory for directory in own if os.path.isabs(directory) and not placeholders_in(directory)]
