"""Every failure that kitbuild explains, with its exit code."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any, ClassVar


class KitbuildError(Exception):
    """`message` names the cause, `hint` the next action; `details` go into the JSON report."""

    exit_code: int = 1
    kind: ClassVar[str] = "error"

    def __init__(self, message: str, hint: str = "", **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.details = details

    def __str__(self) -> str:
        return self.message  # which a caller may have added to

    def report(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "exit_code": self.exit_code,
            "message": self.message,
            "hint": self.hint,
            **self.details,
        }


class BuildError(KitbuildError):
    exit_code = 1
    kind = "build"


class UsageError(KitbuildError):
    exit_code = 2
    kind = "usage"


class FlagError(UsageError):
    """A wrong value for a flag. `problem` is kept apart, so that a nightly file can name its own key."""

    def __init__(self, flag: str, problem: str, hint: str) -> None:
        super().__init__(f"{flag}: {problem}", hint)
        self.flag, self.problem = flag, problem


class RecipeError(UsageError):
    kind = "recipe"


class HostError(KitbuildError):
    exit_code = 3
    kind = "host"


class SourceError(KitbuildError):
    exit_code = 4
    kind = "source"


class PatchError(KitbuildError):
    exit_code = 5
    kind = "patch"


class VerifyError(KitbuildError):
    exit_code = 6
    kind = "verify"


def nearest(name: str, valid: Iterable[str]) -> str:
    """A hint for a misspelt name."""
    names = sorted(valid)
    close = difflib.get_close_matches(name, names, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Valid here: {', '.join(names)}." if names else "There are none."
