"""The base class of the kinds of check."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, TypeVar

from kitbuild.checks.outcome import Outcome
from kitbuild.recipe.model import Check
from kitbuild.runtime.context import StepContext
from kitbuild.runtime.kind import CommandKind

C = TypeVar("C", bound=Check)


class CheckKind(CommandKind[C], ABC):
    """The implementation of one kind of check."""

    runs_programs: ClassVar[bool] = False  # so a cross build needs an emulator

    def build_tools(self, check: C) -> list[str]:
        """The tools that `add_to_kit` runs. A host that only verifies needs none of them."""
        return []

    def add_to_kit(self, check: C, kit: Path, context: StepContext) -> None:
        """Adds files to a new kit, so that the check can run on a host without a compiler."""

    @abstractmethod
    def run(self, check: C, kit: Path, context: StepContext) -> Outcome:
        """Runs the check. It must not write into the kit."""

    def timing(self, check: C, kit: Path) -> Callable[[StepContext], Outcome] | None:
        """A separate run that only gives figures. It starts after all checks of the kit have passed."""
        return None

    def figure_names(self, check: C) -> list[str]:
        """The figures that `run` gives."""
        return []

    def lower_is_better(self, check: C, figure: str) -> bool:
        return False
