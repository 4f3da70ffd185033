"""Pins the Python packages that steps install, so that they are in the cache key and the lock file."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from kitbuild import checks, steps
from kitbuild.core.arch import host_arch
from kitbuild.core.errors import SourceError
from kitbuild.core.files import key_of, read_cached_json, write_json
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Input
from kitbuild.engine.prepare import Preparer
from kitbuild.formats import wheels
from kitbuild.host import tools
from kitbuild.host.toolchain import Toolchain
from kitbuild.kit.manifest import PackageRecord, is_shipped_wheel
from kitbuild.recipe.model import Recipe
from kitbuild.recipe.variables import placeholders_in, strip_work_prefix
from kitbuild.runtime import pyproject, venvs
from kitbuild.runtime.kind import PythonEnv
from kitbuild.runtime.pip import OWN_PIP, Distribution
from kitbuild.runtime.wheelhouse import Pinned, Wheelhouse, minor_version, project_name, requirements_in
from kitbuild.sources.lock import PackagePins


class _Installer(NamedTuple):
    """A step that installs packages which can be pinned."""

    number: int
    name: str
    env: PythonEnv


def installers(recipe: Recipe) -> Iterator[_Installer]:
    for number, (name, step) in enumerate(zip(steps.names(recipe.build), recipe.build)):
        env = steps.kind_of(step).python_env(step)
        listed = requirements_in(env.install) if env else []
        if env and (listed or env.project) and all(map(_can_be_pinned, listed)):
            yield _Installer(number, name, env)


def _can_be_pinned(requirement: str) -> bool:
    """Not a path in the build, nor the address of a repository."""
    is_file = Distribution.of(re.split(r"[?#; ]", requirement.rpartition("/")[2])[0])
    return not placeholders_in(requirement) and ("://" not in requirement or is_file is not None)


def makes_wheels(recipe: Recipe) -> bool:
    """As far as the recipe shows."""
    environments = [
        *(steps.kind_of(step).python_env(step) for step in recipe.build),
        *(checks.kind_of(check).python_env(check) for check in recipe.verify),
    ]
    copied = [f"{each.to}/{each.copy}".lstrip("/") for each in recipe.artifacts]
    return any(env and (env.project or env.wheel) for env in environments) or any(
        map(is_shipped_wheel, copied)
    )


def waits_for_wheels(job: Job) -> bool:
    """Whether its packages can be pinned only after its needs are built."""
    unbuilt = [need for name, need in job.needs.items() if name not in job.kits]
    return any(installers(job.plan.recipe)) and any(makes_wheels(need.plan.recipe) for need in unbuilt)


def default_python(toolchain: Toolchain) -> str:
    tool = toolchain.find("python3")
    version = tools.version_in(toolchain.version_text(tool)) if tool else ""
    return minor_version(version) or "{}.{}".format(*sys.version_info)


class StepPackages:
    """The packages of one job's steps. `python` and `arch` are those of another host that will build."""

    def __init__(self, toolchain: Toolchain, python: str = "", arch: str = "") -> None:
        self._toolchain, self._python, self._arch = toolchain, python, arch or host_arch()
        self.pinned: dict[int, Pinned] = {}  # by the step's index

    def inputs(self, preparer: Preparer, *, fetch: bool, update: bool = False) -> list[Input]:
        """Pins what has no pin. Without `fetch`, such a list gets an empty key."""
        found = []
        for step in installers(preparer.job.plan.recipe):
            pinned = self.pinned.get(step.number) or self._pin(step, preparer, fetch, update)
            if pinned and fetch:
                self.pinned[step.number] = pinned
            unknown = "unpinned" if fetch or _only_warns(step, preparer.job) else ""
            found.append(Input("packages", step.name, key_of(pinned.wheelhouse.pins) if pinned else unknown))
        return found

    def records(self) -> list[PackageRecord]:
        names = steps.names(self._toolchain.plan.recipe.build)
        return [
            PackageRecord(names[number], file, sha256)
            for number, each in self.pinned.items()
            for file, sha256 in each.wheelhouse.pins.items()
        ]

    def _pin(self, step: _Installer, preparer: Preparer, fetch: bool, update: bool) -> Pinned | None:
        job = preparer.job
        declared = _project_requirements(step.env.project, preparer, fetch) if step.env.project else []
        python = minor_version(step.env.python) or self._python or default_python(self._toolchain)
        if declared is None:  # most edits of a source do not change them
            last = job.sources.lock.package_pins_of(step.name, python, self._arch, _options_key(job))
            return Pinned([], Wheelhouse(job.cache, python, self._arch, [], last), []) if last else None
        install = requirements_in([*step.env.install, *declared])
        requirements, from_needs = with_wheels_of_needs(install, job)
        wanted = Wheelhouse.of(job.cache, python, self._arch, requirements)
        found = self._find_pins(step, wanted, job, fetch, update) if requirements else wanted
        return Pinned(install, found, from_needs) if found else None

    def _find_pins(
        self, step: _Installer, wanted: Wheelhouse, job: Job, fetch: bool, update: bool
    ) -> Wheelhouse | None:
        request, lock, secrets = job.request, job.sources.lock, job.plan.secrets
        options = _options_key(job)
        entry = PackagePins(
            step.name, options, wanted.python, wanted.arch, secrets.public(wanted.requirements), {}
        )
        if not update and (pins := lock.package_pins(entry)):
            return wanted._replace(pins=pins)
        may_reuse = request.bundle or (request.offline and not request.locked)
        found = wanted.remembered() if may_reuse and not update else None
        if not fetch:
            return found
        if not found and (request.locked or request.offline):
            problem = (
                f"{lock.path} has no pins for the packages of step '{step.name}' on Python {wanted.python}"
            )
            hint = "Run `kitbuild lock` with the same recipe, options and Python."
            if not _only_warns(step, job):
                raise SourceError(
                    f"{'--locked was given' if request.locked else 'offline'}, but {problem}", hint
                )
            job.reporter.warn(f"{problem}. {hint}")
            return None
        if not found:
            with job.reporter.task(f"fetch the packages of {step.name}") as task:
                found = wanted.resolve(self._own_pip(step.env.python or self._python, wanted))
                task.outcome = f"{len(found.pins)} pinned"
        if request.write_lock and not request.locked:
            lock.save_package_pins(entry.with_files(found.pins))
        return found

    def _own_pip(self, python: str, wanted: Wheelhouse) -> list[str]:
        """A pip that runs on the step's Python knows this host's glibc, and can build sdists."""
        tool = self._toolchain.find(venvs.requirement(python).tool) if wanted.arch == host_arch() else None
        return [*OWN_PIP, "--python", tool.path] if tool and venvs.own_pip_supports(wanted.python) else []


