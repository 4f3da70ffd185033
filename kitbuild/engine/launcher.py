"""Launchers run the commands of steps and checks. This module has the base class and the host launcher."""

from __future__ import annotations

import os
import resource
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.events import Task
from kitbuild.core.files import fresh_dir, key_of
from kitbuild.core.process import ExitStatus
from kitbuild.engine import sandbox
from kitbuild.engine.hostinfo import HostInfo
from kitbuild.engine.logs import output_reader
from kitbuild.engine.request import Request
from kitbuild.host import facts, tools
from kitbuild.host.buildenv import LIBRARY_DIRS, BuildEnv
from kitbuild.recipe.model import Command, OpenFilesRequirement
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.variables import bind
from kitbuild.runtime.context import Launch, StepContext


class Launcher(ABC):
    """Runs a plan's commands on a host or in a container, and provides their environment."""

    place: ClassVar[str] = ""  # for messages, such as " in the image"
    traces_loads: ClassVar[bool] = False  # its commands can write the loader's trace to `directory`

    def __init__(self, plan: Plan, cache: Cache, directory: Path, values: Mapping[str, str]) -> None:
        """`directory` is private to the launcher. `values` are those of the placeholders, such as OUT."""
        self.plan, self.cache, self.directory, self.values = plan, cache, directory, values

    def context(self, command: Command, cwd: Path, log: Path, task: Task) -> StepContext:
        """Creates the context and empty log of a step or check. Its placeholders must be bound already."""
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(b"")
        env, own = self.environment(command), {*self.plan.recipe.env, *command.env}
        return StepContext(
            cwd=cwd,
            env=env,
            # A variable that the recipe sets is not secret just because of its name.
            secrets=self.plan.secrets.including(("" if name in own else name, env[name]) for name in env),
            log=log,
            task=task,
            cache=self.cache,
            scratch=fresh_dir(self.directory / "scratch"),
            variables=bind(self.plan.variables_of(command), {"WORK": "", **self.values}),
            deadline=time.monotonic() + command.timeout if command.timeout else None,
            network=command.network,
            launch=self.launch,
        )

    @abstractmethod
    def environment(self, command: Command) -> dict[str, str]: ...

    @abstractmethod
    def empty_dir(self) -> Path:
        """Returns an empty current directory for a check that sets none."""

    @abstractmethod
    def launch(self, launch: Launch) -> ExitStatus: ...


class HostLauncher(Launcher):
    """Runs commands on this host, in a sandbox if asked. Checks have no `work` directory."""

    traces_loads = True

    def __init__(
        self,
        host: HostInfo,
        request: Request,
        directory: Path,
        *,
        out: Path,
        work: Path | None,
        mark: str = "",
    ) -> None:
        build_env = BuildEnv(host.toolchain, host.tools(), directory, out=out, work=work, jobs=request.jobs)
        super().__init__(host.plan, host.cache, directory, build_env.values)
        self.host, self.request, self._work, self._mark = host, request, work, mark
        self.env, self._wrappers = build_env.env, build_env.wrappers
        for name, tool in build_env.compilers.items() if work else ():
            before, flags = self._ccache_prefix(tool), self._prefix_map_flags(tool)
            tools.write_wrapper(
                self._wrappers / name,
                tool,
                before,
                flags,
                directory / tools.TUNED_MARK,
                build_env.in_needs(*LIBRARY_DIRS),
            )

    def context(self, command: Command, cwd: Path, log: Path, task: Task) -> StepContext:
        context = super().context(command, cwd, log, task)
        path = context.env["PATH"].split(os.pathsep)
        return replace(
            context,
            offline=self.request.offline,
            compiler_caches=self.request.ccache,
            mark=self._mark,
            path_without_ccache=os.pathsep.join(each for each in path if each != str(self._wrappers)),
            on_output=output_reader(task),
        )

    def environment(self, command: Command) -> dict[str, str]:
        env = {**self.env, **command.env}
        if not self._work:
            kit = env["OUT"]
            directories = [f"{kit}/lib", f"{kit}/lib64", env.get("LD_LIBRARY_PATH", "")]
            env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, directories))
        return env

    def empty_dir(self) -> Path:
        return fresh_dir(self.directory / "here")

    def launch(self, launch: Launch) -> ExitStatus:
        return launch._replace(argv=[*self._command_prefix(launch), *launch.argv]).run()

    def _command_prefix(self, launch: Launch) -> list[str]:
        words = []
        wanted = [
            need.open_files for need in self.plan.recipe.requires if isinstance(need, OpenFilesRequirement)
        ]
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if wanted and max(wanted) > soft:
            words += ["/bin/sh", "-c", f'ulimit -Sn {min(max(wanted), hard)} && exec "$@"', "sh"]
        bwrap = self.host.toolchain.find("bwrap") if self.request.sandbox else None
        if bwrap:
            directories = [
                self.directory,
                *launch.writable,
                *([self.cache.area("ccache")] if self._work else []),
            ]
            words += sandbox.command_prefix(
                bwrap.path, directories, launch.cwd, network=launch.context.network, devices=not self._work
            )
        return words

    def _ccache_prefix(self, compiler: tools.Tool) -> list[str]:
        ccache = self.host.toolchain.find("ccache") if self.request.ccache else None
        if not ccache:
            return []
        # ccache does not know what -march=native means here, or which compilers a script starts.
        toolchain = self.host.toolchain
        compilers = [self.host.programs[name] for name in toolchain.compilers]
        identity = key_of(compilers, toolchain.version_text(compiler), facts.tuning().key)
        settings = [
            f"CCACHE_DIR={self.cache.area('ccache')}",
            f"CCACHE_COMPILERCHECK=string:{identity}",
            # Only the preprocessor notices a new header that comes before an old one on the include path.
            "CCACHE_NODIRECT=1",
            "CCACHE_NODEPEND=1",
        ]
        return ["/usr/bin/env", *settings, f"CCACHE_TEMPDIR={self.directory / 'tmp'}", ccache.path]

    def _prefix_map_flags(self, compiler: tools.Tool) -> list[str]:
        """Keeps the work directory's path out of `__FILE__` and debug information, if supported."""
        flag = f"-ffile-prefix-map={self.directory}=/kitbuild"
        version = tools.version_in(self.host.toolchain.version_text(compiler))
        if int(version.partition(".")[0] or 0) >= 10:
            return [flag]
        tried = process.capture(
            [compiler.path, flag, "-E", "-x", "c", os.devnull], env=self.host.toolchain.env
        )
        return [] if tried.status else [flag]
