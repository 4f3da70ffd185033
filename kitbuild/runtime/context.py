"""The context in which a build step or a check runs its commands."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kitbuild.core import process
from kitbuild.core.cache import Cache
from kitbuild.core.events import Task
from kitbuild.core.process import ExitStatus
from kitbuild.core.redaction import Secrets
from kitbuild.runtime.wheelhouse import Pinned


class Launch(NamedTuple):
    """One command that a step or check wants to run."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    writable: Sequence[Path]  # more directories that a sandbox must let it write to
    context: StepContext

    def run(self) -> ExitStatus:
        """Runs the command directly on this host, without a sandbox or container."""
        return process.run_logged(
            self.argv,
            cwd=self.cwd,
            env=self.env,
            log=self.context.log,
            timeout=self.context.time_left,
            on_output=self.context.on_output,
            mark=self.context.mark,
            secrets=self.context.log_secrets,
            unmasked=self.context.unmasked_output,
        )


class StepInputs(NamedTuple):
    """What a step's result is made from."""

    key: str = ""  # a checksum of the host's tools, the prepared tree, and the steps up to this one
    patches: int = 0  # how many were applied, also in the needs


@dataclass(frozen=True)
class StepContext:
    """The inputs of one step or check. `env` includes the built-in variables, such as OUT and ARCH."""

    cwd: Path
    env: dict[str, str]
    log: Path
    task: Task
    cache: Cache
    scratch: Path  # a private, empty temporary directory
    variables: Mapping[str, str] = field(default_factory=dict)  # the options that its script reads
    deadline: float | None = None  # on the monotonic clock
    network: bool = False  # allowed in a sandbox or container
    launch: Callable[[Launch], ExitStatus] = field(default_factory=lambda: Launch.run)
    on_output: Callable[[bytes], None] | None = None
    offline: bool = False
    compiler_caches: bool = True
    mark: str = ""  # identifies the processes that it starts
    path_without_ccache: str = ""  # PATH with the compilers themselves, not the wrappers that add ccache
    patched: Sequence[str] = ()  # the files that patches changed, by their paths in the work directory
    inputs: StepInputs = field(default_factory=StepInputs)
    packages: Sequence[Pinned] = ()  # of the steps up to this one
    kit_installed: bool = False  # the kit and its wheels are already installed, as in an image
    secrets: Secrets = field(default_factory=Secrets)  # masked in results, as well as in the log
    unmasked_output: Path | None = None  # gets a copy of what its commands really print

    @property
    def log_secrets(self) -> Secrets:
        """The log also masks every variable with a secret name, since nothing is computed from the log."""
        return self.secrets.including([*self.env.items(), *self.variables.items()])

    @property
    def runner(self) -> list[str]:
        """The emulator's command for programs of the target; empty when they run natively."""
        return shlex.split(self.env.get("RUNNER", ""))

    @property
    def time_left(self) -> float | None:
        return max(self.deadline - time.monotonic(), 0.001) if self.deadline else None

    def script(self, text: str) -> list[str]:
        """The command that runs a recipe's script. Values are passed as arguments, never parsed as code."""
        # The prologue shares the script's first line, so that bash reports the right line numbers.
        prologue = "".join(f"{name}=$1; shift; " for name in self.variables)
        return ["bash", "-euo", "pipefail", "-c", prologue + text, "run", *self.variables.values()]

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        writable: Sequence[Path] = (),
    ) -> ExitStatus:
        """Runs a command with `env` added. Only its output is logged, not the command line."""
        words = [str(argument) for argument in argv]
        return self.launch(Launch(words, cwd or self.cwd, {**self.env, **(env or {})}, writable, self))

    def log_line(self, line: str) -> None:
        """Writes a message from kitbuild to the log."""
        masked = self.log_secrets.mask(line).encode(errors="surrogateescape") + b"\n"
        with open(self.log, "ab") as file:
            file.write(masked)
        if self.on_output:
            self.on_output(masked)
