"""Progress events. The engine sends them, and only `cli/` displays them."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from kitbuild.core.redaction import Secrets


class _EventTuple(NamedTuple):
    """The fields that callers of the Python API may unpack."""

    kind: Literal["started", "progress", "done", "failed", "note", "warning"]
    task: str = ""
    text: str = ""
    done: int = 0
    total: int = 0
    seconds: float = 0.0


class Event(_EventTuple):
    """One progress update, note or warning. These attributes are not part of the tuple."""

    recipe = ""
    kit = ""  # the name of the kit, if the command builds several
    step = 0  # counted from 1; 0 for a task that is not a build step
    steps = 0
    expected_seconds = 0.0  # for the whole task; 0 when it is unknown

    def changed(self, **values: Any) -> Event:
        event = Event._make(values.pop(name, old) for name, old in zip(self._fields, self))
        vars(event).update(vars(self), **values)
        return event


Listener = Callable[[Event], None]


@dataclass(frozen=True)
class VerboseListener:
    """A listener that also gets what steps and checks print. That is too much to send as events."""

    on_event: Listener
    on_output: Callable[[Event, bytes], None]  # gets the task's `started` event and a piece of its log

    def __call__(self, event: Event) -> None:
        self.on_event(event)


class Task:
    """A named piece of work that reports its progress and elapsed time."""

    def __init__(self, name: str, listener: Listener) -> None:
        self.name = name
        self.outcome = ""  # shown beside the name when the task ends
        self.failed = False  # set for a failure that raises no exception
        self.on_output: Callable[[bytes], None] | None = None  # takes output that is already masked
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
        self._fields: dict[str, Any] = {}

    def with_fields(self, **fields: Any) -> Reporter:
        """Returns a reporter for a part of the run. It sets these fields, such as `recipe`, in each event."""
        part = copy.copy(self)
        part._fields = {**self._fields, **fields}
        return part

    def listener(self, event: Event) -> None:
        if self._listener:
            self._listener(self._outgoing(event))

    def note(self, text: str) -> None:
        self.listener(Event("note", text=text))

    def warn(self, text: str) -> None:
        self.listener(Event("warning", text=text))

    @contextmanager
    def task(self, name: str) -> Iterator[Task]:
        task, started = Task(name, self.listener), Event("started", name)
        if isinstance(self._listener, VerboseListener):
            task.on_output = partial(self._listener.on_output, self._outgoing(started))
        self.listener(started)
        try:
            yield task
        except BaseException as error:
            text = "interrupted" if isinstance(error, KeyboardInterrupt) else ""
            self.listener(Event("failed", name, text, seconds=task.seconds))
            raise
        self.listener(Event("failed" if task.failed else "done", name, task.outcome, seconds=task.seconds))

    def _outgoing(self, event: Event) -> Event:
        mask = self.secrets.mask
        return event.changed(task=mask(event.task), text=mask(event.text), **self._fields)
