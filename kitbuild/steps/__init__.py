"""The kinds of build step. Each is a module with the members of `Kind`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import Step, ToolRequirement
from kitbuild.runtime.context import StepContext
from kitbuild.steps import bazel, cmake, define, run, venv


class Kind(Protocol):
    def title(self, step: Any) -> str:
        """The name of a step that the recipe leaves unnamed."""

    def needs(self, step: Any) -> list[ToolRequirement]:
        """The host tools that it implies. `$CC` and `$CXX` stand for the compilers."""

    def survives_kill(self, step: Any) -> bool:
        """Whether it can go on from whatever a hard kill left."""

    def extend(self, step: Any, env: dict[str, str]) -> None:
        """Changes the environment of later steps. Called whether or not the step runs again."""

    def run(self, step: Any, context: StepContext) -> ExitStatus: ...


_KINDS: dict[str, Kind] = {"run": run, "define": define, "cmake": cmake, "bazel": bazel, "venv": venv}


def kind_of(step: Step) -> Kind:
    return _KINDS[step.kind]


def insist_on_dir(build: Iterable[Step], work: Path) -> None:
    """Refuses, before any step runs, a work directory that a later one could not use."""
    if any(kind_of(step) is bazel for step in build):
        bazel.require_plain_path(work)
