"""Packs and unpacks the wheels that steps and checks install."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kitbuild.commands.bundle.archive import BundleReader, BundleWriter
from kitbuild.commands.bundle.contents import Blob, Packages
from kitbuild.commands.bundle.dependencies import Installation, installations
from kitbuild.core.arch import host_arch
from kitbuild.core.errors import KitbuildError, SourceError, UsageError
from kitbuild.core.files import locked, remove
from kitbuild.core.redaction import redacted
from kitbuild.engine.graph import with_built_needs
from kitbuild.engine.job import Job
from kitbuild.engine.packages import StepPackages, default_python, installers, waits_for_wheels
from kitbuild.engine.prepare import Preparer
from kitbuild.formats import wheels
from kitbuild.host.toolchain import Toolchain
from kitbuild.recipe.variables import bind, for_display, placeholder, placeholders_in
from kitbuild.runtime.pip import OWN_PIP
from kitbuild.runtime.wheelhouse import Wheelhouse, is_wheel_file
from kitbuild.trees.tree import Tree


class PackageCollector:
    """Downloads the wheels that a plan installs, and adds them to a bundle.

    `python` is the python3 version of the host that will build; empty for this machine's version.
    """

    def __init__(self, job: Job, host: str, python: str, scratch: Path) -> None:
        self._job, self._host, self._python, self._scratch = job, host, python, scratch
        self.gaps: list[str] = []

    def collect(self, writer: BundleWriter) -> list[Packages]:
        found: dict[str, Packages] = {}
        pinned, with_pins = self._pinned(), []
        for need in installations(self._job.plan):
            if need.directory is None:
                self.gaps.append(f"{need.label}: what the built wheel depends on, unless `install` lists it")
            if not need.python and not self._python and (need.requirements or need.project):
                assumed = default_python(self._toolchain)
                self._job.reporter.note(
                    f"{need.label} specifies no Python version, so {assumed} is assumed; "
                    "--python sets another"
                )
            if wheelhouse := pinned.get(need.label):
                files = self._add(wheelhouse, need, writer)
                listed = self._job.plan.secrets.public(wheelhouse.requirements)
                with_pins.append(
                    Packages(need.key, wheelhouse.python, files, [], listed, dict(wheelhouse.pins))
                )
            if not need.is_known:
                self.gaps.append(f"{need.label}: its packages, which are named by a path in the build")
            elif need.key not in found and (not wheelhouse or any(map(is_wheel_file, need.install))):
                found[need.key] = self._collect(need, writer)
        return [*with_pins, *found.values()]

    def _pinned(self) -> dict[str, Wheelhouse]:
        """By the label of the step."""
        if not (names := {each.number: each.name for each in installers(self._job.plan.recipe)}):
            return {}
        job = Job.resolve(self._job.request, self._job.reporter, host_arch=self._host)
        job = with_built_needs(job) if waits_for_wheels(job) else job
        packages = StepPackages(self._toolchain, self._python, self._host)
        packages.inputs(Preparer(job.without_sources(job.absent_sources())), fetch=True)
        return {f"step '{names[number]}'": each.wheelhouse for number, each in packages.pinned.items()}

    def _add(self, wheelhouse: Wheelhouse, need: Installation, writer: BundleWriter) -> dict[str, Blob]:
        with self._job.reporter.task(f"download the packages of {need.label}"):
            directory = self._fill(wheelhouse)
        return {file.name: writer.add(file) for file in sorted(directory.iterdir())}

    def _collect(self, need: Installation, writer: BundleWriter) -> Packages:
        job = self._job
        python = need.python or self._python or default_python(self._toolchain)
        dependencies = self._dependencies(need)
        wheelhouse = Wheelhouse.of(job.cache, python, self._host, [*need.requirements, *dependencies])
        return Packages(need.key, python, self._add(wheelhouse, need, writer), redacted(dependencies))

    def _fill(self, wheelhouse: Wheelhouse) -> Path:
        try:
            return wheelhouse.download()
        except SourceError:
            # A package with no wheel can be built, though only by the same Python on the same architecture.
            interpreter = self._toolchain.find(f"python{wheelhouse.python}")
            if interpreter and self._host == host_arch():
                return wheelhouse.download(own_pip=[*OWN_PIP, "--python", interpreter.path])
            raise

    def _dependencies(self, need: Installation) -> list[str]:
        """The dependencies of a step's wheel files, as far as those files exist before the build."""
        names = []
        for entry in filter(is_wheel_file, need.install):
            file = (
                None
                if need.directory is None
                else self._wheel_file(os.path.join(need.directory, entry), entry)
            )
            if file:
                names += wheels.dependencies(file)
            else:
                self.gaps.append(
                    f"{need.label}: what {for_display(entry)} depends on, unless `install` lists it"
                )
        return names

    def _wheel_file(self, path: str, entry: str) -> Path | None:
        if placeholders_in(entry) == ["WORK"] and entry.startswith(placeholder("WORK")):
            path = bind(entry, {"WORK": "."})
        if placeholders_in(path):
            return None
        if os.path.isabs(path):
            return Path(path) if os.path.isfile(path) else None
        tree = self._tree
        found = tree.resolve(os.path.normpath(path)) if tree else None
        if not tree or not found or found not in tree.nodes or tree.is_dir(found):
            return None
        file = self._scratch / os.path.basename(path)
        file.write_bytes(tree.read(found))
        return file

    @cached_property
    def _tree(self) -> Tree | None:
        """The prepared tree; None if it needs files that only the host that will build has."""
        job = Job.resolve(self._job.request, host_arch=self._host)
        (self._scratch / "tree").mkdir()
        with suppress(KitbuildError):
            preparer = Preparer(job)
            tree = preparer.source_tree(self._scratch / "tree")
            preparer.apply_all(tree)
            return tree
        return None

    @cached_property
    def _toolchain(self) -> Toolchain:
        return Toolchain(self._job.plan)


