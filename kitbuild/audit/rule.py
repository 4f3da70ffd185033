"""The base class of the audit's rules, with what a rule gets and what it reports."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kitbuild.audit.build_paths import BuildPaths
from kitbuild.audit.contents import Contents
from kitbuild.audit.loader import Loader
from kitbuild.recipe.model import Requirement
from kitbuild.runtime.loads import Load


class Surroundings(NamedTuple):
    """What the rules know apart from the files."""

    build_paths: BuildPaths
    loader: Loader
    requirements: Sequence[Requirement] | None = None  # those for run time; None if there is no recipe
    loads: Sequence[Load] = ()  # the libraries that the checks loaded; empty before they run
    patchelf: str | None = None


class Problem(NamedTuple):
    """One violation of a rule."""

    file: str
    text: str  # completes a sentence that starts with the file's name
    advice: str = ""  # for when it is not repaired
    is_error: bool = False  # the kit is certainly broken
    repair: Callable[[], None] | None = None  # changes the file; may raise RepairFailed


class RepairFailed(Exception):
    """A repair could not be made. The message gives the cause."""


class Rule(ABC):
    """A condition that every kit must meet.

    A subclass's docstring ends with `Example:`, a step that violates it, and `Level:`, the finding's level.
    It may add `Check:`, a check that the violation needs.
    """

    @abstractmethod
    def problems(self, contents: Contents, around: Surroundings) -> Iterable[Problem]:
        """Called for the kit, and then for each of its wheels. It changes nothing itself."""
