"""File operations that survive interruption, read-only directories and other processes."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
import shutil
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # as NFS and Lustre answer, by their mount options
DISK_FULL_MESSAGES = (
    os.strerror(errno.ENOSPC),
    os.strerror(errno.EDQUOT),
    "Out of diskspace",
)  # the last is git's


def sha256_file(path: str | Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def key_of(*data: Any) -> str:
    """The SHA-256 of JSON-like data, independent of the order of mapping keys."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


@contextmanager
def replacing(path: Path, *, large: bool = False) -> Iterator[Path]:
    """Yields a temporary file that atomically replaces `path` if the block succeeds.

    With `large`, the file is flushed to disk first, and partial files left by killed processes are deleted.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name[:60]}.kitbuild-partial-"
    partial = path.with_name(prefix + os.urandom(6).hex())
    with ExitStack() as stack:
        stack.callback(partial.unlink, missing_ok=True)
        if large:
            for leftover in (each for each in path.parent.iterdir() if each.name.startswith(prefix)):
                with suppress(LockBusy, OSError), locked(leftover, wait=False):
                    leftover.unlink()
            stack.enter_context(locked(partial))
        yield partial
        if large:
            with open(partial, "rb") as file:
                os.fsync(file.fileno())
        partial.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, data: Any) -> None:
    """Writes indented JSON atomically. File names that are not UTF-8 are written as JSON escapes."""
    text = json.dumps(data, indent=2, ensure_ascii=False) + "\n"
    write_atomically(path, text.encode(errors="backslashreplace"))


def read_cached_json(path: Path) -> Any:
    """Reads a JSON file that kitbuild can recreate. Returns None if it is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def remove(path: str | Path) -> None:
    """Deletes a file, a link or a tree, including read-only directories. Does not follow links."""
    if os.path.islink(path) or not os.path.isdir(path):
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        os.chmod(path, stat.S_IRWXU)
        for parent, directories, _ in os.walk(path):
            for directory in (os.path.join(parent, name) for name in directories):
                if not os.path.islink(directory):
                    os.chmod(directory, stat.S_IRWXU)
        shutil.rmtree(path)


def fresh_dir(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


def expand_user(path: str | Path) -> Path:
    """Unlike `Path.expanduser`, it does not raise if there is no such home directory."""
    return Path(os.path.expanduser(path))


def nearest_existing(path: Path) -> Path:
    """`path` if it exists, or else the nearest of its parents that does."""
    return next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))


def disk_is_full(path: Path, *, spare: int = 0) -> bool:
    """Whether the file system of `path` has no free inode, or at most `spare` free bytes."""
    space = os.statvfs(nearest_existing(path))
    no_bytes = space.f_blocks and space.f_bfree * space.f_frsize <= spare
    return bool(no_bytes or (space.f_files and not space.f_ffree))


def unwritable_part(directory: Path) -> Path | None:
    """The file or read-only directory that prevents creating `directory` or writing into it."""
    existing = nearest_existing(directory)
    return None if existing.is_dir() and os.access(existing, os.W_OK | os.X_OK) else existing


def private_tmp_dir(name: str) -> Path:
    """A directory in /tmp that only this user can write to."""
    own = Path(f"/tmp/kitbuild-{os.geteuid()}")
    own.mkdir(mode=0o700, exist_ok=True)
    if own.lstat().st_uid != os.geteuid():
        raise PermissionError(errno.EACCES, "It belongs to another user", str(own))
    (own / name).mkdir(exist_ok=True)
    return own / name


def supports_locks(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        return error.errno not in _NO_LOCKS
    return True


class LockBusy(Exception):
    """Another process holds the lock."""


@contextmanager
def locked(
    path: Path, *, shared: bool = False, wait: bool = True, on_wait: Callable[[], None] | None = None
) -> Iterator[None]:
    """Holds a file lock. The kernel releases it when the process ends, even if it is killed.

    On a file system without locks, it excludes only this user's processes on this host.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        file = stack.enter_context(open(path, "a+b"))

        def acquire(block: bool) -> None:
            try:
                fcntl.flock(
                    file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if block else fcntl.LOCK_NB)
                )
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
                local = stack.enter_context(
                    open(private_tmp_dir("locks") / key_of(str(path.resolve())), "a+b")
                )
                whole_file = struct.pack("hhqqi4x", fcntl.F_RDLCK if shared else fcntl.F_WRLCK, 0, 0, 0, 0)
                fcntl.fcntl(local, fcntl.F_OFD_SETLKW if block else fcntl.F_OFD_SETLK, whole_file)

        try:
            acquire(block=False)
        except BlockingIOError:
            if not wait:
                raise LockBusy(path) from None
            if on_wait:
                on_wait()
            acquire(block=True)
        yield
