"""Gives each step or check its environment, its log and its limits."""

from __future__ import annotations

import os
import resource
import time
from collections.abc import Sequence
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.events import Task
from kitbuild.core.files import fresh_dir, key_of
from kitbuild.engine import sandbox
from kitbuild.engine.hostinfo import HostInfo
from kitbuild.engine.logs import progress_reader
from kitbuild.engine.request import Request
from kitbuild.host import tools
from kitbuild.host.buildenv import BuildEnv
from kitbuild.recipe.model import Command, OpenFilesRequirement
from kitbuild.recipe.variables import bind
from kitbuild.runtime.context import StepContext


class Workbench:
    """`directory` gets home/, tmp/ and bin/. Checks have no `work`, and nothing that mentions it."""

    def __init__(
        self,
        survey: HostInfo,
        request: Request,
        directory: Path,
        *,
        out: Path,
        work: Path | None,
        mark: str = "",
    ) -> None:
        self._survey, self._request = survey, request
        self._dir, self._work, self._mark = directory, work, mark
        build_env = BuildEnv(
            survey.toolchain, survey.tools(), directory, out=out, work=work, jobs=request.jobs
        )
        self.values, self.env, self._wrappers = build_env.values, build_env.env, build_env.wrappers
        for name, tool in build_env.compilers.items() if work else ():
            tools.write_launcher(self._wrappers / name, tool, self._ccache(tool), self._mapping(tool))

    def context(self, command: Command, cwd: Path, log: Path, task: Task) -> StepContext:
        """For a command whose placeholders are bound."""
        env = {**self.env, **command.env}
        if not self._work:
            kit = env["OUT"]
            directories = [f"{kit}/lib", f"{kit}/lib64", env.get("LD_LIBRARY_PATH", "")]
            env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, directories))
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_bytes(b"")
        launchers = str(self._wrappers)
        return StepContext(
            cwd=cwd,
            env=env,
            log=log,
            task=task,
            cache=self._survey.cache,
            scratch=fresh_dir(self._dir / "scratch"),
            variables=bind(self._survey.plan.variables_of(command), {"WORK": "", **self.values}),
            deadline=time.monotonic() + command.timeout if command.timeout else None,
            offline=self._request.offline,
            compiler_caches=self._request.ccache,
            mark=self._mark,
            confine=lambda argv, writable, where: [*self._prefix(command, writable, where), *argv],
            plain_path=os.pathsep.join(each for each in env["PATH"].split(os.pathsep) if each != launchers),
            on_output=progress_reader(task),
        )

    def _prefix(self, command: Command, writable: Sequence[Path], cwd: Path) -> list[str]:
        words = []
        wanted = [
            need.open_files
            for need in self._survey.plan.recipe.requires
            if isinstance(need, OpenFilesRequirement)
        ]
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if wanted and max(wanted) > soft:
            words += ["/bin/sh", "-c", f'ulimit -Sn {min(max(wanted), hard)} && exec "$@"', "sh"]
        bwrap = self._survey.toolchain.find("bwrap") if self._request.sandbox else None
        if bwrap:
            directories = [self._dir, *writable, *([self._survey.cache.area("ccache")] if self._work else [])]
            words += sandbox.confined(
                bwrap.path, directories, cwd, network=command.network, devices=not self._work
            )
        return words

    def _ccache(self, compiler: tools.Tool) -> list[str]:
        ccache = self._survey.toolchain.find("ccache") if self._request.ccache else None
        if not ccache:
            return []
        identity = key_of(self._survey.compilers, self._survey.toolchain.version_text(compiler))
        settings = [
            f"CCACHE_DIR={self._survey.cache.area('ccache')}",
            f"CCACHE_COMPILERCHECK=string:{identity}",
        ]
        return ["/usr/bin/env", *settings, f"CCACHE_TEMPDIR={self._dir / 'tmp'}", ccache.path]

    def _mapping(self, compiler: tools.Tool) -> list[str]:
        """Keeps the work directory's path out of `__FILE__` and debug information, where the compiler can."""
        flag = f"-ffile-prefix-map={self._dir}=/kitbuild"
        version = tools.version_in(self._survey.toolchain.version_text(compiler))
        if int(version.partition(".")[0] or 0) >= 10:
            return [flag]
        tried = process.capture(
            [compiler.path, flag, "-E", "-x", "c", os.devnull], env=self._survey.toolchain.env
        )
        return [] if tried.status else [flag]
