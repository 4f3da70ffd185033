"""Makes the standard streams safe to use when they are closed, or when their reader has gone."""

from __future__ import annotations

import io
import os
import select
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Outlet(io.FileIO):
    """Standard output or standard error. After a failed write, it keeps the error and discards all output."""

    error: OSError | None = None

    def write(self, data: ReadableBuffer, /) -> int:
        if not self.error:
            try:
                # Another program may have made the stream non-blocking. A full one must not lose output.
                while (written := super().write(data)) is None:
                    select.select([], [self], [])
                return written
            except OSError as error:
                self.error = error
        return memoryview(data).nbytes


def open_closed_streams() -> None:
    """Opens /dev/null for each closed stream. Otherwise a lock or a log would get the stream's number."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def guard() -> Outlet:
    """Replaces `sys.stdout` and `sys.stderr` with streams that never raise. Returns the former's outlet."""
    open_closed_streams()
    output = Outlet(1, "w", closefd=False)
    sys.stdout = _text_stream(output, sys.stdout)
    sys.stderr = _text_stream(Outlet(2, "w", closefd=False), sys.stderr)
    return output


def _text_stream(outlet: Outlet, original: TextIO | None) -> TextIO:
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(outlet), encoding, "backslashreplace", line_buffering=True)
