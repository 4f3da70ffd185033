"""Shows progress on stderr: as plain lines, and on a terminal also as a live row for each running task."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from kitbuild.core.events import Event, Listener, VerboseListener
from kitbuild.core.report import duration

if TYPE_CHECKING:
    from kitbuild.cli.rows import Painter

_SECONDS_BETWEEN_LINES = 30
_SECONDS_BETWEEN_FRAMES = 0.1
_LABELS = {"done": ("ok", "green"), "failed": ("FAILED", "bold red"), "warning": ("warning", "yellow")}
_ERASE_ROWS = b"\r\x1b[J"
_RESET_COLOUR_AND_CURSOR = b"\x1b[0m\x1b[?25h"

TaskKey = tuple[str, str]  # the names of the kit and the task


@contextmanager
def display(verbose: bool = False) -> Iterator[Listener]:
    live = sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    with closing(_Live() if live else _Plain()) as view:
        yield VerboseListener(view.on_event, view.on_output) if verbose else view.on_event


def shows_results() -> bool:
    """Whether the checks' results are in the progress lines. Otherwise they are in the report on stdout."""
    return sys.stdout.isatty() and sys.stderr.isatty()


class _Plain:
    """Prints events and output as lines, for a pipe or a file."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_line: dict[TaskKey, float] = {}
        self._heading: TaskKey | None = None  # the task whose output may follow without its name
        self._in_line = False  # the last output did not end its line

    def on_event(self, event: Event) -> None:
        with self._lock:
            self._show(event)

    def on_output(self, started: Event, output: bytes) -> None:
        with self._lock:
            if self._heading != _key(started):
                self._print_heading("output", started)
            self._write(output)

    def close(self) -> None:
        pass

    def _show(self, event: Event) -> None:
        if event.kind == "started":
            self._last_line[_key(event)] = 0
            self._print_heading("start", event)
        elif event.kind != "progress":
            self._print_result(event)
        elif event.seconds - self._last_line.get(_key(event), 0) >= _SECONDS_BETWEEN_LINES:
            self._last_line[_key(event)] = event.seconds
            count = f"{event.done}/{event.total} " if event.total else ""
            self._print("", "", _timed(event, count + event.text))

    def _print_heading(self, label: str, event: Event) -> None:
        position = f" (step {event.step} of {event.steps})" if event.step else ""
        self._print(label, "cyan", _name(event) + position)
        self._heading = _key(event)

    def _print_result(self, event: Event) -> None:
        label, style = _LABELS.get(event.kind, ("--", "dim"))
        if event.task:
            self._print(label, style, _timed(event, "" if _is_reported_later(event) else event.text))
        else:
            self._print(label, style, _name(event) + event.text)

    def _print(self, label: str, style: str, text: str) -> None:
        line = f"{self._styled(f'{label:7}', style)} {text}\n".encode(sys.stderr.encoding, "backslashreplace")
        self._write(b"\n" + line if self._in_line else line)
        self._heading = None

    def _styled(self, text: str, style: str) -> str:
        return text

    def _write(self, data: bytes) -> None:
        self._in_line = not data.endswith(b"\n")
        _send(data)


class _Live(_Plain):
    """Also keeps a row for each running task below the lines.

    The cursor is never hidden, and waits at the start of the first row. So one escape code erases all rows,
    even after the terminal has echoed ^C or changed its width.
    """

    def __init__(self) -> None:
        super().__init__()
        self._running: dict[TaskKey, tuple[Event, float]] = {}  # the latest event and the start time
        self._rows = b""
        self._closed = threading.Event()
        self._painter: Painter | None = None

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._painter:
                self._running, self._rows = {}, b""
                self._write(b"")

    def _show(self, event: Event) -> None:
        if not self._painter:  # only now, so that a run with nothing to do never imports rich
            from kitbuild.cli.rows import Painter

            self._painter = Painter()
            threading.Thread(target=self._animate, daemon=True).start()
        key = _key(event)
        if event.kind in ("started", "progress"):
            self._running[key] = event, time.monotonic() - event.seconds
            return
        if self._heading:  # a step's output may have changed them
            _send(_RESET_COLOUR_AND_CURSOR)
        self._running.pop(key, None)
        self._paint_rows()
        self._print_result(event)

    def _animate(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_FRAMES):
            with self._lock:
                if self._running:
                    self._paint_rows()
                    self._write(b"")

    def _paint_rows(self) -> None:
        if self._painter and not self._closed.is_set():
            now = time.monotonic()
            events = [event.changed(seconds=now - start) for event, start in self._running.values()]
            self._rows = self._painter.rows(events)

    def _styled(self, text: str, style: str) -> str:
        return self._painter.styled(text, style) if self._painter else text

    def _write(self, data: bytes) -> None:
        # The rows need lines of their own, so they wait while a step's line is unfinished.
        before = b"" if self._in_line else _ERASE_ROWS
        if data:
            self._in_line = not data.endswith(b"\n")
        _send(before + data + (b"" if self._in_line else self._rows))


def _key(event: Event) -> TaskKey:
    return event.kit, event.task


def _name(event: Event) -> str:
    return f"{event.kit}: {event.task}" if event.kit else event.task


def _timed(event: Event, text: str) -> str:
    return f"{_name(event)} ({duration(event.seconds)}){f': {text}' if text else ''}"


def _is_reported_later(event: Event) -> bool:
    """Whether this is the result of a check that the report or the error will have."""
    if not event.task.startswith("check ") or event.text == "interrupted":
        return False
    # A check in an image has no recipe, and the image's report only counts the checks that passed.
    return event.kind == "failed" or (bool(event.recipe) and not shows_results())


def _send(data: bytes) -> None:
    """This cannot fail when a terminal or pipe is closed: see `streams.guard`."""
    sys.stderr.buffer.write(data)
    sys.stderr.buffer.flush()
