"""Bazel's repository downloads for a bundle. Only Bazel knows them, so it runs, in a prepared tree."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from kitbuild import steps
from kitbuild.commands.bundle import dependencies
from kitbuild.commands.bundle.archive import Writer
from kitbuild.commands.bundle.contents import BAZEL_NAME, BazelDownloads
from kitbuild.core import process
from kitbuild.core.errors import BuildError, HostError, KitbuildError, PatchError, SourceError
from kitbuild.core.files import key_of, remove
from kitbuild.engine import hostinfo, worktree
from kitbuild.engine.job import Job
from kitbuild.engine.logs import first_error, log_path
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.step_runner import StepRunner
from kitbuild.engine.workdir import WorkDir
from kitbuild.host import facts, requirements
from kitbuild.host.toolchain import Toolchain
from kitbuild.recipe.model import BazelStep, Copy, DefineStep, PathSource, Step, ToolRequirement
from kitbuild.runtime.context import StepContext
from kitbuild.steps import bazel

_NO_NETWORK = ["unshare", "--map-current-user", "--net"]  # some of Bazel's rules refuse to run as root
_PARTIAL = "With --partial, the bundle is written without what is missing."


class Collector:
    """With `partial`, a failure is one of the `gaps`."""

    def __init__(self, job: Job, host: str, *, partial: bool) -> None:
        self._planned, self._host, self._partial = job, host, partial
        self._steps = dependencies.bazel_steps(job.plan)
        self.gaps: list[str] = []
        self._survey: hostinfo.HostInfo | None = None
        if self._steps:
            with self._forgiving():
                self._job, self._absent = _for_this_machine(job)
                self._survey = self._surveyed()

    def collect(self, writer: Writer) -> BazelDownloads:
        if not self._survey:
            return BazelDownloads(list(self._steps))
        # Apart from the builds' cache, which holds other projects' downloads too; kept for the next bundle.
        key = key_of(self._planned.sources.ids(), list(self._steps))
        cache = self._job.cache.area("bazel") / "bundles" / key[:16]
        directory = WorkDir(self._job.cache, f"{self._job.plan.recipe.name}-bundle-{self._job.owner}")
        with self._forgiving(), directory.held(on_wait=self._note_wait):
            directory.empty()
            self._prepare(directory)
            self._run_steps(StepRunner(self._job, self._survey, directory), directory, cache)
            remove(directory.root)
        if self._host != facts.arch():
            self.gaps.append(
                f"Bazel: downloads that its rules choose by processor (a JDK, a Python), as it ran on "
                f"{facts.arch()}; a bundle made on {self._host} has them"
            )
        found = {str(file.relative_to(cache)): file for file in sorted(cache.glob("*/*/*/*"))}
        files = {name: writer.add(file) for name, file in found.items() if re.match(BAZEL_NAME, name)}
        return BazelDownloads(list(self._steps), files)

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except KitbuildError as error:
            if not self._partial:
                error.hint = f"{error.hint} {_PARTIAL}"
                raise
            self.gaps.append(
                f"Bazel: some or all of its downloads, because {' '.join(error.message.split())}"
            )

    def _surveyed(self) -> hostinfo.HostInfo:
        """Insists on the tools that the steps imply, and not on what only the real build needs."""
        job = self._job
        found = hostinfo.for_build(job.plan, job.cache, job.request.waive)
        implied = {need.tool for step in job.plan.recipe.build for need in steps.kind_of(step).needs(step)}
        names = {_program(tool, found.toolchain) for tool in implied}
        requirements.require(
            [
                each
                for each in found.findings
                if isinstance(each.requirement, ToolRequirement) and each.requirement.tool in names
            ],
            f"fetching Bazel's downloads for {job.plan.recipe.name}",
        )
        if absent := self._absent:
            if "file" not in job.request.waive:
                raise HostError(
                    f"Bazel needs the prepared tree, and this machine lacks {', '.join(absent)}",
                    "Provide these, or let Bazel do without them with --waive file.",
                )
            self.gaps.append(f"Bazel: downloads that depend on {', '.join(absent)}, as it ran without them")
        return found

    def _prepare(self, directory: WorkDir) -> None:
        job = self._job
        preparer = Preparer(job)
        with job.cache.scratch() as scratch:
            tree = preparer.source_tree(scratch)
            with job.reporter.task("prepare the tree for Bazel"):
                for operation in preparer.operations:
                    try:
                        preparer.apply(tree, operation)
                    except PatchError:
                        if not self._absent:
                            raise
                        job.reporter.note(f"left out: {operation.keyed.label}")
                worktree.write_tree(tree, directory.work, directory.tree_record)

    def _run_steps(self, executor: StepRunner, directory: WorkDir, cache: Path) -> None:
        for index, (name, step) in enumerate(zip(executor.names, executor.steps)):
            runner = _StepRunner(self._job, executor, directory, index)
            if isinstance(step, BazelStep):
                runner.fetch(step, cache)
                if not runner.rehearse(step, cache):
                    self.gaps.append(
                        f"step '{name}': what Bazel's rules fetch with git or pip, if any; "
                        "`unshare -cn` does not work here, so that is untested"
                    )
            # A later script may use what Bazel builds; a later Bazel step would build it itself.
            later = executor.steps[index + 1 :]
            if not isinstance(step, BazelStep) or any(
                not isinstance(s, (BazelStep, DefineStep)) for s in later
            ):
                runner.run(step)
            steps.kind_of(step).extend(step, executor.bench.env)

    def _note_wait(self) -> None:
        self._job.reporter.note(f"waiting for another bundle of {self._job.plan.recipe.name}")


class _StepRunner:
    def __init__(self, job: Job, executor: StepRunner, directory: WorkDir, index: int) -> None:
        self._reporter, self._bench, self._dir, self._index = job.reporter, executor.bench, directory, index
        self._name = executor.names[index]

    def run(self, step: Step) -> None:
        with self._context(step, self._name) as context:
            ended = steps.kind_of(step).run(step, context)
            if not ended.ok:
                message = f"step '{self._name}', which has to run before Bazel can fetch, {ended}"
                hint = "Fix the cause, or make the bundle on a machine that can run the step."
                raise BuildError(message, hint, **self._evidence(context))

    def fetch(self, step: BazelStep, cache: Path) -> None:
        with self._context(step, f"fetch for {self._name}") as context:
            ended = bazel.fetch(step, context, cache)
            if not ended.ok:
                message = f"Bazel cannot fetch what step '{self._name}' needs: it {ended}"
                raise SourceError(message, "Fix the cause, or add a mirror.", **self._evidence(context))

    def rehearse(self, step: BazelStep, cache: Path) -> bool:
        """Fetches again with only the cache. Returns whether the network could be taken away too."""
        cut_off = _can_cut_network()
        with self._context(step, f"try {self._name} offline") as context:
            confine = context.confine

            def confined(argv: Sequence[str], writable: Sequence[Path], cwd: Path) -> list[str]:
                return [
                    *(_NO_NETWORK if cut_off else []),
                    *(confine(argv, writable, cwd) if confine else argv),
                ]

            if not bazel.fetch(step, replace(context, offline=True, confine=confined), cache).ok:
                raise SourceError(
                    f"step '{self._name}' fetches something that a bundle cannot hold",
                    "Bazel keeps only downloads with a stated checksum, and nothing that git or pip "
                    "fetches for it. Patch in a sha256, or make it a source and pass --override_repository.",
                    **self._evidence(context),
                )
        return cut_off

    @contextmanager
    def _context(self, step: Step, title: str) -> Iterator[StepContext]:
        with self._reporter.task(title) as task:
            log = log_path(self._dir.logs, "step", self._index + 1, self._name)
            context = self._bench.context(step, self._dir.work / step.directory, log, task)
            if not context.cwd.is_dir():
                message = f"step '{self._name}' cannot run in '{step.directory}': there is no such directory"
                raise BuildError(message, "Correct `in`.")
            yield context

    def _evidence(self, context: StepContext) -> dict[str, object]:
        return {"step": self._name, "log": str(context.log), "excerpt": first_error(context.log)}


def _for_this_machine(planned: Job) -> tuple[Job, list[str]]:
    """The target's sources and steps as far as the last Bazel step, with this machine's tools.

    Also returns the host files that the prepared tree should have, and that are not here.
    """
    job = Job(replace(planned.request, locked=False, write_lock=False), planned.reporter, planned.cache)
    recipe = job.plan.recipe
    numbers = [number for number, step in enumerate(recipe.build, 1) if isinstance(step, BazelStep)]
    if not numbers:
        message = f"the recipe runs no Bazel on {facts.arch()}"
        raise HostError(message, "Make the bundle on the architecture that builds.")
    sources = {name: source for name, source in recipe.sources.items() if not _is_absent(job, name)}
    absent = [f"source {name}" for name in recipe.sources if name not in sources]
    recipe = msgspec.structs.replace(recipe, sources=sources, build=recipe.build[: numbers[-1]], verify=[])
    job.plan = job.plan._replace(recipe=recipe)
    _ = job.sources  # chosen while the plan still names the target
    job.plan = job.plan._replace(arch=facts.arch())  # no cross compiler is needed to fetch
    return job, absent + [
        each.entry.copy
        for each in Preparer(job).operations
        if isinstance(each.entry, Copy) and each.host_files and not each.host_files.index()
    ]


def _program(tool: str, toolchain: Toolchain) -> str | None:
    return toolchain.program(tool[1:]) if tool.startswith("$") else tool


def _is_absent(job: Job, name: str) -> bool:
    source = job.plan.recipe.sources[name]
    if not isinstance(source, PathSource) or name in job.replaced_sources:
        return False
    return not (job.plan.directory / Path(source.path).expanduser()).exists()


def _can_cut_network() -> bool:
    try:
        return process.capture([*_NO_NETWORK, "true"]).status == 0
    except HostError:
        return False
