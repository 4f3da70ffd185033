"""The base class of the kinds of build step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from kitbuild.core.cache import Cache
from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import Step
from kitbuild.runtime.context import StepContext
from kitbuild.runtime.kind import CommandKind

S = TypeVar("S", bound=Step)


class Prefetcher(ABC, Generic[S]):
    """Downloads in advance, for a bundle, the files that a step's tool would download by itself."""

    tool: ClassVar[str]  # its name in messages
    file_names: ClassVar[str]  # a regular expression for the paths that a bundle may contain
    offline_hint: ClassVar[str]  # for downloads that the tool does not cache

    @abstractmethod
    def key(self, step: S) -> str:
        """The cache key of the step's downloads. Bundles store it, so it must be the same on every host."""

    @abstractmethod
    def directory(self, cache: Cache) -> Path:
        """Where a build looks for the files."""

    def count(self, files: Iterable[str]) -> int:
        """The number of downloads among these files."""
        return len(list(files))

    @abstractmethod
    def fetch(self, step: S, context: StepContext, directory: Path) -> ExitStatus:
        """Downloads into `directory`, and compiles nothing."""


class StepKind(CommandKind[S], ABC):
    """The implementation of one kind of step.

    After its `Example:`, a subclass's docstring has `Effect:`, a script that succeeds only after the example
    has run, and `Failure:`, a step of this kind that must fail.
    """

    prefetcher: Prefetcher[S] | None = None
    reads_work_dir: ClassVar[bool] = True  # if not, a bundle can run it without the steps before it

    def preflight(self, step: S, work: Path) -> None:
        """Called before any step runs. Raises an error if this step cannot run in the work directory."""

    def survives_kill(self, step: S) -> bool:
        """Whether the step can safely resume from the files left after a SIGKILL."""
        return False

    def extend_env(self, step: S, env: dict[str, str]) -> None:
        """Changes the environment of later steps. Called whether or not the step runs again."""

    @abstractmethod
    def run(self, step: S, context: StepContext) -> ExitStatus: ...
