"""Writes the header of a saved patch. It keeps the form and every unchanged line of the old one."""

from __future__ import annotations

import email.utils
import re
from datetime import datetime, timedelta, timezone

from kitbuild.commands.patch.descriptions import (
    FIELD,
    KNOWN_FIELDS,
    SUBJECT_TAG,
    UNKNOWN_AUTHOR,
    HeaderText,
    PatchHeader,
    field_name,
    is_placeholder,
    uncommented,
)

_LIKE_A_DIFF = re.compile(
    r"^(?=[ \t]*(?:diff -|--- \S|\+\+\+ |@@ |\*{8}|Index: |Binary files ))", re.MULTILINE
)


def mail_header(description: PatchHeader) -> str:
    """A header in the format of `git format-patch`, so that `git am` and quilt accept the file too."""
    lines = [f"From {'0' * 40} Mon Sep 17 00:00:00 2001"]
    if description.author != UNKNOWN_AUTHOR:
        lines.append(f"From: {description.author}")
    if description.date and not is_placeholder(description.date):
        lines.append(f"Date: {_mail_date(description.date)}")
    lines += [f"Subject: [PATCH] {description.subject}", ""]
    if body := description.message.partition("\n\n")[2].strip("\n"):
        lines.append(_harmless(body))
    return "\n".join([*lines, "---", ""])


def edited_header(text: str, old: PatchHeader, new: PatchHeader) -> str | None:
    """`text` with the changes from `old` to `new`; None if its form has no place for them."""
    header = HeaderText.parse(text)
    if not header.has_known_fields:
        if old.author != new.author or not header.body.strip():
            return None
        written = {uncommented(line): line for line in header.body.split("\n")}
        lines = [written.get(line, _harmless(line)) for line in new.message.split("\n")]
        return header._replace(body="\n".join([*lines, "", ""])).text
    if new.author != old.author:
        is_dep3 = header.get("description") and not header.get("from")
        header = _with_field(header, "Author" if header.get("author") or is_dep3 else "From", new.author)
    if new.date != old.date and header.get("date"):
        header = _with_field(header, "Date", _mail_date(new.date))
    if new.message.split() != header.read().message.split():
        header = _with_message(header, new.message)
    return header.text


def _with_message(header: HeaderText, message: str) -> HeaderText:
    """The reverse of `HeaderText.read`, which joins the subject, description, body and other fields."""
    paragraphs = message.split("\n\n")
    if header.get("subject"):
        subject = " ".join(paragraphs.pop(0).split())
        if subject != header.subject:
            tag = SUBJECT_TAG.match(header.get("subject").strip())
            header = _with_field(header, "Subject", (tag[0] if tag else "") + subject)
    if (at := _fields_paragraph(header, paragraphs)) is None:
        header = _with_other_fields(header, [])
    else:
        header = _with_other_fields(header, [each[0] for each in FIELD.finditer(paragraphs.pop(at) + "\n")])
    body = "\n\n".join(paragraphs)
    if old := header.description:
        if f"{body}\n\n".startswith(f"{old}\n\n"):
            body = body[len(old) :]
        else:
            kept = header.body.strip("\n") if body.endswith(header.body.strip("\n")) else ""
            summary, _, details = body.removesuffix(kept).strip("\n").partition("\n\n")
            lines = [*summary.split("\n"), *(line or "." for line in _harmless(details).splitlines())]
            header, body = _with_field(header, "Description", "\n ".join(lines)), kept
    body = _harmless(body.strip("\n"))
    if body == header.body.strip("\n"):
        return header
    gap = header.body[len(header.body.rstrip("\n")) + 1 :] if header.body.strip() else ""
    return header._replace(body=f"\n{body}\n{gap}" if body else "\n")


def _fields_paragraph(header: HeaderText, paragraphs: list[str]) -> int | None:
    """Which paragraph of a message stands for the header's other fields, such as Origin and Forwarded."""
    present = {field_name(each) for each in header.others}
    for at in reversed(range(bool(header.description), len(paragraphs))):
        names = {field_name(each[0]) for each in FIELD.finditer(paragraphs[at] + "\n")}
        only_fields = not FIELD.sub("", paragraphs[at] + "\n") and (names - present).isdisjoint(KNOWN_FIELDS)
        if only_fields and (names & present or (header.description and not header.body.strip())):
            return at
    return None


def _with_other_fields(header: HeaderText, wanted: list[str]) -> HeaderText:
    """Each field stays in its place. New ones go last."""
    fields, others, left = [], header.others, list(wanted)
    for field in header.fields:
        if field not in others:
            fields.append(field)
        elif same := [each for each in left if field_name(each) == field_name(field)]:
            left.remove(same[0])
            fields.append(same[0])
    return header._replace(fields=[*fields, *left])


def _with_field(header: HeaderText, name: str, value: str) -> HeaderText:
    names = [field_name(each) for each in header.fields]
    at = names.index(name.lower()) if name.lower() in names else len(names)
    return header._replace(fields=[*header.fields[:at], f"{name}: {value}\n", *header.fields[at + 1 :]])


def _harmless(message: str) -> str:
    """Quotes a diff in a message, so that it is not applied."""
    return _LIKE_A_DIFF.sub("> ", message)


def _mail_date(date: str) -> str:
    seconds, zone = date.split()
    shift = timedelta(hours=int(zone[1:-2]), minutes=int(zone[-2:])) * (-1 if zone[0] == "-" else 1)
    return email.utils.format_datetime(datetime.fromtimestamp(int(seconds), timezone(shift)))
