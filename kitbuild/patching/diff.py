"""Parses a patch file into a list of changes, one for each file header."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field, replace

from kitbuild.patching.hunks import CONTEXT, NORMAL, UNIFIED, Hunk, MalformedPatch, Reader, split_lines
from kitbuild.patching.names import git_names, header_name, unquote
from kitbuild.trees.index import EXECUTABLE, FILE, LINK

SUBMODULE = 0o160000
_COMMIT = re.compile(rb"(From|commit) [0-9a-f]{40}\b")
_BINARY_NOTICE = re.compile(
    "(?:Binary files|Files|二进制文件) (.*) (?:and|和) (.*) (?:differ\r?$|不同)".encode()
)
_BLOB_ID = re.compile("[0-9a-f]{4,40}")
_GIT_FIELD = re.compile(
    rb"(old mode|new mode|deleted file mode|new file mode|(?:copy|rename) (?:from|to|old|new)"
    rb"|(?:dis)?similarity index|index) (.*?)\r?$"
)


@dataclass
class Change:
    """The part of a patch that changes one file: its header and its hunks or binary data."""

    line: int  # where its header starts
    commit: int = 0  # which commit it belongs to, if the patch file has several
    old: str = ""  # names as written, before -pN
    new: str = ""
    end: int = 0  # its last line
    problem: MalformedPatch | None = None  # it has no data, so it can only be excluded
    other: str = ""  # from an `Index:` line
    git: bool = False
    creates: bool = False
    deletes: bool = False
    move: str = ""  # "rename", "copy" or its reverse, "uncopy"; then the names lack git's a/ and b/
    old_mode: int = 0
    new_mode: int = 0
    old_id: str = ""  # blob ids, often abbreviated
    new_id: str = ""
    crlf: bool = False  # the patch was saved with CRLF, so its original line endings are unknown
    hunks: list[Hunk] = field(default_factory=list)
    binary: list[bytes] = field(default_factory=list)  # git's forward block, then its reverse one
    by_id: bool = False  # deletes a binary file that only `old_id` describes

    def reversed(self) -> Change:
        """The reverse change. It is used only to detect a patch that is already applied."""
        return replace(
            self,
            old=self.new,
            new=self.old,
            creates=self.deletes,
            deletes=self.creates,
            move="uncopy" if self.move == "copy" else self.move,
            old_mode=self.new_mode,
            new_mode=self.old_mode,
            old_id=self.new_id,
            new_id=self.old_id,
            hunks=[hunk.reversed() for hunk in self.hunks],
            binary=self.binary[::-1],
        )


def parse(content: bytes) -> list[Change]:
    """Raises MalformedPatch unless the file has at least one change, and each has a clear end."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if not content.strip():
        raise MalformedPatch(
            "the file is empty", "Create the patch again, or remove it from the series or recipe."
        )
    if re.match(rb"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", content, re.IGNORECASE):
        raise MalformedPatch(
            "the file is an HTML page, not a patch", "Download the raw patch, not its web page."
        )
    lines = split_lines(content)
    changes = _changes(Reader(lines))
    # GNU patch accepts a diff in which every line is indented.
    if not changes and (indented := re.search(rb"^([ \t]+)(@@ -\d|\*{15})", content, re.MULTILINE)):
        changes = _changes(Reader([line.removeprefix(indented[1]) for line in lines]))
    if changes:
        return changes
    if b"\0" in content:
        raise MalformedPatch(
            "the file is not plain text", "Unpack it if it is compressed; save UTF-16 as UTF-8."
        )
    raise MalformedPatch(
        "the file contains no diff", "Create it with `git diff`, `git format-patch` or `diff -u`."
    )


def _changes(reader: Reader) -> list[Change]:
    changes: list[Change] = []
    commit, index_name = 0, ""
    while line := reader.peek():
        change = Change(reader.at + 1, commit, other=index_name)
        if line.startswith(b"diff --git "):
            _read_git(reader, change)
        elif _at_names(reader) and (_starts_hunk(reader.peek(2)) or not reader.peek(3)):
            _read_names(reader, change)
            _read_hunks(reader, change)
        elif index_name and NORMAL.match(line):
            reader.crlf = change.crlf = line.endswith(b"\r\n")
            change.hunks = reader.hunks()
        elif notice := _BINARY_NOTICE.match(line):
            change.old, change.new = (unquote(each) * (each != b"/dev/null") for each in notice.groups())
            _read_binary_notice(reader, change)
        else:
            _reject_stray_line(reader, after_change=bool(changes))
            commit += bool(_COMMIT.match(line))
            if line.startswith(b"Index: "):
                index_name = unquote(line[len(b"Index: ") :].strip())
            reader.take()
            continue
        change.end = reader.at
        changes.append(change)
        index_name = ""
    return changes


def _at_names(reader: Reader) -> bool:
    return (reader.peek()[:4], reader.peek(1)[:4]) in ((b"--- ", b"+++ "), (b"*** ", b"--- "))


