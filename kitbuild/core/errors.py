"""The errors that kitbuild reports, with their exit codes."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any, ClassVar


class KitbuildError(Exception):
    """Base class of the errors that are shown to the user.

    `message` names the cause, and `hint` the next action. `details` go into the JSON report.
    """

    exit_code: int = 1
    kind: ClassVar[str] = "error"

    def __init__(self, message: str, hint: str = "", **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.details = details

    def __str__(self) -> str:
        return self.message  # a caller may have extended it

    def report(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "exit_code": self.exit_code,
            "message": self.message,
            "hint": self.hint,
            **self.details,
        }


class BuildError(KitbuildError):
    """A build step failed, or its output is invalid."""

    exit_code = 1
    kind = "build"


class UsageError(KitbuildError):
    """The command line or an input file is invalid."""

    exit_code = 2
    kind = "usage"


class FlagError(UsageError):
    """A flag has an invalid value.

    `problem` omits the flag, so that an error in a nightly file can name the file's key instead.
    """

    def __init__(self, flag: str, problem: str, hint: str) -> None:
        super().__init__(f"{flag}: {problem}", hint)
        self.flag, self.problem = flag, problem


class RecipeError(UsageError):
    """A recipe is invalid."""

    kind = "recipe"


class HostError(KitbuildError):
    """The host lacks something that is needed, such as a tool, a permission or disk space."""

    exit_code = 3
    kind = "host"


class SourceError(KitbuildError):
    """A source cannot be resolved, fetched or unpacked."""

    exit_code = 4
    kind = "source"


class PatchError(KitbuildError):
    """A patch cannot be applied."""

    exit_code = 5
    kind = "patch"


class VerifyError(KitbuildError):
    """A kit failed verification."""

    exit_code = 6
    kind = "verify"


def exit_code_of(interruption: KeyboardInterrupt) -> int:
    """128 plus the signal's number. kitbuild's signal handler sets `number`; Python's own does not."""
    return 128 + int(getattr(interruption, "number", 2))


def spelling_hint(name: str, valid: Iterable[str]) -> str:
    """A hint for a misspelled name: the closest valid name, or else all of them."""
    names = sorted(valid)
    close = difflib.get_close_matches(name, names, n=1)
    if close:
        return f"Did you mean '{close[0]}'?"
    return f"Valid names: {', '.join(names)}." if names else "None are defined."
