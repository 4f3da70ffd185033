"""Runs GNU patch and `git apply` on numbered copies of the files.

Neither tool sees a file name from a patch. So nothing is written outside the scratch directory, no
.gitattributes or enclosing repository has an effect, and the tools' different rules for names do not matter.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.core import git, process
from kitbuild.core.errors import HostError
from kitbuild.patching.diff import Change
from kitbuild.patching.hunks import Hunk, Reader, split_lines

# Makes git ignore all user and system configuration and attributes.
NO_GIT_CONFIG_ENV = {
    **dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"), os.devnull),
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
    "GIT_DIFF_OPTS": "",
}
_NO_REPOSITORY_ENV = {**NO_GIT_CONFIG_ENV, "GIT_DIR": os.devnull}
_REPORT = re.compile(
    r"^patching file (\d+)$"
    r"|^Hunk #(\d+) (succeeded|FAILED) at -?\d+(?: with fuzz (\d+))?(?: \(offset (-?\d+) lines?\))?",
    re.MULTILINE,
)


class Placement(NamedTuple):
    """The result of a hunk that failed, or that applied with an offset or fuzz."""

    number: int
    failed: bool = False
    offset: int = 0
    fuzz: int = 0


def gnu_patch(directory: Path, files: Mapping[str, Sequence[Hunk]], fuzz: int) -> dict[str, list[Placement]]:
    """Patches all of `files` in one run, and continues after failed hunks."""
    # --force never asks and never reverses; --binary leaves line endings alone.
    flags = ["--force", "--binary", "--unified", "-p0", f"--fuzz={fuzz}", "--no-backup-if-mismatch"]
    (directory / "input").write_bytes(b"".join(_unified(name, hunks) for name, hunks in files.items()))
    ran = process.capture(
        ["patch", *flags, "--reject-file=-", "--get=0", "--input=input"],
        cwd=directory,
        env=_environment(directory),
    )
    (directory / "input").unlink()
    placements = _placements(ran.text, "")
    failed = any(each.failed for its in placements.values() for each in its)
    if ran.status != failed or placements.keys() - {""} != files.keys():
        raise HostError(
            f"the patch program failed: {ran.text[-500:]}",
            "Check that `patch --version` names GNU patch, and that the cache's disk has free space.",
        )
    return placements


def git_apply_text(directory: Path, name: str, hunks: Sequence[Hunk]) -> list[Placement] | None:
    """Git accepts exact matches that GNU patch rejects: uneven context, and hunks out of order."""
    ran = _git_apply(directory, _unified(name, hunks), "--verbose", "-p0")
    return None if ran.status else _placements(ran.text, name)[name]


def git_apply_binary(directory: Path, files: Mapping[str, Change]) -> str:
    """Returns git's error message, or an empty string. A file that is to be created must not exist."""
    text = b""
    for name, change in files.items():
        kind = "new file mode 100644\n" if change.creates else "deleted file mode 100644\n" * change.deletes
        header = f"diff --git a/{name} b/{name}\n{kind}index {change.old_id}..{change.new_id}\n"
        text += header.encode() + b"GIT binary patch\n" + b"".join(change.binary)
    ran = _git_apply(directory, text)
    return (ran.text or "git apply failed") if ran.status or "error:" in ran.text else ""


def git_diff(old: bytes, new: bytes) -> list[Hunk]:
    """The differences between two texts, without context."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "old").write_bytes(old)
        Path(directory, "new").write_bytes(new)
        arguments = ["diff", "--no-index", "--text", "--histogram", "--unified=0", "old", "new"]
        ran = git.run(arguments, Path(directory), env=_NO_REPOSITORY_ENV)
    if ran.status not in (0, 1):
        raise HostError(f"git diff failed: {ran.text[-500:]}", "Check that the disk has free space.")
    reader = Reader(split_lines(ran.stdout))
    while reader.peek() and not reader.peek().startswith(b"@@"):
        reader.take()
    return reader.hunks()


def _git_apply(directory: Path, text: bytes, *flags: str) -> process.CommandResult:
    return git.run(["apply", "--whitespace=nowarn", *flags], directory, stdin=text, env=_NO_REPOSITORY_ENV)


def _environment(directory: Path) -> dict[str, str]:
    """A minimal environment, because GNU patch reads settings from many variables."""
    kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    return {**kept, "LC_ALL": "C", "TMPDIR": str(directory)}


def _unified(name: str, hunks: Sequence[Hunk]) -> bytes:
    return f"--- {name}\n+++ {name}\n".encode() + b"".join(hunk.unified() for hunk in hunks)


def _placements(output: str, name: str) -> dict[str, list[Placement]]:
    found: dict[str, list[Placement]] = {name: []}
    for file, number, outcome, fuzz, offset in _REPORT.findall(output):
        if file:
            name, found[file] = file, []
        else:
            found[name].append(Placement(int(number), outcome == "FAILED", int(offset or 0), int(fuzz or 0)))
    return found
