"""Implements `--sandbox` with bubblewrap: a read-only host and no network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.errors import HostError


def command_prefix(
    bwrap: str, writable: Sequence[Path], cwd: Path, *, network: bool, devices: bool
) -> list[str]:
    """Returns the bwrap arguments to put before a command. Checks get the host's `devices`, such as a GPU."""
    words = [
        bwrap,
        "--ro-bind",
        "/",
        "/",
        *(["--dev-bind", "/dev", "/dev"] if devices else ["--dev", "/dev"]),
    ]
    words += ["--proc", "/proc", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
    words += [] if network else ["--unshare-net"]
    for directory in writable:
        directory.mkdir(parents=True, exist_ok=True)
        words += ["--bind", str(directory), str(directory)]
    return [*words, "--chdir", str(cwd), "--"]


def require_working(bwrap: str) -> None:
    tried = process.capture([*command_prefix(bwrap, [], Path("/"), network=False, devices=False), "true"])
    if tried.status:
        raise HostError(
            f"bubblewrap cannot create a sandbox on this host: {tried.text}",
            "Allow unprivileged user namespaces on this host, or build without --sandbox.",
        )
