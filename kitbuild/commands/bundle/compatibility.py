"""Checks that a bundle contains everything that a build fetches. Other differences are accepted."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping

from kitbuild.commands.bundle import dependencies
from kitbuild.commands.bundle.archive import BundleReader
from kitbuild.commands.bundle.contents import Contents
from kitbuild.core.arch import host_arch
from kitbuild.core.errors import SourceError, UsageError
from kitbuild.engine.job import Job
from kitbuild.sources import pin_keys
from kitbuild.sources.lock import Pin


def part_for(bundle: BundleReader, job: Job, top: Job) -> BundleReader:
    """The part of the bundle that is for `job`, which is `top` or one of its needs."""
    contents, subject = bundle.contents, f"the bundle {bundle.path}"
    again = f"create one for this build: {_command(top)}"
    # The bundle of a stack can also build one of its needs alone.
    named = [each for each in (contents, *contents.needs) if each.recipe == job.plan.recipe.name]
    if not named:
        problem = f"not {top.plan.recipe.name}" if job is top else f"without its need {job.plan.recipe.name}"
        message = f"{subject} was created for the recipe {contents.recipe}, {problem}"
        raise UsageError(message, f"Give the right bundle, or {again}")
    options = dependencies.chosen_options(job.plan)
    return bundle.part(max(named, key=lambda each: each.options == options))


def require_compatible(bundle: BundleReader, job: Job, wanted: Collection[str]) -> None:
    """`wanted` are the sources that the bundle has to supply."""
    contents, plan, subject = bundle.contents, job.plan, f"the bundle {bundle.path}"
    again = f"create one for this build: {_command(job)}"
    if contents.target != plan.arch:
        message = f"{subject} was created for the target {contents.target}, not {plan.arch}"
        raise UsageError(message, f"Build for {contents.target}, or {again}")
    missing = ", ".join(_missing(contents, job, wanted))
    if not missing:
        return
    options = dependencies.chosen_options(plan)
    if contents.options != options:
        raise UsageError(
            f"{subject} was created with {_shown(contents.options)}, and this build has {_shown(options)}; "
            f"it lacks {missing}",
            f"Build with the bundle's options, or {again}",
        )
    cause = "another version of the recipe"
    if contents.host != host_arch():
        cause = f"a build on {contents.host}, and this host is {host_arch()}"
    raise UsageError(
        f"{subject} was created for {cause}; it lacks {missing}", f"On a machine with network access, {again}"
    )


def require_same_pins(bundle: BundleReader, job: Job, names: Collection[str]) -> None:
    lock = job.sources.lock
    for name in names:
        source = bundle.contents.pinned[name]
        pin = lock.pin(name, source.request)
        if pin and not pin.agrees_with(source.pin):
            raise SourceError(
                f"source {name}: {lock.path} pins {_pin(pin)}, "
                f"and the bundle {bundle.path} contains {_pin(source.pin)}",
                "Use the lock file that the bundle was created with, or create a bundle with this lock file. "
                "Without a lock file, the bundle's pins are used.",
                source=name,
            )


def _missing(contents: Contents, job: Job, wanted: Collection[str]) -> list[str]:
    missing = [f"source {name}" for name in wanted if not _has_source(contents, job, name)]
    bundled = {packages.need for packages in contents.packages if contents.host == host_arch()}
    missing += [
        f"the packages of {need.label}"
        for need in dependencies.installations(job.plan)
        if need.is_known and (need.requirements or need.project) and need.key not in bundled
    ]
    return missing + [
        f"the downloads of step '{name}'"
        for kind, prefetched in contents.prefetched.items()
        for key, name in dependencies.prefetching_steps(job.plan, kind).items()
        if key not in prefetched.steps
    ]


def _has_source(contents: Contents, job: Job, name: str) -> bool:
    if name in contents.replaced:
        return contents.replaced[name].definition == dependencies.definition(job.plan.recipe.sources[name])
    pinned = contents.pinned.get(name)
    request = dependencies.source_request(job.plan, name) or {}
    return pinned is not None and (
        pin_keys.same_but_for_credentials(job.plan.secrets.public_urls(pinned.request), request)
        or pinned.pin.agrees_with(job.sources.origins[name].declared_pin())
    )


def _command(job: Job) -> str:
    top = job.request.part_of
    options = top.secrets().public_options(top.options) if top else dependencies.chosen_options(job.plan)
    words = ["kitbuild", "bundle", (top or job.request).recipe, *_flags(options)]
    words += ["--target", job.plan.arch, *(["--host", host_arch()] if job.plan.arch != host_arch() else [])]
    return shlex.join([*words, "--to", "FILE"])


def _flags(options: Mapping[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in ("-o", f"{name}={value}")]


def _shown(options: Mapping[str, str]) -> str:
    return " ".join(_flags(options)) or "the default options"


def _pin(pin: Pin) -> str:
    submodules = ", ".join(f"{path} at {commit[:12]}" for path, commit in pin.submodules.items())
    return (pin.commit or pin.sha256) + (f" ({pin.file or submodules})" if pin.file or submodules else "")
