"""Runs the trial compilation of patched files. It fails the step only if the full build would fail."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from kitbuild.core.process import ExitStatus
from kitbuild.formats.source_files import HEADERS, SOURCES
from kitbuild.runtime.context import StepContext

# Does not match "fatal error": that is a missing header, which the build may still generate.
_COMPILER_ERROR = re.compile(rb"^.*:\d+: error: .*", re.MULTILINE)


def patched_code(context: StepContext) -> list[str]:
    """The patched sources and headers, by their paths in the work directory."""
    return [path for path in context.patched if path.endswith((*SOURCES, *HEADERS))]


def compile_first(
    context: StepContext, run: Callable[[], ExitStatus], *, is_fatal: Callable[[], bool]
) -> ExitStatus:
    """Runs the trial compilation. A failure is ignored unless it is a timeout or `is_fatal` says so."""
    context.log_line("Trying the patched files first.")
    start = context.log.stat().st_size
    ended = run()
    if ended.ok or ended.timed_out or is_fatal():
        return ended
    # In the step's log, this output would look like the cause of a later failure.
    output, trial_log = context.log.read_bytes()[start:], context.log.with_suffix(".early")
    trial_log.write_bytes(output)
    os.truncate(context.log, start)
    context.log_line(f"The trial compilation failed (see {trial_log}). Building in the usual order.")
    if error := _COMPILER_ERROR.search(output):
        message = error[0].decode(errors="replace").strip()
        context.task.warn(f"a patched file does not compile yet, so the build may fail later: {message}")
    return ExitStatus(0)
