"""Runs pip to download packages, with the user's own pip settings."""

from __future__ import annotations

import errno
import os
import re
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.core import process
from kitbuild.core.redaction import redact

OWN_PIP = (sys.executable, "-m", "pip")
_OLD_TAGS = {5: "manylinux1", 12: "manylinux2010", 17: "manylinux2014"}
_SDIST_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar", ".zip")
_SDIST = re.compile(rf"(.+)-(\d[\w.+!]*?)(?:{'|'.join(map(re.escape, _SDIST_SUFFIXES))})")
_WHEEL = re.compile(r"([^-]+)-([^-]+)(?:-\d[^-]*)?-([^-]+-[^-]+-[^-]+)\.whl")
# `pip download` builds an sdist to read its metadata, and no option prevents that. That runs the package's
# code and may compile it. So end pip when it first reads the archive, and leave a link to that file.
_PIP_UNTIL_SDIST = f"""
import os, runpy, sys
del sys.path[0]
destination = sys.argv.pop(1)
def stop_at_archive(event, args):
    if event == "open" and isinstance(args[0], str) and args[0].endswith({_SDIST_SUFFIXES}):
        path, _, flags = args
        if flags & os.O_ACCMODE == os.O_RDONLY and path not in sys.path and os.path.isfile(path):
            os.symlink(os.path.abspath(path), os.path.join(destination, os.path.basename(path)))
            os._exit(0)
sys.addaudithook(stop_at_archive)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


class PipError(Exception):
    """pip failed. The message is the last lines of its output, indented."""


class Distribution(NamedTuple):
    """What the file name of a wheel or an sdist says."""

    name: str
    version: str
    tags: str = ""  # empty for an sdist

    @classmethod
    def of(cls, file: str) -> Distribution | None:
        parts = _WHEEL.fullmatch(file) or _SDIST.fullmatch(file)
        return cls(*parts.groups()) if parts else None

    @property
    def requirement(self) -> str:
        """An sdist's name may spell its version in another way than pip does, which only `==` accepts."""
        return f"{self.name}{'===' if self.tags else '=='}{self.version}"


def sdist_download(destination: Path) -> list[str]:
    """The command that links to one requirement's sdist in `destination`, and runs none of its code."""
    return [sys.executable, "-c", _PIP_UNTIL_SDIST, str(destination), "download", "--no-binary=:all:"]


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
