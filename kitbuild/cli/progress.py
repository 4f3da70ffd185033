"""Shows progress on stderr: as a live display on a terminal, and as plain lines otherwise."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from kitbuild.core.events import Event, Listener
from kitbuild.core.report import duration

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_SECONDS_BETWEEN_LINES = 30
_LABELS = {"done": ("ok", "green"), "failed": ("FAILED", "bold red"), "warning": ("warning", "yellow")}


@contextmanager
def display(verbose: bool = False) -> Iterator[Listener]:
    live = sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    view = _Live() if live else _Plain()
    lock = threading.Lock()

    def listen(event: Event) -> None:
        # A closed terminal or pipe must not end a build.
        with lock, suppress(OSError):
            view.show(event)

    try:
        yield listen
    finally:
        view.close()


def _line(event: Event) -> str:
    if event.kind in ("note", "warning"):
        return event.text
    return f"{event.task} ({duration(event.seconds)}){f': {event.text}' if event.text else ''}"


class _Plain:
    """Prints events as plain lines, for a pipe or a file."""

    def __init__(self) -> None:
        self._last_line: dict[str, float] = {}

    def show(self, event: Event) -> None:
        if event.kind == "started":
            print(f"{'start':7} {event.task}", file=sys.stderr)
        elif event.kind != "progress":
            print(f"{_LABELS.get(event.kind, ('--',))[0]:7} {_line(event)}", file=sys.stderr)
        elif event.seconds - self._last_line.get(event.task, 0) >= _SECONDS_BETWEEN_LINES:
            self._last_line[event.task] = event.seconds
            count = f"{event.done}/{event.total} " if event.total else ""
            print(f"{'':7} {_line(event._replace(text=count + event.text))}", file=sys.stderr)

    def close(self) -> None:
        pass


class _Live:
    """The live display. It starts at the first event, so a run with nothing to do never imports rich."""

    def __init__(self) -> None:
        self._progress: Progress | None = None
        self._rows: dict[str, TaskID] = {}

    def show(self, event: Event) -> None:
        from rich.text import Text

        progress = self._progress = self._progress or _start_progress()
        if event.kind == "started":
            self._rows[event.task] = progress.add_task(event.task, total=None, detail="")
        elif event.kind == "progress":
            # A large total is a download's size in bytes, which its text already shows.
            count = f"{event.done}/{event.total} " if 0 < event.total < 1_000_000 else ""
            row = self._rows[event.task]
            progress.update(row, completed=event.done, total=event.total + 1 if event.total else None)
            progress.update(row, detail=count + event.text)
        else:
            if event.task in self._rows:
                progress.remove_task(self._rows.pop(event.task))
            label, style = _LABELS.get(event.kind, ("--", "dim"))
            progress.console.print(Text.assemble((f"{label:7} ", style), _line(event)), soft_wrap=True)

    def close(self) -> None:
        if self._progress:
            with suppress(OSError):
                self._progress.stop()


def _start_progress() -> Progress:
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    started = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
        progress.BarColumn(16),
        progress.TextColumn(
            "{task.fields[detail]}", "dim", markup=False, table_column=Column(no_wrap=True, ratio=1)
        ),
        console=Console(stderr=True),
        transient=True,
        expand=True,
        redirect_stdout=False,
    )
    started.start()
    return started
