"""Describes what a plan fetches, with keys that are the same on every machine and have no credentials."""

from __future__ import annotations

from typing import NamedTuple

from msgspec.structs import replace

from kitbuild import checks, steps
from kitbuild.core.files import key_of
from kitbuild.core.stored_keys import masked_for_key
from kitbuild.engine.keys import key_fields
from kitbuild.recipe.model import GitSource, PathSource, Source
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.variables import for_display, placeholders_in
from kitbuild.runtime.wheelhouse import minor_version, requirements_in
from kitbuild.sources.kinds import origin_of
from kitbuild.sources.origin import Target
from kitbuild.sources.pin_keys import PinKey


class Installation(NamedTuple):
    """A step or check that installs Python packages."""

    label: str
    python: str  # empty for the host's python3
    install: list[str]
    directory: str | None  # where a step runs; None for a check
    project: str  # the directory of the project that it builds

    @property
    def requirements(self) -> list[str]:
        return requirements_in(self.install)

    @property
    def is_known(self) -> bool:
        """Whether the requirements are known before the build runs."""
        return not any(map(placeholders_in, self.requirements))

    @property
    def key(self) -> str:
        return key_of(
            self.python, masked_for_key(sorted(for_display([*self.install, *filter(None, [self.project])])))
        )


def installations(plan: Plan) -> list[Installation]:
    build, verify = plan.recipe.build, plan.recipe.verify
    environments = [
        *(
            (f"step '{name}'", steps.kind_of(step).python_env(step), step.directory)
            for name, step in zip(steps.names(build), build)
        ),
        *(
            (f"check '{name}'", checks.kind_of(check).python_env(check), None)
            for name, check in zip(checks.names(verify), verify)
        ),
    ]
    return [
        Installation(label, minor_version(env.python), env.install, directory, env.project)
        for label, env, directory in environments
        if env and env.needs_packages
    ]


def prefetching_steps(plan: Plan, kind: str) -> dict[str, str]:
    """The names of the steps of one kind, by the key of their downloads."""
    build, prefetcher = plan.recipe.build, steps.prefetchers()[kind]
    return {prefetcher.key(step): name for name, step in zip(steps.names(build), build) if step.kind == kind}


def source_request(plan: Plan, name: str) -> PinKey | None:
    """The key of a source's pin, ignoring any override. None for a `path` source."""
    return plan.secrets.public_urls(origin_of(name, plan.recipe.sources[name], Target(plan.arch)).pin_key)


def definition(source: Source) -> str:
    if isinstance(source, GitSource) and not source.submodules:  # `false` only turns a warning off
        source = replace(source, submodules=None)
    return key_of(source.kind if isinstance(source, PathSource) else masked_for_key(key_fields(source)))


def chosen_options(plan: Plan) -> dict[str, str]:
    return plan.secrets.public_options(plan.chosen)
