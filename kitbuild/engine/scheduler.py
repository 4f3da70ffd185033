"""Runs tasks that depend on each other, several at a time, within one number of parallel jobs."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TypeVar

from kitbuild.core import process
from kitbuild.core.errors import KitbuildError

T = TypeVar("T")

_STOP_SECONDS = 10


def run_in_order(
    needs: Mapping[T, Collection[T]], jobs: int, run: Callable[[T, int], None]
) -> dict[T, KitbuildError]:
    """Calls `run` with each task and its share of `jobs`, once the tasks that it `needs` have succeeded.

    Returns the failures. A task keeps its share until it ends.
    """
    waiting, succeeded = list(needs), set[T]()
    shares: dict[T, int] = {}
    failures: dict[T, KitbuildError] = {}
    ended: queue.SimpleQueue[tuple[T, BaseException | None]] = queue.SimpleQueue()
    interrupt = threading.Event()

    def work(task: T, share: int) -> None:
        try:
            with process.interruptible(interrupt):
                run(task, share)
            ended.put((task, None))
        except BaseException as error:
            ended.put((task, error))

    try:
        while True:
            free = jobs - sum(shares.values())
            ready = [task for task in waiting if succeeded.issuperset(needs[task])][:free]
            for number, task in enumerate(ready):
                waiting.remove(task)
                shares[task] = len(range(number, free, len(ready)))
                if len(shares) == len(ready) == 1:  # nothing can start before it ends
                    work(task, shares[task])
                else:
                    threading.Thread(target=work, args=(task, shares[task]), daemon=True).start()
            if not shares:
                return failures
            task, error = ended.get()
            del shares[task]
            if isinstance(error, KitbuildError):
                failures[task] = error
            elif error:
                raise error
            else:
                succeeded.add(task)
    finally:
        interrupt.set()
        for _ in shares:  # so that each saves its state, and can be resumed
            with suppress(queue.Empty):
                ended.get(timeout=_STOP_SECONDS / len(shares))
