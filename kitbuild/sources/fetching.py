"""The context and errors of fetching one source, and fetching several in parallel."""

from __future__ import annotations

import errno
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError, KitbuildError, SourceError
from kitbuild.core.events import Reporter, Task
from kitbuild.core.files import LockBusy, disk_is_full, locked
from kitbuild.core.process import Cancelled
from kitbuild.core.redaction import Secrets, redact
from kitbuild.core.retries import retry_delays
from kitbuild.runtime.config import config_path, load_config
from kitbuild.sources.addresses import local_path

T = TypeVar("T")

ARCHIVE_HINT = (
    "Check that the file is correct and complete. Then check the source's `strip`, `only` and `unpack`."
)
_MAX_PARALLEL_FETCHES = 8
_POLL_SECONDS = 0.1


class FetchError(Exception):
    """Fetching from one address failed. `retryable` is true if another attempt may succeed."""

    def __init__(
        self, reason: str, *, retryable: bool = False, hint: str = "", wait: float = 0, status: int = 0
    ) -> None:
        super().__init__(reason)
        self.status = status  # of HTTP
        self.retryable = retryable
        self.hint = hint
        self.wait = wait  # the seconds that the server asked for
        self.progressed = False  # the next attempt continues from further on, so this one is not counted


class AllFailed(Exception):
    """No address is left to try."""

    def __init__(self, failures: Mapping[str, FetchError]) -> None:
        self.failures = failures


class BadArchive(Exception):
    """An archive that cannot be unpacked. Its text completes "the archive ..."."""


class DamagedArchive(BadArchive):
    """A corrupt archive. Downloading it again may help."""


class NothingSelected(BadArchive):
    """An archive in which a pattern of `only` matches nothing."""


class OnlyMatchesNothing(SourceError):
    """The error that a source raises for `NothingSelected`."""


