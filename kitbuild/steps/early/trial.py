"""The early compilation as a trial, whose failure ends the step only when it is certain."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from kitbuild.core.process import ExitStatus
from kitbuild.runtime.context import StepContext

HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl")
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".C", ".cu", ".s", ".S", ".f", ".F", ".f90", ".F90")
# Not a fatal one: that is a missing header, which the build may yet generate.
_COMPILER_ERROR = re.compile(rb"^.*:\d+: error: .*", re.MULTILINE)


def patched_code(context: StepContext) -> list[str]:
    """The patched sources and headers, by their paths in the work directory."""
    return [path for path in context.patched if path.endswith((*_SOURCES, *HEADERS))]


def compile_first(
    context: StepContext, run: Callable[[], ExitStatus], *, is_final: Callable[[], bool]
) -> ExitStatus:
    """Runs the early compilation. A failure counts when `is_final`: the whole build would meet it too."""
    context.say("Trying the patched files first.")
    start = context.log.stat().st_size
    ended = run()
    if ended.ok or ended.timed_out or is_final():
        return ended
    # In the step's log, this output would pass for the cause of a later failure.
    output, aside = context.log.read_bytes()[start:], context.log.with_suffix(".early")
    aside.write_bytes(output)
    os.truncate(context.log, start)
    context.say(f"That did not work, see {aside}; building in the usual order.")
    if error := _COMPILER_ERROR.search(output):
        said = error[0].decode(errors="replace").strip()
        context.task.warn(f"a patched file does not compile yet, so the build may fail later: {said}")
    return ExitStatus(0)
