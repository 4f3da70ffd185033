"""Reads an mbox with the programs that `git am` uses."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kitbuild.commands.patch.descriptions import HeaderText, PatchHeader
from kitbuild.core import git
from kitbuild.core.errors import FlagError
from kitbuild.patching.tools import NO_GIT_CONFIG_ENV


class Mail(NamedTuple):
    description: PatchHeader
    diff: bytes
    commit: str  # that `git format-patch` made it from, if any


def read_mails(mbox: bytes, scratch: Path) -> Iterator[Mail]:
    def run(*arguments: str, stdin: bytes) -> str:
        done = git.run(arguments, scratch, stdin=stdin, env=NO_GIT_CONFIG_ENV)
        if done.status:
            raise FlagError(
                "--from", f"git cannot read the mbox: {done.text}", "Create it with `git format-patch`."
            )
        return done.stdout.decode(errors="surrogateescape")

    was_saved_with_crlf = mbox.partition(b"\n")[0].endswith(b"\r")
    count = run("mailsplit", "-o.", *["--keep-cr"] * (not was_saved_with_crlf), stdin=mbox)
    for number in range(1, int(count) + 1):
        mail = (scratch / f"{number:04}").read_bytes()
        fields = dict(re.findall(r"(?m)^(\w+): (.*)", run("mailinfo", "-b", "message", "diff", stdin=mail)))
        head = "From: {Author} <{Email}>\nDate: {Date}\nSubject: {Subject}\n\n".format_map(
            defaultdict(str, fields)
        )
        body = (scratch / "message").read_bytes().decode(errors="surrogateescape")
        commit = re.match(rb"From ([0-9a-f]{40})?", mail)
        yield Mail(
            HeaderText.parse(head + body).read(),
            (scratch / "diff").read_bytes(),
            ((commit and commit[1]) or b"").decode(),
        )
