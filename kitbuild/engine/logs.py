"""Names log files, and extracts progress and the first real error from them in constant memory."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from kitbuild.core.events import Task

# Ninja's [3/10], Bazel's [1,234 / 5,678] and CMake's [ 30%]
_PROGRESS = re.compile(rb"(?:^|[\r\n])\[ *(\d[\d,]{0,12})(?: ?/ ?(\d[\d,]{0,12})|%)\] ?([^\r\n]*)")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")
# Error patterns, by priority. First: the causes that compilers, linkers, CMake, bash and Python print.
# Second: build systems' summaries, and git's harmless error when a build asks it for a version.
_CAUSES = (
    rb"\berror(?:\[\w+\])?: |fatal: (?!not a git repository)|undefined reference to|: cannot find |"
    rb"\bld(?:\.\w+)?: cannot |multiple definition of|"
    rb"CMake Error|command not found|unbound variable|No space left on device|Killed signal|"
    rb"^\w*(?:Error|Exception): |: not found$|Exec format error",
    rb"^ERROR\b|^FAILED: |fatal: |\*\*\* |No such file or directory|Permission denied|Read-only file system",
)
_CHUNK = 1 << 20
_WIDTH = 400


def log_path(directory: Path, stage: str, number: int, name: str) -> Path:
    """Returns a log's path. Deletes older logs with its number, so that a renamed step leaves none."""
    prefix = f"{stage}-{number:02}-"
    for old in directory.glob(f"{prefix}*.log"):
        old.unlink()
    return directory / f"{prefix}{slug(name)}.log"


def slug(name: str) -> str:
    return re.sub(r"[^\w.+]+", "-", name).strip("-")[:60]


def output_reader(task: Task) -> Callable[[bytes], None]:
    """Returns an observer of a log, which passes the output and the build system's progress to the task."""
    due = 0.0

    def observe(chunk: bytes) -> None:
        nonlocal due
        if task.on_output and chunk:
            task.on_output(chunk)
        if time.monotonic() >= due and (found := _PROGRESS.findall(chunk[-4096:])):
            due = time.monotonic() + 0.1
            done, total, text = found[-1]
            task.progress(
                int(done.replace(b",", b"")), int(total.replace(b",", b"") or 100), clean_line(text)
            )

    return observe


def first_error(log: Path, context: int = 4) -> list[str]:
    """Returns the first error line and the lines after it, or the end of the log if none matches."""
    with open(log, "rb") as file:
        for start in _error_offsets(log):
            file.seek(start)
            return _lines([file.readline(_CHUNK) for _ in range(context + 1)])
    return tail(log, context * 2)


def is_error(line: str) -> bool:
    return any(re.search(cause, line.encode(errors="replace")) for cause in _CAUSES)


def error_lines(log: Path, most: int) -> list[str]:
    with open(log, "rb") as file:
        lines = []
        for start in itertools.islice(_error_offsets(log), most):
            file.seek(start)
            lines.append(file.readline(_CHUNK))
    return _lines(lines)


def _error_offsets(log: Path) -> Iterator[int]:
    """Where the lines start that match the best pattern that matches at all."""
    for cause in _CAUSES:
        pattern, is_found = re.compile(cause, re.MULTILINE), False
        with open(log, "rb") as file:
            while chunk := file.read(_CHUNK) + file.readline(_CHUNK):
                for match in pattern.finditer(chunk):
                    is_found = True
                    yield file.tell() - len(chunk) + chunk.rfind(b"\n", 0, match.start()) + 1
        if is_found:
            return


def tail(log: Path, count: int) -> list[str]:
    with open(log, "rb") as file:
        file.seek(max(0, log.stat().st_size - 16384))
        return _lines(file.read().split(b"\n"))[-count:]


def clean_line(line: bytes) -> str:
    text = _COLOUR.sub("", line.rstrip().rpartition(b"\r")[2].decode(errors="replace"))
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH // 2]} ... {text[-_WIDTH // 2 :]}"


def _lines(lines: list[bytes]) -> list[str]:
    return [text for text in map(clean_line, lines) if text.strip()]
