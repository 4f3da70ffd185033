"""Runs a kit's checks in its finished image, which does not contain kitbuild.

Programs run in containers of the image, with its user, environment and entry point, and with tests/
copied in. kitbuild evaluates the results on the host, with the same code as in a build.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from kitbuild.checks.calls import COUNTS_VARIABLE, PROBE
from kitbuild.checks.outcome import CheckResult, Findings, Outcome
from kitbuild.checks.output import Output
from kitbuild.commands.image.container_engine import ContainerEngine
from kitbuild.commands.image.spec import Member
from kitbuild.core.cache import Cache
from kitbuild.core.errors import VerifyError
from kitbuild.core.events import Reporter, Task
from kitbuild.core.process import ExitStatus
from kitbuild.core.report import abbreviated, counted
from kitbuild.engine.check_runner import CheckRunner
from kitbuild.engine.launcher import Launcher
from kitbuild.host import environment, facts
from kitbuild.host.buildenv import DEFAULT_PROGRAMS
from kitbuild.kit.kit import Kit, format_modifications
from kitbuild.kit.manifest import is_test
from kitbuild.recipe.model import Command, Recipe
from kitbuild.recipe.variables import bind, placeholder
from kitbuild.runtime.context import Launch, StepContext

_CALL_COUNTS_FILE = "/tmp/.kitbuild-calls"
_SET_BY_IMAGE = ("PATH", "LD_LIBRARY_PATH", "HOME")
_FOR_COMPILERS = re.compile(r"CC|CXX|FC|AR|(C|CXX|CPP|F|LD)FLAGS|PKG_CONFIG_PATH")
_MISSING = re.compile(r"^\s+(\S+) => not found|(version `.*' not found)")
_LIST_LIBRARIES = """
shopt -s globstar nullglob; command -v ldd >/dev/null
for file in "$OUT"/**; do
  if [[ -f $file && ! -L $file && $file != "$OUT"/tests/* && (-x $file || $file == *.so*) ]]; then
    echo "file: $file"; ldd "$file" 2>&1 || true
  fi
done"""


def _only_in_checks(recipe: Recipe) -> dict[str, str]:
    return {
        name: text
        for name, text in recipe.env.items()
        if placeholder("WORK") not in text and name not in _SET_BY_IMAGE
    }


class ContainerLauncher(Launcher):
    """Runs each command in a new container. Files are copied in, because mounts fail under SELinux."""

    place = " in the image"

    def __init__(
        self, member: Member, engine: ContainerEngine, image: str, kit: Path, flags: Sequence[str]
    ) -> None:
        """`kit` is a copy on this host of the kit in the image, with the tests added."""
        values = {**DEFAULT_PROGRAMS, "OUT": member.directory, "JOBS": str(facts.jobs()), "RUNNER": ""}
        super().__init__(member.plan, Cache(kit.parent), kit.parent, values)
        self._engine, self._image, self._kit, self._flags = engine, image, kit, flags
        self._root = member.directory

    def context(self, command: Command, cwd: Path, log: Path, task: Task) -> StepContext:
        return replace(super().context(command, cwd, log, task), kit_installed=True)

    def environment(self, command: Command) -> dict[str, str]:
        from_recipe = bind(_only_in_checks(self.plan.recipe), self.values)
        env = {**environment.FIXED, **self.values, **from_recipe, **command.env}
        if "LD_LIBRARY_PATH" in env:
            env["LD_LIBRARY_PATH"] = f"{self._root}/lib:{self._root}/lib64:{env['LD_LIBRARY_PATH']}"
        return {**env, "ARCH": self.plan.arch, "HOST_ARCH": self.plan.arch}

    def empty_dir(self) -> Path:
        return Path("/home/kit")

    def launch(self, launch: Launch) -> ExitStatus:
        engine, kit, context, env = self._engine, self._kit, launch.context, dict(launch.env)

        def inside(text: str | Path) -> str:
            return str(text).replace(str(kit), self._root)

        if counter := env.get(COUNTS_VARIABLE):
            env[COUNTS_VARIABLE] = _CALL_COUNTS_FILE
            env["LD_PRELOAD"] = ":".join(
                filter(None, [context.env.get("LD_PRELOAD"), f"{self._root}/{PROBE}"])
            )
        flags = [f"--env={name}={inside(value)}" for name, value in env.items()]
        flags += [f"--workdir={inside(launch.cwd)}", f"--network={'host' if context.network else 'none'}"]
        with engine.container(self._image, list(map(inside, launch.argv)), [*flags, *self._flags]) as name:
            if (kit / "tests").is_dir():
                engine.copy(kit / "tests", f"{name}:{self._root}/tests")
            if counter:
                os.chmod(counter, 0o666)  # Docker gives a copied file to root
                engine.copy(counter, f"{name}:{_CALL_COUNTS_FILE}")
            start = [engine.name, "start", "--attach", name]
            status = launch._replace(argv=start, cwd=context.scratch, env=os.environ).run()
            if counter:
                engine.copy(f"{name}:{_CALL_COUNTS_FILE}", counter)
        return status


class ImageVerifier:
    """Verifies the image of one kit."""

    def __init__(
        self, member: Member, engine: ContainerEngine, reporter: Reporter, scratch: Path, logs: Path
    ) -> None:
        assert member.kit
        self._member, self._kit, self._root = member, member.kit, member.directory
        self._engine, self._reporter = engine, reporter
        self._installed, self._logs = scratch / "installed", logs

    def run(self, image: str, checker: str, flags: Sequence[str]) -> list[CheckResult]:
        """Raises unless every check passes. `checker` is `image`, or `image` plus the checks' tools."""
        self._copy_installed_kit(image)
        image_runner, runner = self._runner(image, flags), self._runner(checker, flags)
        results = [
            image_runner.run(0, "the kit's libraries load", "libraries", self._check_libraries, Command())
        ]
        short_id = image.removeprefix("sha256:")[:12]
        hint = (
            "Give what the kit needs `runtime: true`, `dnf` and `apt`, or choose another --base. "
            f"The image was not tagged. To inspect it, run: {self._engine.name} run --rm -it {short_id}"
        )
        if links := self._kit.links_into_tests():  # the checks would follow them, because they get tests/
            raise VerifyError(
                "\n".join(links), "Put the file itself outside tests/. The image was not tagged."
            )
        self._warn_of_variables()
        return runner.require_passed([*results, *runner.run_all()], hint)

    def _warn_of_variables(self) -> None:
        """Such a variable may select the fast kernel, and the image would then fall back unnoticed."""
        recipe = self._member.plan.recipe
        names = [name for name in _only_in_checks(recipe) if not _FOR_COMPILERS.fullmatch(name)]
        if names and recipe.verify:
            self._reporter.warn(
                f"the checks get {abbreviated(names)} from the recipe's `env`, but the image does not; "
                "give the container any that the kit needs to run"
            )

    def _runner(self, image: str, flags: Sequence[str]) -> CheckRunner:
        launcher = ContainerLauncher(self._member, self._engine, image, self._installed, flags)
        return CheckRunner(launcher, self._installed, self._logs, self._reporter)

    def _copy_installed_kit(self, image: str) -> None:
        """Copies the kit out of the image and verifies it. Checks that only read files use this copy."""
        copy, manifest = self._installed, self._kit.manifest
        with self._reporter.task("compare the image's files with the manifest") as task:
            with self._engine.container(image, ["true"]) as name:
                self._engine.copy(f"{name}:{self._root}", copy)
            if found := Kit(copy, manifest).without_tests().modifications():
                message = f"{self._root} in the image differs from the kit: {format_modifications(found, 10)}"
                hint = f"Choose a base that has no files in {self._root}. For several kits, repeat --kit."
                raise VerifyError(message, hint, files=found)
            self._kit.export(tests := list(filter(is_test, manifest.files)), copy)
            task.outcome = counted(len(manifest.files) - len(tests), "file")

    def _check_libraries(self, context: StepContext) -> Outcome:
        """Runs ldd in the image on all programs and libraries, including those that no check runs."""
        findings, output = Findings(), Output.from_end(context.log)
        ended = context.run(context.script(_LIST_LIBRARIES))
        if not ended.ok:
            findings.problems.append(f"bash and ldd must run in the image, and the container {ended}")
        # A library that was also missing at build time is expected to come from another program.
        ignored = {each.name for each in self._kit.manifest.host_libraries if not each.path}
        ignored |= {os.path.basename(name) for name in self._kit.manifest.files if not is_test(name)}
        file, count = "", 0
        for line in output.lines():
            if line.startswith("file: "):
                file, count = line.removeprefix(f"file: {self._root}/"), count + 1
            elif (missing := _MISSING.search(line)) and missing[1] not in ignored:
                problem = f"{file} needs {missing[1]}, which the image lacks" if missing[1] else line.strip()
                findings.problems += [] if problem in findings.problems else [problem]
        findings.proved.append(f"no library is missing for {counted(count, 'file')}")
        return findings.outcome()
