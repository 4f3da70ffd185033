"""Reads the header text above a patch's diff as a commit's author and message."""

from __future__ import annotations

import codecs
import email.errors
import email.header
import email.utils
import re
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from kitbuild.patching import Patch
from kitbuild.patching.diff import parse
from kitbuild.patching.hunks import split_lines
from kitbuild.patching.sections import LEAD

UNKNOWN_AUTHOR = "unknown <unknown@kitbuild.invalid>"
# A fixed date gives the same commit ids each time, and cannot equal a new commit's date.
_PLACEHOLDER_DATE = 946684800
FIELD = re.compile(r"([A-Za-z][\w-]*):[ \t]*(.*(?:\n[ \t].*)*)\n")
SUBJECT_TAG = re.compile(r"\[[^]]*\bPATCH\b[^]]*\]\s*")
KNOWN_FIELDS = ("from", "author", "date", "subject", "description")
_TRANSPORT = ("mime-version", "content-type", "content-transfer-encoding", "message-id", "in-reply-to")
_DIFFSTAT = re.compile(r"^---\n(?:(?: .*)?\n)*\Z", re.MULTILINE)
_DIFF_LEAD = re.compile(rf"(?:^(?:{LEAD}).*\n)+\Z", re.MULTILINE)
_ENVELOPE = re.compile(r"\n*(?:(?:From|commit) ([0-9a-f]{40})\b.*\n)?")


class PatchHeader(NamedTuple):
    """The author, date and message of a patch or commit."""

    author: str  # Name <address>
    date: str  # git's raw form, "1700000000 +0800"; empty when the patch has none
    message: str

    @property
    def subject(self) -> str:
        return " ".join(self.message.split("\n\n")[0].split())


class HeaderText(NamedTuple):
    """The parts of an email header, a DEP-3 header or free text, as they are written."""

    envelope: str  # the line with the commit's id
    fields: list[str]  # each with its continuation lines
    body: str
    tail: str  # `---` and the diffstat

    @classmethod
    def parse(cls, text: str) -> HeaderText:
        envelope, diffstat = _ENVELOPE.match(text), _DIFFSTAT.search(text)
        assert envelope
        fields, at, end = [], envelope.end(), diffstat.start() if diffstat else len(text)
        while field := FIELD.match(text, at, end):
            fields.append(field[0])
            at = field.end()
        header = cls(envelope[0], fields, text[at:end], text[end:])
        return (
            header if header.has_known_fields else header._replace(fields=[], body=text[envelope.end() : end])
        )

    @property
    def text(self) -> str:
        return "".join([self.envelope, *self.fields, self.body, self.tail])

    @property
    def has_known_fields(self) -> bool:
        return any(field_name(each) in KNOWN_FIELDS for each in self.fields)

    @property
    def others(self) -> list[str]:
        """The fields that a commit has no place for. They end its message."""
        names = [field_name(each) for each in self.fields]
        return [
            field
            for at, (name, field) in enumerate(zip(names, self.fields))
            if name not in _TRANSPORT and (name not in KNOWN_FIELDS or name in names[:at])
        ]

    @property
    def subject(self) -> str:
        subject = _decoded(self.get("subject"))
        return subject[tag.end() :] if (tag := SUBJECT_TAG.match(subject)) else subject

    @property
    def description(self) -> str:
        summary, _, details = self.get("description").partition("\n")
        return _paragraphs(summary, re.sub(r"(?m)^ (\.$)?", "", details))

    def get(self, name: str) -> str:
        values = (each.partition(":")[2] for each in self.fields if field_name(each) == name)
        return next(values, "").lstrip(" \t").removesuffix("\n")

    def without_diffstat(self) -> HeaderText:
        return self._replace(tail=self.tail[: len("---\n")])

    def read(self) -> PatchHeader:
        if not self.fields:
            return PatchHeader(UNKNOWN_AUTHOR, "", uncommented(self.body).strip())
        message = _paragraphs(self.subject, self.description, self.body, "".join(self.others)).strip()
        return PatchHeader(_author(self.get("from") or self.get("author")), _date(self.get("date")), message)


def describe(patch: Patch) -> PatchHeader:
    """Several commits in one file give one message, which names the author and id of each later one."""
    first, *later = (HeaderText.parse(text) for text in header_texts(patch.content))
    description = first.read()
    parts = [description.message]
    for header in later:
        author, _, message = header.read()
        ids = "".join(f"Commit: {each}" for each in _ENVELOPE.findall(header.envelope)[:1] if each.strip("0"))
        parts += [message, f"Author: {author}\n" * (author != description.author) + ids]
    return description._replace(message=_paragraphs(*parts) or PurePosixPath(patch.name).stem)


def header_texts(content: bytes) -> list[str]:
    """The text above the diff of each commit in a patch, with LF line endings."""
    lines = split_lines(content.removeprefix(codecs.BOM_UTF8))
    starts = {change.commit: change.line - 1 for change in reversed(parse(content))}
    found = []
    for number, end in enumerate(sorted(starts.values())):
        text = b"".join(lines[:end]).decode(errors="surrogateescape").replace("\r\n", "\n")
        if number:
            text = re.split(r"(?m)^(?=(?:From|commit) [0-9a-f]{40}\b)", text)[-1]
        found.append(_DIFF_LEAD.sub("", text))
    return found


def placeholder_date(number: int) -> str:
    """For the commit of a patch that has no date."""
    return f"{_PLACEHOLDER_DATE + number} +0000"


def is_placeholder(date: str) -> bool:
    return 0 <= int(date.split()[0]) - _PLACEHOLDER_DATE < 86400


def field_name(field: str) -> str:
    return field.partition(":")[0].lower()


def uncommented(text: str) -> str:
    """Git would drop the lines of a message that start with #."""
    return re.sub(r"(?m)^#+ ?", "", text)


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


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
