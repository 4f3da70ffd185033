"""Runs commands, and makes sure that their processes end."""

from __future__ import annotations

import os
import re
import select
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, NamedTuple

from kitbuild.core.errors import HostError
from kitbuild.core.files import DISK_FULL_MESSAGES
from kitbuild.core.redaction import MASK, Secrets

# Every process that a logged command starts inherits this variable, so detached daemons can be found.
MARK = "KITBUILD_RUN"
_GRACE_SECONDS = 5.0
_REPEAT_SECONDS = 30  # an interruption is lost if it comes during a clean-up
_POLL_SECONDS = 0.1
# Until it runs its program, a child holds the scripts open that other threads are writing: "Text file busy".
_STARTING = threading.Lock()
_interrupt: ContextVar[threading.Event | None] = ContextVar("interrupt", default=None)


class Cancelled(Exception):
    """Another thread asked this work to stop."""


class TimeIsUp(KeyboardInterrupt):
    """Raised by `time_limit`. Work that it interrupts cleans up as it does after Ctrl-C."""


class CommandResult(NamedTuple):
    """The exit status and output of a finished command."""

    status: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False

    @property
    def disk_full(self) -> bool:
        return any(cause in self.text for cause in DISK_FULL_MESSAGES)

    @property
    def text(self) -> str:
        """Both streams, for display."""
        return (self.stdout + self.stderr).decode(errors="replace").strip()


class ExitStatus(NamedTuple):
    """How a command ended: with an exit code, by a signal, or by a timeout."""

    status: int  # -N if signal N ended the command
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return self.status == 0 and not self.timed_out

    def __str__(self) -> str:
        if self.timed_out:
            return "ran past its timeout"
        if self.status < 0:
            return f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


def capture(
    argv: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
    cancel: threading.Event | None = None,
    descriptors: Sequence[int] = (),
) -> CommandResult:
    """Runs a command and returns its output, which must fit in memory.

    Without `env`, it gets the current environment with the C locale. It inherits the open `descriptors`.
    """
    env = {**os.environ, "LC_ALL": "C", "LANGUAGE": ""} if env is None else env
    deadline = time.monotonic() + timeout if timeout else float("inf")
    with subprocess.Popen(
        [_find_program(argv[0], env, cwd), *argv[1:]],
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        pass_fds=descriptors,
    ) as child:
        finished = threading.Event()

        def stop_when_due() -> None:
            while not finished.wait(_POLL_SECONDS):
                if time.monotonic() > deadline or (cancel and cancel.is_set()):
                    _signal(-child.pid, signal.SIGKILL)

        if timeout or cancel:
            threading.Thread(target=stop_when_due, daemon=True).start()
        try:
            stdout, stderr = child.communicate(stdin)
        except BaseException:
            _signal(-child.pid, signal.SIGKILL)
            raise
        finally:
            finished.set()
    if cancel and cancel.is_set():
        raise Cancelled
    return CommandResult(
        child.returncode, stdout, stderr, child.returncode < 0 and time.monotonic() > deadline
    )


def interact(argv: Sequence[str], *, cwd: Path, env: Mapping[str, str]) -> int:
    """Runs a command interactively on the terminal, and returns its exit status."""
    with subprocess.Popen([_find_program(argv[0], env, cwd), *argv[1:]], cwd=cwd, env=env) as child:
        while True:
            with suppress(KeyboardInterrupt):  # Ctrl-C is meant for the command
                return child.wait()


@contextmanager
def interruptible(event: threading.Event) -> Iterator[None]:
    """Only the main thread gets signals. In this block, `run_logged` takes the event for one."""
    token = _interrupt.set(event)
    try:
        yield
    finally:
        _interrupt.reset(token)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Interrupts the block with TimeIsUp. Only the main thread can use it."""

    def interrupt(*_: object) -> None:
        raise TimeIsUp

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds or 0, _REPEAT_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def run_logged(
    argv: Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    log: Path,
    timeout: float | None = None,
    on_output: Callable[[bytes], None] | None = None,
    mark: str = "",
    secrets: Secrets | None = None,
    unmasked: Path | None = None,
) -> ExitStatus:
    """Runs a command with no input, appending both streams to `log`. Nothing it started outlives it.

    `secrets` and the credentials in `env` and `argv` are masked in the log. `unmasked` gets the real output.
    """
    import sh

    mark = mark or os.urandom(8).hex()
    arguments = [str(argument) for argument in argv]
    command = sh.Command(_find_program(argv[0], env, cwd))
    secrets = (secrets or Secrets()).including([*env.items(), *(("", argument) for argument in arguments)])
    deadline = time.monotonic() + timeout if timeout else float("inf")
    read_end, write_end = os.pipe()
    with ExitStack() as files:
        pipe, nothing = (
            files.enter_context(open(read_end, "rb", 0)),
            files.enter_context(open(os.devnull, "rb")),
        )
        file, copy = (files.enter_context(open(path, "ab")) for path in (log, unmasked or os.devnull))
        output = _LogWriter(pipe, file, copy, secrets, on_output)
        child = None
        # It outlasts the clean-up below, during which kitbuild may be killed too.
        watchdog = files.enter_context(_watchdog())
        try:
            with open(write_end, "wb", 0) as sink:
                with _STARTING:
                    child = command(
                        *arguments[1:],
                        _cwd=str(cwd),
                        _env={**env, MARK: mark},
                        _in=nothing,
                        _out=sink,
                        _err=sink,
                        _tty_out=False,
                        _bg=True,
                        _bg_exc=False,
                        _new_session=True,
                        _preexec_fn=lambda: _set_up_child(watchdog),
                    )
                sink.close()
                while child.process.is_alive()[0] and time.monotonic() < deadline:
                    if (interrupt := _interrupt.get()) and interrupt.is_set():
                        raise KeyboardInterrupt
                    output.pump(_POLL_SECONDS)
                status = child.process.is_alive()[1]
        finally:
            terminate_marked(mark, child.pid if child is not None else 0)
        output.drain()
    return ExitStatus(-signal.SIGTERM, timed_out=True) if status is None else ExitStatus(status)


def terminate_marked(mark: str, session: int = 0) -> None:
    """Ends the processes that a logged command started, with SIGTERM and then SIGKILL."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _GRACE_SECONDS
        signalled: set[int] = set()
        while time.monotonic() < deadline:
            running = _find_marked(mark, session)
            if not running:
                return
            for pid in running - signalled:
                _signal(pid, number)
            signalled |= running
            with suppress(KeyboardInterrupt):  # a second Ctrl-C must not leave them running
                time.sleep(0.02)