def require_same_python(bundle: BundleReader, job: Job) -> None:
    """Checks the Python version that the bundle assumed for steps that use this host's python3."""
    for need, packages in _bundled_packages(bundle, job):
        if (
            need.python
            or not job.request.offline
            or not (need.requirements or packages.dependencies or packages.pins)
        ):
            continue
        python = default_python(Toolchain(job.plan))
        if python != packages.python and not _wheelhouse(job, need, packages, python).is_complete():
            raise UsageError(
                f"the bundle {bundle.path} has the packages of {need.label} for Python {packages.python}, "
                f"and this host's python3 is {python}",
                f"Create the bundle again with --python {python}.",
            )


def unpack(bundle: BundleReader, job: Job) -> int:
    """Returns the number of files unpacked. A complete wheelhouse is kept: a build may be reading it."""
    count = 0
    for need, packages in _bundled_packages(bundle, job):
        wheelhouse = _wheelhouse(job, need, packages, packages.python)
        if wheelhouse.pins:
            wheelhouse.remember()
        with (
            locked(job.cache.lock_file(f"wheels-{wheelhouse.directory.name}")),
            job.cache.scratch() as scratch,
        ):
            if wheelhouse.is_complete():
                continue
            for name, blob in packages.files.items():
                bundle.extract(blob, scratch / name)
            remove(wheelhouse.directory)
            wheelhouse.directory.parent.mkdir(exist_ok=True)
            scratch.rename(wheelhouse.directory)
            count += len(packages.files)
    return count


def _bundled_packages(bundle: BundleReader, job: Job) -> list[tuple[Installation, Packages]]:
    wanted = installations(job.plan)
    return [(need, each) for need in wanted for each in bundle.contents.packages if each.need == need.key]


def _wheelhouse(job: Job, need: Installation, packages: Packages, python: str) -> Wheelhouse:
    if packages.pins:
        # The bundle has them without credentials.
        full = {job.plan.secrets.public(each): each for each in need.requirements}
        listed = sorted(full.get(each, each) for each in packages.requirements)
        return Wheelhouse(job.cache, python, host_arch(), listed, packages.pins)
    return Wheelhouse.of(job.cache, python, host_arch(), [*need.requirements, *packages.dependencies])