def _starts_hunk(line: bytes) -> bool:
    return line.startswith(b"@@") or bool(CONTEXT.match(line))


def _read_names(reader: Reader, change: Change) -> None:
    reader.crlf = change.crlf = reader.peek(1).endswith(b"\r\n")
    (old, _), (new, deletes) = header_name(reader.take()), header_name(reader.take())
    if not change.move:
        change.old, change.new = old or change.old, new or change.new
    change.creates |= not old
    change.deletes |= deletes


def _read_hunks(reader: Reader, change: Change) -> None:
    change.hunks = reader.hunks()
    if not change.hunks:
        raise reader.malformed("the patch is truncated or damaged: a file's header has no hunk after it")
    if not change.git:
        change.creates = len(change.hunks) == 1 and not change.hunks[0].old and not change.hunks[0].old_at
        change.deletes &= not change.new or not any(hunk.new for hunk in change.hunks)


def _read_git(reader: Reader, change: Change) -> None:
    change.git = True
    change.old, change.new = git_names(reader.take())
    while found := _GIT_FIELD.match(reader.peek()):
        _set_field(reader, change, found[1].decode(), found[2])
        reader.take()
    if _at_names(reader):
        _read_names(reader, change)
        _read_hunks(reader, change)
    elif reader.peek().startswith(b"GIT binary patch"):
        _read_binary(reader, change)
    elif _BINARY_NOTICE.match(reader.peek()):
        _read_binary_notice(reader, change)
    else:
        _reject_stray_line(reader, after_change=True)
        empty = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
        ids = {
            each for each in (change.old_id, change.new_id) if each.strip("0") and not empty.startswith(each)
        }
        has_effect = change.move or change.creates or change.deletes or change.old_mode != change.new_mode
        if not has_effect or (ids and change.old_id != change.new_id):
            cause = "made with `git diff -D`" if change.deletes else "damaged"
            change.problem = reader.malformed(
                f"the patch is truncated or {cause}: a file's header has no hunk after it"
            )
    if not (change.old and change.new):
        raise change.problem or MalformedPatch(
            "cannot determine the file names in this header", line=change.line
        )


def _set_field(reader: Reader, change: Change, name: str, value: bytes) -> None:
    if name.startswith(("copy", "rename")):
        change.move = name.split()[0]
        if name.endswith(("from", "old")):
            change.old, change.new = unquote(value), ""
        else:
            change.new = unquote(value)
    elif name == "index":
        ids, _, mode = value.strip().partition(b" ")
        change.old_id, _, change.new_id = ids.decode(errors="replace").partition("..")
        if mode:
            change.old_mode = change.new_mode = _mode(reader, mode)
    elif name in ("old mode", "deleted file mode"):
        change.old_mode, change.deletes = _mode(reader, value), name != "old mode"
    elif name in ("new mode", "new file mode"):
        change.new_mode, change.creates = _mode(reader, value), name != "new mode"


def _mode(reader: Reader, text: bytes) -> int:
    if not re.fullmatch(rb"(100[0-7]{3}|120[0-7]{3}|160000) *", text):
        raise reader.malformed(f"'{text.decode(errors='replace')}' is not a file mode")
    mode = int(text, 8)
    return mode & 0o170000 if mode >= LINK else EXECUTABLE if mode & 0o100 else FILE


def _read_binary(reader: Reader, change: Change) -> None:
    reader.take()
    while len(change.binary) < 2 and re.match(rb"(literal|delta) \d", reader.peek()):
        block = b""
        while line := reader.take().strip():
            block += line + b"\n"
        change.binary.append(block + b"\n")
    if not change.binary or not re.fullmatch("[0-9a-f]{80}", change.old_id + change.new_id):
        raise reader.malformed("a binary change is truncated, or lacks the full ids on its index line")


def _read_binary_notice(reader: Reader, change: Change) -> None:
    change.by_id = change.deletes and bool(_BLOB_ID.fullmatch(change.old_id))
    if not change.by_id:
        notice = reader.peek().decode(errors="replace").strip()
        change.problem = reader.malformed(
            f"'{notice}' reports a change, but the patch has no data for it",
            "Create the patch again with `git diff --binary` or `git format-patch`.",
        )
    reader.take()


def _reject_stray_line(reader: Reader, after_change: bool) -> None:
    """Rejects a line that indicates a change which cannot be applied."""
    line = reader.peek()
    if line.startswith((b"diff --cc ", b"diff --combined ")):
        raise reader.malformed("a merge's combined diff cannot be applied", "Diff it against one parent.")
    if UNIFIED.match(line) or (after_change and line.startswith(b"@@ -")):
        raise reader.malformed("a hunk has no file header, or the hunk before it has wrong line counts")
    if after_change and not reader.peek(1) and re.match(rb"--- \S+/|diff -", line):
        raise reader.malformed("the patch is truncated: it ends inside a file's header")
