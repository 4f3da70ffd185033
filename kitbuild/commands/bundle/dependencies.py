"""What a plan fetches, in terms that are the same on every machine and hold no credential."""

from __future__ import annotations

from typing import NamedTuple

from kitbuild.core.files import key_of
from kitbuild.core.redaction import redact_data
from kitbuild.engine.check_runner import check_names
from kitbuild.engine.keys import key_fields
from kitbuild.engine.step_runner import step_names
from kitbuild.recipe.model import BazelStep, PathSource, Source, VenvStep, WheelCheck
from kitbuild.recipe.plan import Plan
from kitbuild.recipe.variables import placeholders_in, shown
from kitbuild.runtime.wheelhouse import is_wheel_file, minor_version
from kitbuild.sources.kinds import Setting, origin_of
from kitbuild.sources.lock import Request


class Installation(NamedTuple):
    """A `venv` step, or a `wheel` check that installs."""

    label: str
    python: str  # empty for the host's python3
    install: list[str]
    directory: str | None  # where a step runs; None for a check

    @property
    def requirements(self) -> list[str]:
        return sorted({entry for entry in self.install if not is_wheel_file(entry)})

    @property
    def is_known(self) -> bool:
        """Whether the requirements can be told before the build runs."""
        return not any(map(placeholders_in, self.requirements))

    @property
    def key(self) -> str:
        return key_of(self.python, redact_data(sorted(shown(self.install))))


def installations(plan: Plan) -> list[Installation]:
    steps = [
        Installation(f"step '{name}'", minor_version(step.venv.python), step.venv.install, step.directory)
        for name, step in zip(step_names(plan), plan.recipe.build)
        if isinstance(step, VenvStep) and step.venv.install
    ]
    checks = [
        Installation(f"check '{name}'", minor_version(check.wheel.python), check.wheel.install, None)
        for name, check in zip(check_names(plan), plan.recipe.verify)
        if isinstance(check, WheelCheck) and (check.wheel.install or check.wheel.run)
    ]
    return [*steps, *checks]


def bazel_steps(plan: Plan) -> dict[str, str]:
    """Step names by key. `args` are left out: they name this host's directories more often than a download."""
    return {
        key_of(redact_data(shown([step.directory, step.bazel.targets, step.bazel.defines]))): name
        for name, step in zip(step_names(plan), plan.recipe.build)
        if isinstance(step, BazelStep)
    }


def source_request(plan: Plan, name: str) -> Request | None:
    """None for a `path` source."""
    return origin_of(name, plan.recipe.sources[name], Setting(plan.directory, plan.arch, ())).request


def definition(source: Source) -> str:
    return key_of(source.kind if isinstance(source, PathSource) else redact_data(key_fields(source)))


def chosen_options(plan: Plan) -> dict[str, str]:
    return dict(redact_data(plan.chosen))
