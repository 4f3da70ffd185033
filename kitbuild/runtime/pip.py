"""Runs pip to download packages, with the user's own pip settings."""

from __future__ import annotations

import errno
import os
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.redaction import redact

OWN_PIP = (sys.executable, "-m", "pip")
_OLD_TAGS = {5: "manylinux1", 12: "manylinux2010", 17: "manylinux2014"}


class PipError(Exception):
    """pip failed. The message is the last lines of its output, indented."""


def platform_tags(arch: str, glibc_minor: int) -> list[str]:
    """The tags of the wheels that load on glibc 2.`glibc_minor`, oldest first."""
    tags = []
    for minor in range(5, glibc_minor + 1):
        tags += [f"manylinux_2_{minor}", *filter(None, [_OLD_TAGS.get(minor)])]
    return [f"{tag}_{arch}" for tag in tags]


def run(
    command: Sequence[str | Path],
    scratch: Path,
    *,
    timeout: float | None = None,
    cancel: threading.Event | None = None,
) -> None:
    """Runs `command`, a `pip download` or `pip wheel` command line. Raises PipError if it fails."""
    # Not --no-input, which also turns the keyring off. A prompt ends at once, because stdin is empty.
    done = process.capture(
        [*command, "--quiet", "--disable-pip-version-check", "--no-color"],
        env={**os.environ, "TMPDIR": str(scratch), "PIP_REQUIRE_VIRTUALENV": "0"},
        timeout=timeout,
        cancel=cancel,
    )
    if not done.status:
        return
    if done.disk_full:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch))
    lines = redact(done.text).splitlines()[-8:]
    if "User for " in done.text:
        lines = ["the package index needs a login, and pip's settings, ~/.netrc and the keyring have none"]
    if done.status < 0:
        lines = ["pip timed out" if done.timed_out else f"pip was killed by signal {-done.status}"]
    raise PipError("".join(f"\n  {line[:300]}" for line in lines))
