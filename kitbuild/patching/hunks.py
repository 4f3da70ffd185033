"""Parses the hunks of unified, context and normal diffs into the unified form."""

from __future__ import annotations

import io
import re
from typing import NamedTuple

UNIFIED = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? ?\+(\d{1,9})(?:,(\d{1,9}))? ?@@? ?(.*)")
CONTEXT = re.compile(rb"\*{8,} ?(.*)")
NORMAL = re.compile(rb"(\d{1,9})(?:,(\d{1,9}))?([acd])(\d{1,9})(?:,(\d{1,9}))?\r?$")
_RANGE = re.compile(rb"(?:\*\*\*|---) (\d{1,9})(?:,(\d{1,9}))?(?: [-*]+)?\r?$")
_MAX_MISSING_BLANK_LINES = 3  # GNU patch has the same limit

Row = tuple[bytes, bytes]  # " ", "-" or "+", and the line with its ending


class MalformedPatch(Exception):
    """The file cannot be read as a patch."""

    def __init__(self, problem: str, hint: str = "", line: int = 0) -> None:
        self.problem, self.line = problem, line
        self.hint = (
            hint or "Download or create the patch again. If you edited it by hand, correct its line counts."
        )


class Hunk(NamedTuple):
    """One block of changed lines, with its context lines."""

    old_at: int  # the number of lines before it
    new_at: int
    rows: list[Row]
    heading: bytes = b""
    padded: bool = False  # the patch ended early, and the missing lines are assumed to be blank

    @property
    def old(self) -> list[bytes]:
        return [text for sign, text in self.rows if sign != b"+"]

    @property
    def new(self) -> list[bytes]:
        return [text for sign, text in self.rows if sign != b"-"]

    @property
    def context(self) -> tuple[int, int]:
        """How many unchanged lines it starts and ends with."""
        changed = [index for index, (sign, _) in enumerate(self.rows) if sign != b" "]
        return changed[0], len(self.rows) - 1 - changed[-1]

    def reversed(self) -> Hunk:
        opposite = {b"+": b"-", b"-": b"+", b" ": b" "}
        return Hunk(
            self.new_at, self.old_at, [(opposite[sign], text) for sign, text in self.rows], self.heading
        )

    def with_endings(self, old: bytes, new: bytes) -> Hunk:
        rows = [(sign, text[: -len(old)] + new if text.endswith(old) else text) for sign, text in self.rows]
        return self._replace(rows=rows)

    def unified(self) -> bytes:
        old, new = len(self.old), len(self.new)
        header = b"@@ -%d,%d +%d,%d @@\n" % (self.old_at + bool(old), old, self.new_at + bool(new), new)
        mark = b"\n\\ No newline at end of file\n"
        return header + b"".join(
            sign + text + (b"" if text.endswith(b"\n") else mark) for sign, text in self.rows
        )


def split_lines(content: bytes) -> list[bytes]:
    """Only LF ends a line."""
    return io.BytesIO(content).readlines()


