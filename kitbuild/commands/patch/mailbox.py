"""Puts a new diff into a patch file that holds several commits, and keeps the header of each."""

from __future__ import annotations

import posixpath
import re

from kitbuild.commands.patch.descriptions import HeaderText, header_texts
from kitbuild.patching.diff import Change, parse


def with_new_diff(content: bytes, diff: bytes, *, split: bool) -> bytes:
    """Each file's diff goes to the last commit that changed the file; without `split`, all go to the last.

    A commit that has no diff left is quoted in the next one, unless none of its changes can be in `diff`.
    """
    headers = [HeaderText.parse(text).without_diffstat() for text in header_texts(content)]
    commits: dict[int, set[str]] = {}
    for change in parse(content):
        commits.setdefault(change.commit, set()).update(_names(change))
    names = list(commits.values())
    diffs = [b""] * len(headers)
    needed: set[int] = set()
    for part in re.split(rb"(?m)^(?=diff --git )", diff)[1:]:
        owners = _owners(_names(parse(part)[0]), names)
        needed.update(owners)
        diffs[owners[-1] if split else -1] += part
    result, quoted = b"", ""
    for at, (header, own) in enumerate(zip(headers, diffs)):
        if own:
            body = (
                header.body.rstrip("\n") + "\n" * bool(header.body.strip()) + quoted
                if quoted
                else header.body
            )
            result += header._replace(body=body).text.encode(errors="surrogateescape") + own
            quoted = ""
        elif at in needed:
            text = header._replace(tail="").text.strip("\n")
            quoted += "\nThis also contains:\n" + "".join(
                f"> {line}".rstrip() + "\n" for line in text.split("\n")
            )
    return result


def _owners(wanted: set[str], commits: list[set[str]]) -> list[int]:
    """The commits that changed a file. If upstream moved it, fewer parts of its path agree, or none."""
    for parts in range(max(name.count("/") for name in wanted), 0, -1):
        ends = {posixpath.join("/", *name.split("/")[-parts:]) for name in wanted}
        if found := [
            at for at, names in enumerate(commits) if any(f"/{n}".endswith((*ends,)) for n in names)
        ]:
            return found
    return list(range(len(commits)))


def _names(change: Change) -> set[str]:
    """The names with their first component, which a rename's header leaves out."""
    return {f"a/{name}" if change.move else name for name in (change.old, change.new, change.other) if name}
