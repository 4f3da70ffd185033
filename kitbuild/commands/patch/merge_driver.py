"""The git merge driver of a rebase: git's own merge, without second copies of lines that upstream adopted.

Git merges two insertions of the same lines cleanly unless they are at exactly the same place.
As a driver, this check also runs for the patches that follow `git rebase --continue`.
"""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

from kitbuild.commands.patch.duplicates import Duplicate, find_duplicates
from kitbuild.core import git
from kitbuild.patching.hunks import split_lines
from kitbuild.patching.tools import NO_GIT_CONFIG_ENV

NOTICE = "kitbuild: "  # starts each line that the driver prints
_CONFLICT, _FAILED = 3, 4  # Python itself exits with 1 or 2
_MERGE = ["merge-file", "-L", "upstream", "-L", "base", "-L", "patch"]


def command() -> str:
    """The driver's shell command. Git merges alone if the file is binary, or if this kitbuild was removed."""
    # The first entry of sys.path would be the upstream tree, whose files must not be imported.
    start = f"import sys; sys.path[0] = {str(Path(__file__).parents[3])!r}; from {__name__} import main"
    python = shlex.join([sys.executable, "-c", f"{start}; sys.exit(main(*sys.argv[1:]))"]).replace("%", "%%")
    fallback = f"git {shlex.join(_MERGE)} %A %O %B || exit 1"
    return f"{python} %A %O %B %P; case $? in 0) ;; {_CONFLICT}) exit 1 ;; *) {fallback} ;; esac"


def main(upstream: str, base: str, patched: str, name: str) -> int:
    """Replaces the file `upstream` with the result of the merge."""
    merge = git.run([*_MERGE, "--stdout", upstream, base, patched], env=NO_GIT_CONFIG_ENV)
    if not 0 <= merge.status < 128:
        return _FAILED
    merged = split_lines(merge.stdout)
    duplicates = find_duplicates(Path(base).read_bytes(), Path(upstream).read_bytes(), merge.stdout)
    for each in duplicates:
        action = "left out the patch's copy" if each.certain else "check whether the patch's copy is needed"
        found = f"upstream has added the patch's lines at line {each.line}"
        sys.stderr.write(f"{NOTICE}{name}: {found}; {action}\n")
    for each in reversed(duplicates):
        merged[each.start : each.end] = [] if each.certain else _conflict(each, merged)
    Path(upstream).write_bytes(b"".join(merged))
    return _CONFLICT if merge.status or not all(each.certain for each in duplicates) else 0


def _conflict(duplicate: Duplicate, merged: list[bytes]) -> list[bytes]:
    lines = [
        b"<<<<<<< upstream, which has such lines at its line %d\n" % duplicate.line,
        *duplicate.replaced,
        b"=======\n",
        *merged[duplicate.start : duplicate.end],
        b">>>>>>> patch\n",
    ]
    return [line if line.endswith(b"\n") else line + b"\n" for line in lines]
