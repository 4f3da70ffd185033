"""The `define` step."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from kitbuild.core.files import key_of, write_atomically
from kitbuild.core.process import ExitStatus
from kitbuild.recipe.model import DefineStep
from kitbuild.runtime.context import StepContext
from kitbuild.steps.kind import StepKind


class DefineKind(StepKind[DefineStep]):
    """Defines preprocessor macros for the later steps.

    Example: {define: {ANSWER: 42}}
    Effect: echo ANSWER | $CC $CPPFLAGS -E - | grep -x 42
    """

    reads_work_dir = False

    def survives_kill(self, step: DefineStep) -> bool:
        return True

    def extend_env(self, step: DefineStep, env: dict[str, str]) -> None:
        flags = _flags(step)
        if any(shlex.quote(flag) != flag for flag in flags):
            # No escaping of quotes or spaces works for both `$CPPFLAGS` in bash and `$(CPPFLAGS)` in make.
            file = _response_file(step, env)
            flags = [f"@{file}"]
            if len(str(file).split()) > 1:  # the path has a space too, so use a header found through CPATH
                flags = ["-include", f"{file.name}.h"]
                env["CPATH"] = os.pathsep.join(filter(None, [str(file.parent), env.get("CPATH")]))
        env["CPPFLAGS"] = " ".join([env["CPPFLAGS"], *flags]).strip()

    def run(self, step: DefineStep, context: StepContext) -> ExitStatus:
        flags = _flags(step)
        quoted = (flag.replace("\\", "\\\\").replace('"', '\\"') for flag in flags)
        file = _response_file(step, context.env)
        file.write_bytes(os.fsencode("".join(f'"{flag}"\n' for flag in quoted)))
        header = file.with_suffix(".h")
        if not header.exists():  # named by its checksum; a new timestamp would recompile everything
            lines = (f"#define {name} {value or 1}\n" for name, value in step.define.items())
            write_atomically(header, os.fsencode("".join(lines)))
        context.log_line(shlex.join(flags))
        return ExitStatus(0)


def preprocessor_flags(env: dict[str, str]) -> list[str]:
    """`$CPPFLAGS` as separate arguments, for a build system that cannot read response files."""
    flags = []
    for word in env["CPPFLAGS"].split():
        flags += shlex.split(os.fsdecode(Path(word[1:]).read_bytes())) if word.startswith("@") else [word]
    return flags


def _flags(step: DefineStep) -> list[str]:
    return [f"-D{name}={value}" if value else f"-D{name}" for name, value in step.define.items()]


def _response_file(step: DefineStep, env: dict[str, str]) -> Path:
    return Path(env["HOME"], f"macros-{key_of(step.define)[:12]}")
