"""The base class of step kinds and check kinds, which declare what they need before anything runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from kitbuild.recipe.model import Command, ToolRequirement
from kitbuild.recipe.variables import for_display

C = TypeVar("C", bound=Command)


class PythonEnv(NamedTuple):
    """A virtual environment that a step or check creates. Bundles and images provide its packages."""

    python: str  # empty for the host's python3
    install: list[str]
    needs_packages: bool
    wheel: str = ""  # the pattern of the kit's own wheel that it tests
    project: str = ""  # the directory of the project that it builds, whose requirements are installed too


class CommandKind(Generic[C]):
    """One kind of step or check. A subclass's docstring ends with an example, which the tests run."""

    def title(self, command: C) -> str:
        """The default name of an entry that has no `name`."""
        return command.kind

    def required_tools(self, command: C) -> list[ToolRequirement]:
        """The host tools that it runs. `$CC`, `$CXX` and `$AR` stand for the toolchain's."""
        return []

    def python_env(self, command: C) -> PythonEnv | None:
        return None


def distinct_names(titles: Sequence[str]) -> list[str]:
    """The names of a recipe's steps or checks. Duplicate names get their position as a suffix."""
    names = for_display(list(titles))
    return [name if names.count(name) == 1 else f"{name} {number}" for number, name in enumerate(names, 1)]