def _only_warns(step: _Installer, job: Job) -> bool:
    """The lock files and bundles of kitbuild 0.1 have no pins for `venv` steps, and must keep working."""
    return not step.env.project and (job.request.locked or job.request.offline)


def _options_key(job: Job) -> str:
    return key_of(job.plan.secrets.public_options(job.plan.build_options))[:16]


def _project_requirements(directory: str, preparer: Preparer, fetch: bool) -> list[str] | None:
    """Reads them from the prepared tree, once for each tree. None if that would need a fetch."""
    job, path = preparer.job, strip_work_prefix(directory)
    sources = job.sources.ids() if fetch else job.sources.known_ids()
    kits = [kit.manifest.files_id for kit in job.kits.values()]
    key = key_of(path, sources, kits, [each.input for each in preparer.operations])
    memo = job.cache.area("digests") / f"build-requirements-{key[:32]}"
    if (known := read_cached_json(memo)) is not None or not fetch:
        return known  # type: ignore[no-any-return]
    with job.cache.scratch() as scratch, job.cache.scratch() as project:
        tree = preparer.trial_tree(scratch)
        for directory in {os.path.dirname(name) for name in tree.below(tree.resolve(path) or path)}:
            (project / directory).mkdir(parents=True, exist_ok=True)  # `backend-path` must exist
        for name in pyproject.FILES:
            if (file := tree.resolve(os.path.normpath(f"{path}/{name}"))) and file in tree.nodes:
                (project / name).write_bytes(tree.read(file))
        found = pyproject.build_requirements(project)
    write_json(memo, found)
    return found


def with_wheels_of_needs(install: list[str], job: Job) -> tuple[list[str], list[str]]:
    """Replaces the packages that needs provide with what their wheels depend on. Also returns the wheels."""
    provided = {
        project_name(os.path.basename(path).partition("-")[0]): (name, path)
        for name in reversed(job.plan.all_needs)  # so that the nearest need wins
        for path in (job.kits[name].manifest.files if name in job.kits else ())
        if is_shipped_wheel(path)
    }
    waiting, requirements, used = list(install), [], []
    for requirement in waiting:
        name, path = provided.get(project_name(requirement), ("", ""))
        if not name:
            requirements.append(requirement)
        elif f"{name}/{path}" not in used:
            used.append(f"{name}/{path}")
            waiting += wheels.dependencies(job.kits[name].path / path)
    return requirements, used
