"""Collects the files that a step's tool downloads itself, by running the tool in a prepared tree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kitbuild import steps
from kitbuild.commands.bundle import dependencies
from kitbuild.commands.bundle.archive import BundleWriter
from kitbuild.commands.bundle.contents import Prefetched
from kitbuild.core import process
from kitbuild.core.arch import host_arch
from kitbuild.core.errors import BuildError, HostError, KitbuildError, PatchError, SourceError
from kitbuild.core.files import key_of, remove
from kitbuild.core.process import ExitStatus
from kitbuild.engine import worktree
from kitbuild.engine.graph import with_built_needs
from kitbuild.engine.hostinfo import HostInfo, inspect_host
from kitbuild.engine.job import Job
from kitbuild.engine.prepare import Preparer
from kitbuild.engine.step_runner import StepRunner
from kitbuild.engine.workdir import WorkDir
from kitbuild.host import requirements
from kitbuild.recipe.model import Copy, ToolRequirement
from kitbuild.runtime.context import Launch

_NO_NETWORK = ["unshare", "--map-current-user", "--net"]  # some build rules refuse to run as root
_PARTIAL = "With --partial, the bundle is written without what is missing."


class Collector:
    """Collects the downloads of one `kind` of step. With `partial`, a failure is only recorded in `gaps`."""

    def __init__(self, job: Job, kind: str, builds_on: str, *, partial: bool) -> None:
        self._planned, self._kind, self._builds_on, self._partial = job, kind, builds_on, partial
        self._prefetcher = steps.prefetchers()[kind]
        self._tool = self._prefetcher.tool
        self._keys = list(dependencies.prefetching_steps(job.plan, kind))
        self.gaps: list[str] = []
        self._host: HostInfo | None = None
        if self._keys:
            with self._tolerating_failure():
                self._job, self._absent = self._job_for_this_machine()
                self._host = self._check_host()

    def collect(self, writer: BundleWriter) -> Prefetched:
        if not self._host:
            return Prefetched(self._keys)
        job = self._job
        # Not the directory that builds use, which also has other projects' downloads.
        # This one is kept for the next bundle.
        key = key_of(self._planned.sources.ids(), self._keys)
        downloads = self._prefetcher.directory(job.cache).with_name("bundles") / key[:16]
        work_dir = WorkDir(job.cache, f"{job.plan.recipe.name}-bundle-{job.project_id}")
        with self._tolerating_failure(), work_dir.locked(on_wait=self._note_wait):
            work_dir.empty()
            job = self._job = with_built_needs(job)  # the tool may read their files
            self._prepare(work_dir)
            self._run_steps(StepRunner(job, self._host, work_dir), downloads)
            remove(work_dir.root)
        if self._builds_on != host_arch():
            self.gaps.append(
                f"{self._tool}: downloads that its rules choose by processor (a JDK, a Python), as it ran on "
                f"{host_arch()}; a bundle made on {self._builds_on} has them"
            )
        found = {str(file.relative_to(downloads)): file for file in sorted(downloads.rglob("*"))}
        wanted = re.compile(self._prefetcher.file_names)
        return Prefetched(
            self._keys,
            {
                name: writer.add(file)
                for name, file in found.items()
                if wanted.fullmatch(name) and file.is_file()
            },
        )

    @contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except KitbuildError as error:
            if not self._partial:
                error.hint = f"{error.hint} {_PARTIAL}"
                raise
            cause = " ".join(error.message.split())
            self.gaps.append(f"{self._tool}: some or all of its downloads, because {cause}")

    def _job_for_this_machine(self) -> tuple[Job, list[str]]:
        """The target's sources, and its steps up to the last one of the kind, with this machine's tools.

        Also returns the host files that the prepared tree should have, and that are not here.
        """
        request = replace(self._planned.request, locked=False, write_lock=False)
        job = Job.resolve(request, self._planned.reporter)
        build = job.plan.recipe.build
        last = max((number for number, step in enumerate(build, 1) if step.kind == self._kind), default=0)
        if not last:
            message = f"the recipe runs no {self._tool} on {host_arch()}"
            raise HostError(message, "Create the bundle on the architecture that will build.")
        absent = job.absent_sources()
        job = job.without_sources(absent)
        # No cross compiler is needed to fetch.
        job = job.with_plan(job.plan.with_recipe(build=build[:last], verify=[])._replace(arch=host_arch()))
        return job, [f"source {name}" for name in absent] + [
            each.entry.copy
            for each in Preparer(job).operations
            if isinstance(each.entry, Copy) and each.host_files and not each.host_files.index()
        ]

    def _check_host(self) -> HostInfo:
        """Requires the tools that the steps run, and not what only the real build needs."""
        job = self._job
        host = inspect_host(job)
        implied = [
            need for step in job.plan.recipe.build for need in steps.kind_of(step).required_tools(step)
        ]
        names = {host.toolchain.tool_name(need.tool) for need in implied}
        requirements.require_all(
            [
                each
                for each in host.findings
                if isinstance(each.requirement, ToolRequirement) and each.requirement.tool in names
            ],
            f"fetching {self._tool}'s downloads for {job.plan.recipe.name}",
        )
        if absent := ", ".join(self._absent):
            if "file" not in job.request.waive:
                raise HostError(
                    f"{self._tool} needs the prepared tree, and this machine lacks {absent}",
                    f"Provide these, or run {self._tool} without them with --waive file.",
                )
            self.gaps.append(f"{self._tool}: downloads that depend on {absent}, as it ran without them")
        return host

    def _prepare(self, work_dir: WorkDir) -> None:
        job = self._job
        preparer = Preparer(job)
        with job.cache.scratch() as scratch:
            tree = preparer.source_tree(scratch)
            with job.reporter.task(f"prepare the tree for {self._tool}"):
                for operation in preparer.operations:
                    try:
                        preparer.apply(tree, operation)
                    except PatchError:
                        if not self._absent:
                            raise
                        job.reporter.note(f"left out: {operation.input.label}")
                worktree.write_tree(tree, work_dir.work, work_dir.tree_record)

    def _run_steps(self, runner: StepRunner, downloads: Path) -> None:
        for index, step in enumerate(runner.steps):
            if step.kind == self._kind:
                self._fetch(runner, index, downloads)
                self._try_offline(runner, index, downloads)
                # A later script may use what this step builds; a step of its kind would build that itself.
                later = runner.steps[index + 1 :]
                if all(each.kind == self._kind or not steps.kind_of(each).reads_work_dir for each in later):
                    continue
            try:
                with runner.context(index) as context:
                    runner.run(index, context)
            except BuildError as error:
                raise BuildError(
                    f"{error.message}, and it has to run before {self._tool} can fetch",
                    "Fix the cause, or create the bundle on a machine that can run the step.",
                    **error.details,
                ) from error

    def _fetch(self, runner: StepRunner, index: int, downloads: Path) -> None:
        name = runner.names[index]
        with runner.context(index, f"fetch for {name}") as context:
            status = self._prefetcher.fetch(runner.steps[index], context, downloads)
            if not status.ok:
                message = f"{self._tool} cannot fetch what step '{name}' needs: it {status}"
                raise SourceError(
                    message, "Fix the cause, or add a mirror.", **runner.failure_details(index, context)
                )

    def _try_offline(self, runner: StepRunner, index: int, downloads: Path) -> None:
        """Fetches again from the collected files alone, to verify that they are complete."""
        name, prefix = runner.names[index], _NO_NETWORK if _can_disable_network() else []

        def without_network(launch: Launch) -> ExitStatus:
            return runner.launcher.launch(launch._replace(argv=[*prefix, *launch.argv]))

        with runner.context(index, f"try {name} offline") as context:
            offline = replace(context, offline=True, launch=without_network)
            if not self._prefetcher.fetch(runner.steps[index], offline, downloads).ok:
                message = f"step '{name}' fetches something that a bundle cannot contain"
                raise SourceError(
                    message, self._prefetcher.offline_hint, **runner.failure_details(index, context)
                )
        if not prefix:
            self.gaps.append(
                f"step '{name}': what {self._tool}'s rules fetch with git or pip, if any; "
                "`unshare -cn` does not work here, so that is untested"
            )

    def _note_wait(self) -> None:
        self._job.reporter.note(f"waiting for another bundle of {self._job.plan.recipe.name}")


def _can_disable_network() -> bool:
    try:
        return process.capture([*_NO_NETWORK, "true"]).status == 0
    except HostError:
        return False
