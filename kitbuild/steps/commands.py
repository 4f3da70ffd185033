"""What the steps that drive a build system have in common."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from kitbuild.core.errors import BuildError
from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import ToolRequirement
from kitbuild.runtime.context import StepContext


def with_compilers(*tools: str) -> list[ToolRequirement]:
    return [ToolRequirement(tool=tool) for tool in (*tools, "$CC", "$CXX")]


def is_cross(env: Mapping[str, str]) -> bool:
    return env["ARCH"] != env["HOST_ARCH"]


def run(
    context: StepContext,
    argv: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> ExitStatus:
    """Runs a command, and shows it in the log: the recipe does not spell it out."""
    context.log_line(f"$ {shlex.join(argv)}")
    return context.run(argv, env=env, cwd=cwd)


def error(context: StepContext, message: str, hint: str) -> BuildError:
    """An error that kitbuild itself finds while a step runs."""
    context.log_line(f"error: {message}")
    return BuildError(message, hint, log=str(context.log))


def source_dir(context: StepContext, source: str) -> Path:
    directory = Path(context.env["WORK"], source)
    if not directory.is_dir():
        raise error(context, f"there is no source directory '{source}'", "Correct `source`.")
    return directory


def split(context: StepContext, variable: str) -> list[str]:
    """The words of an environment variable, as a shell would see them."""
    try:
        return shlex.split(context.env[variable])
    except ValueError as problem:
        raise error(context, f"cannot read {variable}: {problem}", "Correct its quotes.") from None
