"""Reads the DEP-3 fields of a patch: where it came from, and whether upstream knows of it."""

from __future__ import annotations

import re

_COMMIT_ID = re.compile(r"\b(?!\d{1,9}\b)[0-9a-f]{7,40}\b")  # a short number is more likely a bug's


def field(header: str, name: str) -> str:
    """The field may be in any paragraph, and in a comment. Several values are joined."""
    found = re.findall(rf"(?im)^(?:#+ ?)?{name}:[ \t]*(.*(?:\n[ \t]+\S.*)*)", header)
    return " ".join(" ".join(found).split())


def is_from_upstream(header: str) -> bool:
    is_copied = re.match(r"(?i)(upstream|backport)\b", field(header, "Origin"))
    return bool(is_copied or _applied(header))


def forwarded(header: str) -> str:
    """`no`, `not-needed`, or anything else for yes. Without the field, the others imply it."""
    implied = "not-needed" if is_from_upstream(header) else "yes" if field(header, "Bug") else "no"
    return field(header, "Forwarded") or implied


def commit_ids(header: str) -> list[list[str]]:
    """The ids in each field that names the commits of this change. A sentence may be about another commit."""
    values = (each.lower() for each in (field(header, "Origin"), _applied(header)))
    found = (_COMMIT_ID.findall(each) for each in values if not any(map(_is_sentence, each.split(","))))
    return list(filter(None, found))


def _applied(header: str) -> str:
    value = field(header, "Applied-Upstream")
    return "" if re.match(r"(?i)not?\b", value) else value


def _is_sentence(text: str) -> bool:
    others = [word for word in text.split() if not _COMMIT_ID.search(word)]
    return bool(_COMMIT_ID.search(text) and others[2:])
