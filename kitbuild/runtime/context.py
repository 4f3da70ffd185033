"""What a build step or a check is given to run its commands with."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.events import Task
from kitbuild.core.redaction import redact

# (command, more directories that it may write to, its directory) -> the command to run in its place
Confinement = Callable[[Sequence[str], Sequence[Path], Path], Sequence[str]]


@dataclass
class StepContext:
    """One step's or check's surroundings. `env` holds the built-in variables too, such as OUT and ARCH."""

    cwd: Path
    env: dict[str, str]
    log: Path
    task: Task
    cache: Cache
    scratch: Path  # private and empty
    variables: Mapping[str, str] = field(default_factory=dict)  # the options that its script reads
    deadline: float | None = None  # on the monotonic clock
    offline: bool = False
    compiler_caches: bool = True
    mark: str = ""
    confine: Confinement | None = None
    plain_path: str = ""  # PATH with the compilers themselves, not the launchers that add ccache
    on_output: Callable[[bytes], None] | None = None
    patched: Sequence[str] = ()  # the files that patches changed, by their paths in the work directory

    @property
    def runner(self) -> list[str]:
        """The emulator's command for programs of the target; empty when they run natively."""
        return shlex.split(self.env.get("RUNNER", ""))

    def script(self, text: str) -> list[str]:
        """The command that runs a recipe's script. Values arrive as arguments, so they are never code."""
        # On the script's own first line, so that bash's line numbers are the script's.
        prologue = "".join(f"{name}=$1; shift; " for name in self.variables)
        return ["bash", "-euo", "pipefail", "-c", prologue + text, "run", *self.variables.values()]

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        writable: Sequence[Path] = (),
        on_output: Callable[[bytes], None] | None = None,
    ) -> process.ExitStatus:
        """Runs a command into the log, with `env` added. The log gets the command's output alone."""
        command: Sequence[str] = [str(argument) for argument in argv]
        cwd = cwd or self.cwd
        if self.confine:
            command = self.confine(command, writable, cwd)
        return process.run_logged(
            command,
            cwd=cwd,
            env={**self.env, **(env or {})},
            log=self.log,
            timeout=max(self.deadline - time.monotonic(), 0.001) if self.deadline else None,
            on_output=on_output or self.on_output,
            mark=self.mark,
            private=self.variables,
        )

    def say(self, line: str) -> None:
        """Adds a line of kitbuild's own to the log."""
        with open(self.log, "ab") as file:
            file.write(redact(line).encode(errors="surrogateescape") + b"\n")
