"""Renders the Containerfile. Its filters escape every user value, so that none is read as syntax."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kitbuild.core import templates

TEMPLATES = Path(__file__).with_name("templates")

_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")
_PLAIN_COMMAND = re.compile(r"[\w@%+=:,./ &-]+", re.ASCII)


def render(**values: Any) -> bytes:
    filters: dict[str, Callable[..., str]] = {
        "line": _line,
        "text": _text,
        "words": shlex.join,
        "command": _command,
        "argv": _argv,
    }
    return templates.render(TEMPLATES / "Containerfile.j2", filters, **values).encode(errors="replace")


def _line(value: str) -> str:
    return _CONTROL.sub(" ", value).strip()


def _text(value: str) -> str:
    """Quotes a value for ENV or LABEL. The engine expands $NAME and escapes, except in single quotes."""
    return '"\'"'.join(f"'{part}'" for part in _line(value).split("'"))


def _command(script: str) -> str:
    """Quotes a script for RUN. In JSON form, the engine does not interpret a newline, backslash or <<."""
    return script if _PLAIN_COMMAND.fullmatch(script) else _argv(["/bin/sh", "-c", script])


def _argv(words: list[str]) -> str:
    return json.dumps(words, ensure_ascii=False)
