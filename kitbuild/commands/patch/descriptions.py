"""Converts between the header text above a patch's diff and a commit's author and message."""

from __future__ import annotations

import codecs
import email.errors
import email.header
import email.utils
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import PurePosixPath
from typing import NamedTuple

from kitbuild.patching import Patch
from kitbuild.patching.diff import parse
from kitbuild.patching.hunks import split_lines

UNKNOWN_AUTHOR = "unknown <unknown@kitbuild.invalid>"
_FIELD = re.compile(r"([A-Za-z][\w-]*):[ \t]*(.*(?:\n[ \t].*)*)\n")
_KNOWN = ("from", "author", "date", "subject", "description")
_TRANSPORT = ("mime-version", "content-type", "content-transfer-encoding", "message-id", "in-reply-to")
_DIFFSTAT = re.compile(r"^---\n(?:(?: .*)?\n)*\Z", re.MULTILINE)
_DIFF_LEAD = re.compile(r"(?:^(?:diff |Index: |={20}|RCS file: |retrieving revision ).*\n)+\Z", re.MULTILINE)
_LIKE_A_DIFF = re.compile(
    r"^(?=[ \t]*(?:diff -|--- \S|\+\+\+ |@@ |\*{8}|Index: |Binary files ))", re.MULTILINE
)


class PatchHeader(NamedTuple):
    """The author, date and message of a patch or commit."""

    author: str  # Name <address>
    date: str  # git's raw form, "1700000000 +0800"; empty when the patch has none
    message: str

    @property
    def subject(self) -> str:
        return " ".join(self.message.split("\n\n")[0].split())


def describe(patch: Patch) -> PatchHeader:
    """Reads an email header, a DEP-3 header or free text. Several commits in one file give one message."""
    first, *later = (_read(text) for text in _preambles(patch.content))
    more = [each.message + f"\n\nAuthor: {each.author}" * (each.author != first.author) for each in later]
    message = "\n\n".join(part for part in (first.message, *more) if part.strip())
    return first._replace(message=message or PurePosixPath(patch.name).stem)


def existing_preamble(content: bytes) -> bytes | None:
    """A patch's text without its diff and diffstat; None when it contains several commits."""
    first, *later = _preambles(content)
    return None if later else _DIFFSTAT.sub("---\n", first).encode(errors="surrogateescape")


def mail_preamble(description: PatchHeader) -> bytes:
    """A header in the format of `git format-patch`, so that `git am` and quilt accept the file too."""
    lines = [f"From {'0' * 40} Mon Sep 17 00:00:00 2001"]
    if description.author != UNKNOWN_AUTHOR:
        lines.append(f"From: {description.author}")
    if description.date:
        seconds, zone = description.date.split()
        shift = timedelta(hours=int(zone[1:-2]), minutes=int(zone[-2:])) * (-1 if zone[0] == "-" else 1)
        lines.append(
            f"Date: {email.utils.format_datetime(datetime.fromtimestamp(int(seconds), timezone(shift)))}"
        )
    lines += [f"Subject: [PATCH] {description.subject}", ""]
    if body := description.message.partition("\n\n")[2].strip("\n"):
        lines.append(_LIKE_A_DIFF.sub("> ", body))  # a diff quoted in the message must not be applied
    return "\n".join([*lines, "---", ""]).encode(errors="surrogateescape")


def _preambles(content: bytes) -> list[str]:
    lines = split_lines(content.removeprefix(codecs.BOM_UTF8))
    starts = {change.commit: change.line - 1 for change in reversed(parse(content))}
    found = []
    for number, end in enumerate(sorted(starts.values())):
        text = b"".join(lines[:end]).decode(errors="surrogateescape").replace("\r\n", "\n")
        if number:
            text = "From " + re.split(r"(?m)^(?:From|commit) (?=[0-9a-f]{40}\b)", text)[-1]
        found.append(_DIFF_LEAD.sub("", text))
    return found


def _read(text: str) -> PatchHeader:
    text = re.sub(r"\A(From|commit) [0-9a-f]{40}\b.*\n", "", _DIFFSTAT.sub("", text).lstrip("\n"))
    fields: dict[str, str] = {}
    others, at = "", 0
    while field := _FIELD.match(text, at):
        name, at = field[1].lower(), field.end()
        if name in _KNOWN and name not in fields:
            fields[name] = field[2]
        elif name not in _TRANSPORT:
            others += field[0]
    if not fields:
        return PatchHeader(
            UNKNOWN_AUTHOR, "", re.sub(r"(?m)^#+ ?", "", text).strip()
        )  # git would drop such lines
    subject = re.sub(r"^\[[^]]*\bPATCH\b[^]]*\]\s*", "", _decoded(fields.get("subject", "")))
    summary, _, details = fields.get("description", "").partition("\n")
    parts = [subject, summary, re.sub(r"(?m)^ (\.$)?", "", details), text[at:], others]
    message = "\n\n".join(part.strip("\n") for part in parts if part.strip()).strip()
    return PatchHeader(
        _author(fields.get("from") or fields.get("author", "")), _date(fields.get("date", "")), message
    )


def _decoded(value: str) -> str:
    value = " ".join(value.split())
    if "=?" in value and value.isascii():
        with suppress(LookupError, ValueError, email.errors.HeaderParseError):
            return " ".join(str(email.header.make_header(email.header.decode_header(value))).split())
    return value


def _author(value: str) -> str:
    name, _, address = _decoded(value).partition("<")
    name, address = (re.sub(r'[<>"\\\0]', "", each).strip() for each in (name, address.partition(">")[0]))
    if not address and "@" in name:
        address = name
    return f"{name or address} <{address}>" if name or address else UNKNOWN_AUTHOR


def _date(value: str) -> str:
    parsed = email.utils.parsedate_tz(value) if value.strip() else None
    with suppress(ValueError, OverflowError):
        if parsed and 0 <= (seconds := email.utils.mktime_tz(parsed)) < 1 << 32:
            minutes = (parsed[9] or 0) // 60
            if abs(minutes) <= 14 * 60:
                return f"{seconds} {'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}{abs(minutes) % 60:02}"
    return ""
