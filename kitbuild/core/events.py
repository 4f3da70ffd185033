"""Progress events. The engine sends them, and only `cli/` displays them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from kitbuild.core.redaction import Secrets


class Event(NamedTuple):
    """One progress update, note or warning."""

    kind: Literal["started", "progress", "done", "failed", "note", "warning"]
    task: str = ""
    text: str = ""
    done: int = 0
    total: int = 0
    seconds: float = 0.0


Listener = Callable[[Event], None]


class Task:
    """A named piece of work that reports its progress and elapsed time."""

    def __init__(self, name: str, listener: Listener) -> None:
        self.name = name
        self.outcome = ""  # shown beside the name when the task ends
        self.failed = False  # set for a failure that raises no exception
        self._listener = listener
        self._start = time.monotonic()

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._start, 3)

    def progress(self, done: int, total: int, text: str = "") -> None:
        """`total` is 0 when it is unknown."""
        self._listener(Event("progress", self.name, text, done, total, self.seconds))

    def warn(self, text: str) -> None:
        self._listener(Event("warning", text=text))


class Reporter:
    """Sends events to a listener, from any thread. `secrets` collects what the run must not reveal."""

    def __init__(self, listener: Listener | None = None) -> None:
        self.secrets = Secrets()
        self._listener = listener

    def listener(self, event: Event) -> None:
        if self._listener:
            mask = self.secrets.mask
            self._listener(event._replace(task=mask(event.task), text=mask(event.text)))

    def note(self, text: str) -> None:
        self.listener(Event("note", text=text))

    def warn(self, text: str) -> None:
        self.listener(Event("warning", text=text))

    @contextmanager
    def task(self, name: str) -> Iterator[Task]:
        task = Task(name, self.listener)
        self.listener(Event("started", name))
        try:
            yield task
        except BaseException as error:
            text = "interrupted" if isinstance(error, KeyboardInterrupt) else ""
            self.listener(Event("failed", name, text, seconds=task.seconds))
            raise
        self.listener(Event("failed" if task.failed else "done", name, task.outcome, seconds=task.seconds))
