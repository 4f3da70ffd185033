"""Runs git. All git commands go through this module."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from kitbuild.core.errors import HostError
from kitbuild.core.process import Cancelled, CommandResult

if TYPE_CHECKING:
    from git import Repo

# Set when kitbuild runs from a hook or an alias. They would point every command at the caller's repository.
_REPOSITORY_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
)
_FIXED_ENV = {
    "LC_ALL": "C",
    "LANGUAGE": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_EDITOR": "true",
    "GIT_DEFAULT_HASH": "sha1",
    "GIT_DEFAULT_REF_FORMAT": "files",
}
_POLL_SECONDS = 0.1


def run(
    arguments: Sequence[str | Path],
    cwd: Path | None = None,
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cancel: threading.Event | None = None,
    idle_timeout: float | None = None,
    on_stderr: Callable[[bytes], None] | None = None,
) -> CommandResult:
    """Runs git in English and with no prompts; the caller checks the exit status.

    `env` is added to the current environment. Git is killed if it prints nothing for `idle_timeout` seconds.
    """
    with _spawn(arguments, cwd, env) as child:
        assert child.stdout and child.stderr
        stdout: list[bytes] = []
        stderr: list[bytes] = []
        readers = [_in_thread(_collect, child.stdout, stdout), _in_thread(_collect, child.stderr, stderr)]
        _in_thread(_feed, child.stdin, stdin)
        chunk_count, shown, last_output, timed_out = 0, 0, time.monotonic(), False
        while readers[0].is_alive():
            readers[0].join(_POLL_SECONDS)
            if cancel and cancel.is_set():
                raise Cancelled
            if on_stderr and len(stderr) > shown:
                shown = len(stderr)
                on_stderr(stderr[shown - 1])
            if len(stdout) + len(stderr) > chunk_count:
                chunk_count, last_output = len(stdout) + len(stderr), time.monotonic()
            elif idle_timeout and time.monotonic() - last_output > idle_timeout:
                stderr.append(b"\nfatal: timed out after %g s without a response\n" % idle_timeout)
                timed_out = True
                _kill(child)
                break
        status = child.wait()
        readers[1].join(1)  # ssh's connection sharing can keep this stream open
    return CommandResult(status, b"".join(stdout), b"".join(stderr), timed_out)


def check(arguments: Sequence[str], repository: Path, stdin: bytes = b"") -> bytes:
    """The output of a command that should not fail, in a repository that kitbuild has just created."""
    env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    done = run(["-c", f"core.attributesFile={os.devnull}", *arguments], repository, stdin=stdin, env=env)
    if done.status:
        raise HostError(
            f"git failed in {repository}: {done.stderr.decode(errors='replace').strip()[-500:]}",
            "Check that its disk has free space.",
        )
    return done.stdout


@contextmanager
def output(
    arguments: Sequence[str | Path], cwd: Path | None = None, *, stdin: bytes = b""
) -> Iterator[IO[bytes]]:
    """Streams git's output, which may not fit in memory. If git fails, the stream ends early."""
    with _spawn(arguments, cwd, None) as child:
        assert child.stdout
        _in_thread(_feed, child.stdin, stdin)
        _in_thread(_collect, child.stderr, [])
        with child.stdout:
            yield child.stdout


@contextmanager
def repository(
    root: Path, settings: Sequence[str], env: Mapping[str, str], *, create: bool = False
) -> Iterator[Repo]:
    """Opens a work tree with GitPython. Every command gets `settings` as -c options, and `env`."""
    gitpython = _gitpython()
    from git import Git, Repo

    class IsolatedGit(Git):
        """Runs git in `root`, ignoring the variables that select another repository."""

        def execute(self, command: Any, **options: Any) -> Any:  # type: ignore[override]
            # Use -C, because GitPython would otherwise run git in the caller's GIT_WORK_TREE.
            own = ["-C", str(root), *(word for each in settings for word in ("-c", each))]
            options["env"] = {**_FIXED_ENV, "GIT_CEILING_DIRECTORIES": str(root.parent), **env}
            return super().execute(_without_repository_variables(["git", *own, *command[1:]], env), **options)

    class IsolatedRepo(Repo):
        """A repository whose commands run through IsolatedGit."""

        GitCommandWrapperType = IsolatedGit

    try:
        if create:
            IsolatedGit(root).init("--quiet", "--template=")
        with IsolatedRepo(root, expand_vars=False) as repo:
            yield repo
    except gitpython.GitError as error:
        stderr = " ".join(getattr(error, "stderr", "").split()).removeprefix("stderr: ")[-500:]
        raise HostError(
            f"git failed in {root}: {stderr or type(error).__name__}",
            "Check that you own the directory, and that its disk has free space.",
        ) from None


def _gitpython() -> Any:
    """Imports GitPython lazily, because the import is slow and fails on a host without git."""
    if not shutil.which("git"):
        raise HostError("cannot run 'git': no such program", "Install git, or put it on PATH.")
    import git

    return git


def _without_repository_variables(command: list[str], env: Mapping[str, str]) -> list[str]:
    """Unsets the variables with `env -u`, because GitPython can only add variables."""
    unset = [f"-u{name}" for name in _REPOSITORY_VARIABLES if name in os.environ and name not in env]
    return ["env", *unset, *command] if unset else command


@contextmanager
def _spawn(
    arguments: Sequence[str | Path], cwd: Path | None, env: Mapping[str, str] | None
) -> Iterator[subprocess.Popen[bytes]]:
    command = ["git", *(["-C", str(cwd)] if cwd else []), *map(str, arguments)]
    handle = (
        _gitpython()
        .Git()
        .execute(
            _without_repository_variables(command, env or {}),
            istream=subprocess.PIPE,
            as_process=True,
            env={**_FIXED_ENV, **(env or {})},
            start_new_session=True,
        )
    )
    # Detach from GitPython's wrapper, whose finalizer would close streams that threads still read.
    child, handle.proc = handle.proc, None
    assert child
    try:
        yield child
    finally:
        if child.returncode is None:
            _kill(child)
            child.wait()


def _kill(child: subprocess.Popen[bytes]) -> None:
    """Sends SIGTERM before SIGKILL, so that git can remove its lock files."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        try:
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)
        finally:
            os.killpg(child.pid, signal.SIGKILL)


def _in_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _collect(stream: IO[bytes], chunks: list[bytes]) -> None:
    with stream:
        while chunk := os.read(stream.fileno(), 1 << 16):
            chunks.append(chunk)


def _feed(stream: IO[bytes], data: bytes) -> None:
    with suppress(BrokenPipeError), stream:
        stream.write(data)
