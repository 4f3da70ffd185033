"""Lays out the live rows: one for each running task, fitted to the terminal."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from kitbuild.core.events import Event

_BAR_WIDTH = 16
_MIN_NAME_WIDTH = 24  # a longer name is cut before anything else is shortened


class Painter:
    """Turns text into what the terminal on stderr accepts. rich knows its colours and characters' widths."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True)

    def styled(self, text: str, style: str) -> str:
        return self._render(Text(text, style))

    def rows(self, events: Sequence[Event]) -> bytes:
        """Returns the rows, and the codes that move the cursor back to their start."""
        columns = lines = 0
        with suppress(OSError):  # the terminal has gone
            columns, lines = os.get_terminal_size(sys.stderr.fileno())
        # A row that wraps or scrolls off the screen could not be erased.
        width, height = (columns or 80) - 1, (lines or 24) - 1
        rows = [row(event, width, ascii_only=self._console.options.ascii_only) for event in events[:height]]
        text = self._render(Text("\n").join(rows)) + "\r" + "\x1b[A" * (len(rows) - 1)
        return text.encode(sys.stderr.encoding, "replace")

    def _render(self, text: Text) -> str:
        with self._console.capture() as captured:
            self._console.print(text, end="")
        return captured.get()


def row(event: Event, width: int, *, ascii_only: bool = False) -> Text:
    """The row of a task that has run for `event.seconds`. What matters least comes last, and is cut first."""
    frames = "-\\|/" if ascii_only else "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
    spinner = frames[int(event.seconds * 10) % len(frames)]
    owner = event.kit or event.recipe
    name = Text.assemble((f"{owner}: " if owner else "", "bold"), _one_line(event.task))
    # A large total is a download's size in bytes, which its text already shows.
    count = f" {event.done}/{event.total}" if 0 < event.total < 1_000_000 else ""
    indent, status = 8, _status(event, "step {} of {}", "about {} left")
    if indent + min(name.cell_len, _MIN_NAME_WIDTH) + len(status + count) > width:
        indent, status = 3, _status(event, "{}/{}", "~{} left")
    name.truncate(max(width - indent - len(status), _MIN_NAME_WIDTH // 2), overflow="ellipsis")
    text = Text.assemble((f" {spinner}".ljust(indent), "cyan"), name, status)
    text.append(
        next((part for part in (_bar(event) + count, count) if text.cell_len + len(part) <= width), "")
    )
    if event.text and text.cell_len + _MIN_NAME_WIDTH // 2 <= width:
        text.append(f" {_one_line(event.text)}", "dim")
    text.truncate(width, overflow="ellipsis")
    return text


def _status(event: Event, position: str, estimate: str) -> str:
    minutes, seconds = divmod(int(event.seconds), 60)
    clock = f"{minutes}:{seconds:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    parts = [position.format(event.step, event.steps)] if event.step else []
    parts.append(clock)
    if (left := event.expected_seconds - event.seconds) > 0:  # an overdue step could take any time
        parts.append(estimate.format(_roughly(left)))
    return f" ({', '.join(parts)})"


def _roughly(seconds: float) -> str:
    if seconds < 60:
        return f"{math.ceil(seconds)} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _bar(event: Event) -> str:
    if not event.total:
        return ""
    filled = _BAR_WIDTH * min(event.done, event.total) // event.total
    return f" [{'=' * filled:{_BAR_WIDTH}}]"


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
