"""The base class of the kinds of check."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, TypeVar

from kitbuild.checks.outcome import Outcome
from kitbuild.recipe.model import Check
from kitbuild.runtime.context import StepContext
from kitbuild.runtime.kind import CommandKind

C = TypeVar("C", bound=Check)


class CheckKind(CommandKind[C], ABC):
    """How one kind of check runs."""

    runs_programs: ClassVar[bool] = False  # so a cross build needs an emulator

    def build_tools(self, check: C) -> list[str]:
        """The tools that `add_to_kit` runs. A host that only verifies needs none of them."""
        return []

    def add_to_kit(self, check: C, kit: Path, context: StepContext) -> None:
        """Adds to a new kit what the check needs in order to run on a host with no compiler."""

    @abstractmethod
    def run(self, check: C, kit: Path, context: StepContext) -> Outcome:
        """Must write nothing into the kit."""