class Reader:
    """A cursor over a patch's lines that parses hunks."""

    def __init__(self, lines: list[bytes]) -> None:
        self.lines = lines
        self.at = 0
        self.crlf = False  # the current file's header has CRLF, so the patch itself was saved that way

    def peek(self, ahead: int = 0) -> bytes:
        return self.lines[self.at + ahead] if self.at + ahead < len(self.lines) else b""

    def take(self) -> bytes:
        line = self.peek()
        self.at += bool(line)
        return line

    def malformed(self, problem: str, hint: str = "") -> MalformedPatch:
        return MalformedPatch(problem, hint, min(self.at + 1, len(self.lines)))

    def hunks(self) -> list[Hunk]:
        found = []
        while True:
            if header := UNIFIED.match(self.peek()):
                found.append(self._unified(header))
            elif (header := CONTEXT.match(self.peek())) and _RANGE.match(self.peek(1)):
                found.append(self._context(header[1]))
            elif header := NORMAL.match(self.peek()):
                found.append(self._normal(header))
            else:
                return found
            if all(sign == b" " for sign, _ in found[-1].rows):
                raise MalformedPatch("a hunk changes nothing", line=self.at)
            if not all(line.endswith(b"\n") for line in found[-1].old[:-1] + found[-1].new[:-1]):
                raise MalformedPatch("a hunk continues after 'No newline at end of file'", line=self.at)

    def _unified(self, header: re.Match[bytes]) -> Hunk:
        old, new = int(header[2] or 1), int(header[4] or 1)
        old_at, new_at = max(int(header[1]) - bool(old), 0), max(int(header[3]) - bool(new), 0)
        self.take()
        rows: list[Row] = []
        while (old or new) and (line := self.peek()):
            sign = line[:1]
            if sign == b"#":
                self.take()
                continue
            bare = sign == b"\t" or line in (b"\n", b"\r\n")  # editors and mailers drop the leading space
            sign = b" " if bare else sign
            old, new = old - (sign != b"+"), new - (sign != b"-")
            if sign not in b" +-" or old < 0 or new < 0:
                raise self.malformed("a hunk's lines do not match the counts in its @@ line")
            rows.append((sign, self._text(0 if bare else 1, added=sign == b"+")))
        if old != new or old > _MAX_MISSING_BLANK_LINES or (old and all(sign == b" " for sign, _ in rows)):
            raise self.malformed("the patch is truncated: it ends inside a hunk")
        self._reject_extra_lines()
        return Hunk(old_at, new_at, rows + [(b" ", b"\n")] * old, header[5].strip(), padded=bool(old))

    def _reject_extra_lines(self) -> None:
        """GNU patch and git would both drop changed lines beyond a hunk's counts, and report success."""
        ahead = 0
        while self.peek(ahead).startswith(b" "):
            ahead += 1
        if re.match(rb"\+(?!\+\+ )|-(?!-)", self.peek(ahead)):
            raise self.malformed("a hunk has more lines than its @@ line counts")

    def _context(self, heading: bytes) -> Hunk:
        self.take()
        old_first, old_count, old = self._context_side(b"-")
        new_first, new_count, new = self._context_side(b"+")
        # A side with no changes of its own is left out.
        old = old or [row for row in new if row[0] == b" "]
        new = new or [row for row in old if row[0] == b" "]
        if any(count > 1 and count != len(side) for count, side in ((old_count, old), (new_count, new))):
            raise self.malformed("the patch is truncated, or a hunk's lines do not match its ranges")
        starts = max(old_first - bool(old), 0), max(new_first - bool(new), 0)
        rows: list[Row] = []
        olds, news = old[::-1], new[::-1]
        while olds or news:
            if olds and olds[-1][0] != b" ":
                rows.append((b"-", olds.pop()[1]))
            elif news and news[-1][0] != b" ":
                rows.append((b"+", news.pop()[1]))
            elif olds and news and olds[-1] == news.pop():
                rows.append(olds.pop())
            else:
                raise self.malformed("the two sides of a hunk differ in their context")
        return Hunk(*starts, rows, heading.strip())

    def _context_side(self, sign: bytes) -> tuple[int, int, list[Row]]:
        span = _RANGE.match(self.peek())
        if not span:
            raise self.malformed("the patch is truncated, or a hunk's lines do not match its ranges")
        self.take()
        count = int(span[2] or span[1]) - int(span[1]) + 1
        rows: list[Row] = []
        while len(rows) < count:
            line = self.peek()
            if line in (b"\n", b"\r\n") and (rows or self.peek(1)[:2] in (b"  ", b"! ", sign + b" ")):
                rows.append((b" ", self._text(0)))
            elif line[:1] in (b" ", b"!", sign) and line[1:2] in b" \t\r\n":
                rows.append((line[:1], self._text(2 if line[1:2] in b" \t" else 1, added=sign == b"+")))
            else:
                break
        if sign == b"+" and 0 < len(rows) < count:
            raise self.malformed("the patch is truncated: it ends inside a hunk")
        return int(span[1]), count, rows

    def _normal(self, header: re.Match[bytes]) -> Hunk:
        old = 0 if header[3] == b"a" else int(header[2] or header[1]) - int(header[1]) + 1
        new = 0 if header[3] == b"d" else int(header[5] or header[4]) - int(header[4]) + 1
        self.take()
        rows: list[Row] = []
        for mark, sign, count in ((b"<", b"-", old), (b">", b"+", new)):
            if rows and count and self.peek().rstrip() == b"---":
                self.take()
            for _ in range(count):
                if not self.peek().startswith(mark):
                    raise self.malformed("the patch is truncated, or a hunk's lines do not match its ranges")
                rows.append((sign, self._text(2 if self.peek()[1:2] in b" \t" else 1, added=sign == b"+")))
        return Hunk(int(header[1]) - bool(old), int(header[4]) - bool(new), rows)

    def _text(self, margin: int, added: bool = False) -> bytes:
        if not self.peek().endswith(b"\n") and added:  # any other line is checked against the file
            hint = "Download or create the patch again. If that line is complete, end it with a newline."
            raise self.malformed("the patch may be truncated: it ends in the middle of an added line", hint)
        text = self.take()[margin:].removesuffix(b"\n")
        if self.crlf:
            text = text.removesuffix(b"\r")
        if self.peek().startswith(b"\\"):  # "No newline at end of file", in any language
            self.take()
            return text
        return text + b"\n"
