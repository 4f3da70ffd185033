"""Runs a kit's checks: before it is published, and again for `kitbuild verify` on any host."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from kitbuild import checks
from kitbuild.core.cache import Cache
from kitbuild.core.errors import VerifyError
from kitbuild.core.events import Reporter, Task
from kitbuild.core.files import fresh_dir, remove
from kitbuild.core.redaction import MASK, redact_data
from kitbuild.engine.hostinfo import HostInfo, verify_requirements
from kitbuild.engine.launcher import Workbench
from kitbuild.engine.logs import distinct, log_path, tail
from kitbuild.engine.request import Request
from kitbuild.host import requirements
from kitbuild.host.toolchain import Toolchain
from kitbuild.kit import manifest as manifests
from kitbuild.kit import stored_recipe
from kitbuild.kit.manifest import Record
from kitbuild.recipe.model import Check, Command, ElfCheck
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.variables import bind, shown
from kitbuild.runtime.context import StepContext
from kitbuild.trees.disk import walk
from kitbuild.trees.hashing import stamp


def check_names(plan: Plan) -> list[str]:
    return distinct([shown(check.name or _title(check)) for check in plan.recipe.verify])


class Verifier:
    """`scratch` is a directory of its own."""

    def __init__(
        self,
        survey: HostInfo,
        request: Request,
        reporter: Reporter,
        kit: Path,
        scratch: Path,
        logs: Path,
        mark: str = "",
    ) -> None:
        self._reporter, self._kit, self._scratch, self._logs = reporter, kit, scratch, logs
        self._bench = Workbench(survey, request, scratch, out=kit, work=None, mark=mark)
        self._checks = [bind(check, self._bench.values) for check in survey.plan.recipe.verify]
        self._names = check_names(survey.plan)
        self._forbidden = [str(survey.cache.area(area)) for area in ("work", "unpacked", "scratch")]

    def equip(self) -> None:
        """Adds to the kit what its checks need on a host with no compiler."""
        for check in self._checks:
            checks.equip(check, self._kit, self._quiet_context())

    def host_libraries(self) -> list[Record]:
        return checks.host_libraries(self._kit, self._quiet_context())

    def run(self, hint: str) -> list[Record]:
        """Runs every check, also after one has failed. Raises unless all pass."""
        before = self._stamps()
        for old in self._logs.glob("check-*.log"):
            old.unlink()
        results = [self._run_one(index) for index in range(len(self._checks))]
        problems = checks.leaks(self._kit, self._forbidden)
        if touched := sorted({path for path, _ in before.items() ^ self._stamps().items()}):
            problems.append(
                f"a check wrote into the kit ({', '.join(touched[:5])}); use its current directory"
            )
        failed = [result for result in results if not result["passed"]]
        if not failed and not problems:
            return [{key: value for key, value in result.items() if key != "log"} for result in results]
        lines = [
            f"{len(failed)} of {len(results)} checks failed" if failed else "the kit failed verification"
        ]
        for result in failed:
            lines += [f"  {result['name']}: {result['summary']}"]
            lines += [
                f"      {problem}" for problem in result["problems"][:20] if problem != result["summary"]
            ]
        lines += [f"  {problem}" for problem in problems if not any(problem in line for line in lines)]
        if failed:
            os.utime(failed[0]["log"], ns=(time.time_ns(),) * 2)  # `kitbuild logs` shows the latest
        first = {"log": failed[0]["log"], "excerpt": tail(Path(failed[0]["log"]), 8)} if failed else {}
        raise VerifyError("\n".join(lines), hint, checks=results, **first)

    def _run_one(self, index: int) -> Record:
        check, name = self._checks[index], self._names[index]
        log = log_path(self._logs, "check", index + 1, name)
        with self._reporter.task(f"check {name}") as task:
            cwd = self._kit / check.directory if check.directory else fresh_dir(self._scratch / "here")
            context = self._bench.context(check, cwd, log, task)
            if cwd.is_dir():
                outcome = checks.run(check, self._kit, context, self._forbidden)
            else:
                outcome = checks.Outcome(False, f"the kit has no directory '{check.directory}'", [], {}, {})
            task.outcome, task.failed = outcome.summary, not outcome.passed
        return {
            "name": name,
            "kind": check.kind,
            **outcome._asdict(),
            "seconds": task.seconds,
            "log": str(log),
        }

    def _quiet_context(self) -> StepContext:
        task = Task("", lambda event: None)
        context = self._bench.context(Command(), self._scratch, self._logs / "equip.log", task)
        context.confine = None  # these run kitbuild's own commands
        return context

    def _stamps(self) -> dict[str, str]:
        return {path: stamp(os.lstat(f"{self._kit}/{path}")) for path in walk(str(self._kit))}


def verify_kit(
    kit: Path, reporter: Reporter, options: Mapping[str, str] | None = None, waive: Sequence[str] = ()
) -> Record:
    """Needs no project, recipe or cache."""
    kit = kit.resolve()
    try:
        manifest = manifests.read(kit)
    except manifests.Unreadable as error:
        if (kit / manifests.SBOM).exists():
            raise VerifyError(error.message, "Build or copy the kit again.") from None
        raise
    with reporter.task("compare the files with the manifest") as task:
        task.outcome = f"{len(manifest.files)} files"
        if found := manifests.differences(kit, manifest):
            message = f"{kit} differs from its manifest: {manifests.summarise(found, 10)}"
            raise VerifyError(
                message, "Copy the kit again with `cp -a` or tar, or build it again.", files=found
            )
    plan = stored_recipe.plan_of(manifest, kit, options or {})
    with _scratch() as scratch:
        plan = stored_recipe.with_scripts(plan, manifest, scratch / "bench" / "recipe")
        # What only the build needed may be missing here.
        toolchain = Toolchain(plan._replace(unfound=[]))
        causes = [f"{each.script} could not be sourced: {why}." for each, why in toolchain.failed_activations]
        toolchain.failed_activations.clear()
        causes += [
            f"The manifest does not keep the option {name}; give it with -o."
            for name, value in plan.options.items()
            if value == MASK
        ]
        cache = Cache.default()  # for the wheels that it may hold
        if not os.access(cache.tag, os.W_OK):
            cache = Cache(scratch / "bench" / "cache")
        with cache.in_use():
            findings = requirements.check(verify_requirements(toolchain), toolchain, cache, waive)
            requirements.require(findings, f"the kit {manifest.name}")
            survey, request = HostInfo(toolchain, cache, findings), Request(manifest.name)
            verifier = Verifier(survey, request, reporter, kit, scratch / "bench", scratch / "logs")
            results = verifier.run(
                " ".join(causes)
                or "The files are intact; compare this host with the manifest's `host_libraries`."
            )
    for caveat in manifest.caveats():
        reporter.warn(caveat)
    summary = {"kit": str(kit), "name": manifest.name, "key": manifest.key, "files": len(manifest.files)}
    return {**summary, "checks": redact_data(results)}


@contextmanager
def _scratch() -> Iterator[Path]:
    """Keeps the logs of failed checks."""
    doomed = directory = Path(tempfile.mkdtemp(prefix="kitbuild-verify-"))
    try:
        yield directory
    except VerifyError:
        doomed = directory / "bench"
        raise
    finally:
        remove(doomed)


def _title(check: Check) -> str:
    if isinstance(check, ElfCheck):
        return f"elf {check.elf.file}"
    program = re.search(r"\$\{?OUT\}?\"?/([\w./-]+)", getattr(check, "run", ""))
    return f"run {program[1]}" if program else check.kind