class _LogWriter:
    """Copies a command's output to its log in constant memory, and masks secrets."""

    def __init__(
        self,
        pipe: IO[bytes],
        log: IO[bytes],
        unmasked: IO[bytes],
        secrets: Secrets,
        observer: Callable[[bytes], None] | None,
    ) -> None:
        self._pipe, self._log, self._unmasked, self._observer = pipe, log, unmasked, observer
        self._secrets = secrets.encoded()
        self._pending = b""

    def pump(self, wait: float) -> bool:
        if not select.select([self._pipe], [], [], wait)[0]:
            return False
        chunk = self._pipe.read(1 << 16)
        if not chunk:
            time.sleep(0.002)  # the command closed its streams, and may still be ending
            return False
        self._unmasked.write(chunk)
        data = self._pending + chunk
        # A secret may continue in the next chunk, but not across a line end.
        longest = len(self._secrets[0]) if self._secrets else 0
        self._write(data, max(data.rfind(b"\n") + 1, len(data) - longest))
        return True

    def drain(self) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        while self.pump(0) and time.monotonic() < deadline:
            pass
        self._write(self._pending, len(self._pending))

    def _write(self, data: bytes, cut: int) -> None:
        """Logs `data` up to `cut`, or to the end of a secret that starts before it. The rest has to wait."""
        parts, position = [], 0
        if present := [re.escape(secret) for secret in self._secrets if secret in data]:
            for match in re.finditer(b"|".join(present), data):
                if match.start() < cut:
                    parts += [data[position : match.start()], MASK.encode()]
                    position = match.end()
        text, self._pending = b"".join([*parts, data[position:cut]]), data[max(position, cut) :]
        self._log.write(text)
        self._log.flush()
        if self._observer:
            self._observer(text)


@contextmanager
def _watchdog() -> Iterator[int]:
    """Yields a pipe. If it closes because kitbuild is killed, so is the process group that it was told."""
    script = 'read -r group && { read -r _ || kill -s KILL -- "-$group"; }'
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        ["/bin/sh", "-c", script], stdin=subprocess.PIPE, start_new_session=True, **quiet
    ) as watchdog:
        assert watchdog.stdin
        try:
            yield watchdog.stdin.fileno()
        finally:
            watchdog.kill()
            watchdog.wait()


def _set_up_child(watchdog: int) -> None:
    os.write(watchdog, b"%d\n" % os.getpid())  # from the child, so that it never runs unwatched
    os.umask(0o022)
    # Python ignores these, and a child would inherit that: `yes | head` would print errors.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)


def _find_marked(mark: str, session: int) -> set[int]:
    needle = f"{MARK}={mark}\0".encode()
    parents: dict[int, int] = {}
    found: set[int] = set()
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError, ValueError):
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, parent, _, its_session = file.read().rpartition(b")")[2].split()[:4]
            if state == b"Z" or pid == os.getpid():
                continue
            parents[pid] = int(parent)
            if session and int(its_session) == session:
                found.add(pid)
            with open(f"/proc/{pid}/environ", "rb") as file:
                if needle in file.read():
                    found.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def _signal(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _find_program(name: str | Path, env: Mapping[str, str], cwd: Path | None) -> str:
    wanted = os.path.join(cwd or "", name) if os.sep in str(name) else str(name)
    found = shutil.which(wanted, path=env.get("PATH", os.defpath))
    if not found:
        raise HostError(f"cannot run '{name}': no such program", "Install it, or put it on PATH.")
    return found
