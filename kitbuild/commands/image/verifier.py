"""Runs a kit's checks in its finished image, which has no kitbuild.

Programs run in containers of the image, with its user, environment and entry point, and with tests/
copied in. kitbuild judges them from outside, by the same code as in a build.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import asdict, replace

from kitbuild import checks
from kitbuild.checks import Outcome
from kitbuild.checks.calls import PROBE
from kitbuild.checks.outcome import Findings
from kitbuild.checks.output import Output
from kitbuild.commands.image.container_engine import Engine
from kitbuild.commands.image.context import is_test
from kitbuild.commands.image.spec import KIT, ImageSpec
from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.errors import VerifyError
from kitbuild.core.events import Reporter, Task
from kitbuild.core.files import fresh_dir
from kitbuild.core.report import counted
from kitbuild.engine.check_runner import check_names
from kitbuild.engine.logs import log_path, tail
from kitbuild.host import environment, facts
from kitbuild.kit import manifest as manifests
from kitbuild.kit.manifest import Manifest, Record
from kitbuild.recipe.model import Check, Command, RunCheck, WheelCheck
from kitbuild.recipe.variables import bind, placeholder
from kitbuild.runtime.context import StepContext
from kitbuild.trees.disk import scan

_COUNTER = "/tmp/.kitbuild-calls"
_THE_IMAGES_OWN = ("PATH", "LD_LIBRARY_PATH", "HOME")
_MISSING = re.compile(r"^\s+(\S+) => not found|(version `.*' not found)")
_LIST_LIBRARIES = f"""
shopt -s globstar nullglob; command -v ldd >/dev/null
for file in {KIT}/**; do
  if [[ -f $file && ! -L $file && $file != {KIT}/tests/* && (-x $file || $file == *.so*) ]]; then
    echo "file: $file"; ldd "$file" 2>&1 || true
  fi
done"""


@dataclass(frozen=True)
class Site:
    """`kit` is this host's copy of what the image has in KIT, with the tests."""

    engine: Engine
    image: str
    kit: Path
    options: Sequence[str]


@dataclass
class _Contained(StepContext):
    """Each command gets a new container. Files are copied in: mounts fail under SELinux."""

    site: Site | None = None

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        writable: Sequence[Path] = (),
        on_output: Callable[[bytes], None] | None = None,
    ) -> process.ExitStatus:
        assert self.site
        engine, kit = self.site.engine, self.site.kit

        def inside(text: str | Path) -> str:
            return str(text).replace(str(kit), KIT)

        added = dict(env or {})
        counter = added.get("KITBUILD_CALLS")
        if counter:
            added["KITBUILD_CALLS"] = _COUNTER
            added["LD_PRELOAD"] = ":".join(filter(None, [self.env.get("LD_PRELOAD"), f"{KIT}/{PROBE}"]))
        options = [f"--env={name}={inside(value)}" for name, value in {**self.env, **added}.items()]
        options += [f"--workdir={inside(cwd or self.cwd)}", *self.site.options]
        with engine.container(self.site.image, [inside(word) for word in argv], options) as name:
            if (kit / "tests").is_dir():
                engine.copy(kit / "tests", f"{name}:{KIT}/tests")
            if counter:
                os.chmod(counter, 0o666)  # Docker gives a copied file to root
                engine.copy(counter, f"{name}:{_COUNTER}")
            ended = process.run_logged(
                [engine.name, "start", "--attach", name],
                cwd=self.scratch,
                env=os.environ,
                log=self.log,
                timeout=max(self.deadline - time.monotonic(), 0.001) if self.deadline else None,
                private={**self.env, **self.variables},
            )
            if counter:
                engine.copy(f"{name}:{_COUNTER}", counter)
        return ended


class Proof:
    def __init__(
        self, spec: ImageSpec, manifest: Manifest, reporter: Reporter, scratch: Path, logs: Path
    ) -> None:
        self._spec, self._manifest, self._reporter = spec, manifest, reporter
        self._plan, self._scratch, self._logs = spec.plan, scratch, logs
        self._values = {
            "OUT": KIT,
            "JOBS": str(facts.jobs()),
            "RUNNER": "",
            "CC": "cc",
            "CXX": "c++",
            "AR": "ar",
        }

    def run(
        self, engine: Engine, image: str, checker: str, kit: Path, options: Sequence[str]
    ) -> list[Record]:
        """Runs every check, and raises unless all pass. `checker` is `image`, unless they need tools."""
        copy = self._installed_kit(engine, image, kit)
        results = [self._result(0, "the kit's libraries load", None, Site(engine, image, copy, options))]
        site = Site(engine, checker, copy, options)
        for number, (name, check) in enumerate(zip(check_names(self._plan), self._plan.recipe.verify), 1):
            results.append(self._result(number, name, bind(check, self._values), site))
        failed = [result for result in results if not result["passed"]]
        if failed:
            lines = [f"{len(failed)} of {len(results)} checks failed in the image"]
            for result in failed:
                lines += [f"  {result['name']}: {result['summary']}"]
                lines += [f"      {problem}" for problem in result["problems"][1:20]]
            short_id = image.removeprefix("sha256:")[:12]
            hint = (
                "Mark what the kit needs with `runtime: true` in the recipe, or choose another --base. "
                f"The image got no tag; look into it with: {engine.name} run --rm -it {short_id}"
            )
            log = Path(failed[0]["log"])
            raise VerifyError("\n".join(lines), hint, checks=results, log=str(log), excerpt=tail(log, 8))
        return [{key: value for key, value in result.items() if key != "log"} for result in results]

    def _installed_kit(self, engine: Engine, image: str, kit: Path) -> Path:
        """The files as the image has them. The checks that only read files read these."""
        copy = self._scratch / "installed"
        with self._reporter.task("compare the image's files with the manifest") as task:
            with engine.container(image, ["true"]) as name:
                engine.copy(f"{name}:{KIT}", copy)
            tests = {name: name for name in self._manifest.files if is_test(name)}
            scan(kit, lambda path: "").export(tests, copy)
            for directory, _, _ in os.walk(copy / "tests"):
                os.chmod(directory, 0o755)
            if found := manifests.differences(copy, self._manifest):
                message = f"{KIT} in the image differs from the kit: {manifests.summarise(found, 10)}"
                raise VerifyError(message, f"Choose a base that has nothing in {KIT}.", files=found)
            task.outcome = counted(len(self._manifest.files) - len(tests), "file")
        return copy

    def _result(self, number: int, name: str, check: Check | None, site: Site) -> Record:
        log = log_path(self._logs, "check", number, name)
        log.write_bytes(b"")
        with self._reporter.task(f"check in the image: {name}") as task:
            context = self._context(check or Command(), site, log, task)
            if check is None:
                outcome = self._libraries(context)
            elif isinstance(check, WheelCheck):
                outcome = _wheel(check, site.kit, context)
            else:
                outcome = checks.run(check, site.kit, context, ())
            task.outcome, task.failed = outcome.summary, not outcome.passed
        kind = check.kind if check else "libraries"
        return {"name": name, "kind": kind, **outcome._asdict(), "seconds": task.seconds, "log": str(log)}

    def _context(self, command: Command, site: Site, log: Path, task: Task) -> _Contained:
        lasting = {
            name: text
            for name, text in self._plan.recipe.env.items()
            if placeholder("WORK") not in text and name not in _THE_IMAGES_OWN
        }
        arch = self._plan.arch
        env = {**environment.FIXED, **self._values, **bind(lasting, self._values), **command.env}
        if "LD_LIBRARY_PATH" in env:
            env["LD_LIBRARY_PATH"] = f"{KIT}/lib:{KIT}/lib64:{env['LD_LIBRARY_PATH']}"
        network = "--network=host" if command.network else "--network=none"
        return _Contained(
            cwd=site.kit / command.directory if command.directory else Path("/home/kit"),
            env={**env, "ARCH": arch, "HOST_ARCH": arch},
            log=log,
            task=task,
            cache=Cache(self._scratch),
            scratch=fresh_dir(self._scratch / "check"),
            variables=bind(self._plan.variables_of(command), {"WORK": "", **self._values}),
            deadline=time.monotonic() + command.timeout if command.timeout else None,
            site=Site(site.engine, site.image, site.kit, [network, *site.options]),
        )

    def _libraries(self, context: StepContext) -> Outcome:
        """Asks the image's own loader, for the files that no check runs too."""
        findings, output = Findings(), Output.upcoming(context.log)
        ended = context.run(context.script(_LIST_LIBRARIES))
        if not ended.ok:
            findings.problems.append(f"bash and ldd must run in the image, and the container {ended}")
        # What was not found at the build either is for another program to bring.
        excused = {each["name"] for each in self._manifest.host_libraries if not each["path"]}
        excused |= {os.path.basename(name) for name in self._manifest.files if not is_test(name)}
        file, count = "", 0
        for line in output.lines():
            if line.startswith("file: "):
                file, count = line.removeprefix(f"file: {KIT}/"), count + 1
            elif (missing := _MISSING.search(line)) and missing[1] not in excused:
                problem = f"{file} needs {missing[1]}, which the image lacks" if missing[1] else line.strip()
                findings.problems += [] if problem in findings.problems else [problem]
        findings.proved.append(f"nothing is missing for {counted(count, 'file')}")
        return findings.outcome()


def _wheel(check: WheelCheck, kit: Path, context: StepContext) -> Outcome:
    """The script runs on the image's own installation, not on a fresh one."""
    files = checks.run(WheelCheck(wheel=replace(check.wheel, run="", install=[])), kit, context, ())
    if not files.passed or not check.wheel.run:
        return files
    shared = {name: value for name, value in asdict(check).items() if name != "wheel"}
    script = checks.run(RunCheck(**shared, run=check.wheel.run), kit, context, ())
    return script._replace(details={**files.details, **script.details})
