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
    """For a step whose tool downloads files by itself: gets those files ahead of time, for a bundle."""

    tool: ClassVar[str]  # its name in messages
    file_names: ClassVar[str]  # a regular expression for the paths that a bundle may hold
    offline_hint: ClassVar[str]  # for downloads that the tool does not keep

    @abstractmethod
    def key(self, step: S) -> str:
        """Names the step's downloads. Bundles store it, so it must be the same on every host."""

    @abstractmethod
    def directory(self, cache: Cache) -> Path:
        """Where a build looks for the files."""

    def count(self, files: Iterable[str]) -> int:
        """How many downloads these files hold."""
        return len(list(files))

    @abstractmethod
    def fetch(self, step: S, context: StepContext, directory: Path) -> ExitStatus:
        """Downloads into `directory`, and compiles nothing."""


class StepKind(CommandKind[S], ABC):
    """How one kind of step runs."""

    prefetcher: Prefetcher[S] | None = None
    reads_work_dir: ClassVar[bool] = True

    def preflight(self, step: S, work: Path) -> None:
        """Raises, before any step runs, if this one could not run in the work directory."""

    def survives_kill(self, step: S) -> bool:
        """Whether it can resume from whatever a hard kill left."""
        return False

    def extend_env(self, step: S, env: dict[str, str]) -> None:
        """Changes the environment of later steps. Called whether or not the step runs again."""

    @abstractmethod
    def run(self, step: S, context: StepContext) -> ExitStatus: ...
