"""The base class of the audit's rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.audit.binaries import KitBinary


class AuditedKit(NamedTuple):
    """The kit under audit. Its binaries are read once, for all rules."""

    kit: Path
    binaries: Sequence[KitBinary]
    build_dirs: Sequence[Path]  # these do not exist on another host


class Rule(ABC):
    """A condition that every kit must meet. A subclass's docstring ends with a step that violates it.

    Links are not a rule's concern: collecting the artifacts rejects broken ones and copies outside targets.
    """

    @abstractmethod
    def problems(self, subject: AuditedKit) -> Iterable[str]:
        """One sentence for each violation. Each starts with the name of a file in the kit."""