class Fetch:
    """The context for fetching one source: cache, settings, progress and cancellation.

    Its task starts at the first progress report, whose verb names it. So a cached source prints nothing.
    """

    def __init__(self, name: str, cache: Cache, reporter: Reporter, *, offline: bool) -> None:
        self.name, self.cache, self.reporter, self.offline = name, cache, reporter, offline
        self.config = functools.cache(load_config)
        self.cancel = threading.Event()
        self._exit_stack = ExitStack()
        self._task: Task | None = None
        self._last_shown = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ends the progress task on exit, and converts archive and OS errors to kitbuild errors."""
        try:
            with self._exit_stack:
                yield
        except BadArchive as error:
            kind = OnlyMatchesNothing if isinstance(error, NothingSelected) else SourceError
            raise self.error(f"the archive {error}", ARCHIVE_HINT, kind) from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise self.disk_full() from None
            where = f"{error.filename}: " if error.filename else ""
            raise self.error(
                f"{where}{error.strerror or error}", "Check the path and its permissions."
            ) from None
        finally:
            self._task = None

    def stop_if_cancelled(self) -> None:
        if self.cancel.is_set():
            raise Cancelled

    def progress(self, done: int, total: int, text: str, *, verb: str = "fetch") -> None:
        self.stop_if_cancelled()
        if self._task is None:
            self._task = self._exit_stack.enter_context(self.reporter.task(f"{verb} {self.name}"))
        if not done or time.monotonic() - self._last_shown > _POLL_SECONDS:
            self._last_shown = time.monotonic()
            self._task.progress(done, total, text)

    @contextmanager
    def lock_entry(self, entry: Path) -> Iterator[None]:
        """Locks a cache entry, so that other threads and processes cannot write it."""
        with ExitStack() as held:
            while True:
                with suppress(LockBusy):
                    lock = self.cache.lock_file(f"{entry.parent.name}-{entry.name}")
                    held.enter_context(locked(lock, wait=False))
                    break
                self.progress(0, 0, "waiting for another fetch of the same files")
                time.sleep(_POLL_SECONDS)
            yield

    def candidate_addresses(self, address: str) -> list[str]:
        """The mirrors, then the address itself. Offline, only those that are local paths."""
        return [each for each in self.config().addresses(address) if not self.offline or local_path(each)]

    def retrying(self, remaining: list[str], attempt: Callable[[str], T]) -> T:
        """Tries the addresses in order, then repeats the retryable failures. Raises AllFailed."""
        failures: dict[str, FetchError] = {}
        delays = retry_delays(self.config().retries)
        while remaining and delays:
            asked = [failures[each].wait for each in remaining if each in failures]
            if self.cancel.wait(max([delays.pop(0), *asked])):
                raise Cancelled
            for each in remaining:
                try:
                    return attempt(each)
                except FetchError as failure:
                    failures[each] = failure
            remaining = [each for each in remaining if failures[each].retryable]
            if any(failures[each].progressed for each in remaining):
                delays = retry_delays(self.config().retries)
        raise AllFailed(failures)

    def try_addresses(self, address: str, attempt: Callable[[str], T], first: str = "") -> T:
        """Tries `first`, the mirrors and the address."""
        addresses = [*filter(None, [first]), *self.candidate_addresses(address)]
        if not addresses:
            raise self.offline_error(address)
        try:
            return self.retrying(addresses, attempt)
        except AllFailed as failed:
            failures = failed.failures
        # git does not always say why a write failed, and frees the blocks that it had written.
        if disk_is_full(self.cache.root, spare=64 << 10):
            raise self.disk_full()
        # Libraries may quote a credential outside a URL, where `redact` misses it.
        reasons = [f"{each}: {Secrets([('', each)]).mask(str(error))}" for each, error in failures.items()]
        hints = [failure.hint for failure in failures.values() if failure.hint]
        raise self.error(
            "cannot fetch " + "\n  nor ".join(reasons),
            hints[-1]
            if hints
            else f"Check the address and the network, add a mirror to {config_path()}, "
            f"or use a local copy with --source {self.name}=PATH.",
        )

    def error(self, message: str, hint: str, kind: type[SourceError] = SourceError) -> SourceError:
        return kind(redact(f"source {self.name}: {message}"), redact(hint), source=self.name)

    def offline_error(self, what: str) -> SourceError:
        return self.error(
            f"{what} must be fetched (it is not pinned, or not fully cached), but this run is offline",
            f"Run once without --offline, or give --bundle, or a local copy with --source {self.name}=PATH.",
        )

    def disk_full(self) -> HostError:
        return HostError(
            f"source {self.name}: no space left for the cache directory {self.cache.root}",
            "Free some space (see `kitbuild cache`), or set KITBUILD_HOME to a larger disk.",
        )


def mark_used(entry: Path) -> None:
    """Updates an entry's modification time, which pruning treats as the time of last use."""
    with suppress(OSError):
        os.utime(entry)


def concurrently(jobs: Mapping[str, Fetch], work: Callable[[Fetch], None]) -> None:
    """Runs `work` for each fetch, in threads.

    The first failure or interrupt cancels the other fetches before it is raised.
    """
    waiting = list(reversed(list(jobs.values())))
    failures: list[BaseException] = []

    def cancel_all() -> None:
        for fetch in jobs.values():
            fetch.cancel.set()

    def worker(ended: threading.Event) -> None:
        try:
            while not failures:
                try:
                    fetch = waiting.pop()
                except IndexError:
                    return
                with fetch.running():
                    work(fetch)
        except BaseException as failure:
            failures.append(failure)
            cancel_all()
        finally:
            ended.set()

    # Wait on events: after an interrupted Thread.join, a running thread appears to have finished.
    endings: list[threading.Event] = []
    try:
        for _ in range(min(len(jobs), _MAX_PARALLEL_FETCHES)):
            ended = threading.Event()
            threading.Thread(target=worker, args=(ended,), daemon=True).start()
            endings.append(ended)
        for ended in endings:
            while not ended.wait(_POLL_SECONDS):
                pass
    except BaseException as interrupt:
        failures.append(interrupt)
        cancel_all()
        for ended in endings:
            with suppress(KeyboardInterrupt):
                ended.wait(5)
        raise
    if failures:
        raise next((failure for failure in failures if isinstance(failure, KitbuildError)), failures[0])
