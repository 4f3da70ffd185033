"""Keeps credentials out of everything that kitbuild writes or prints."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec

S = TypeVar("S", bound=msgspec.Struct)

MASK = "***"
# The user in ssh://git@host is kept: it is not a secret, and the address needs it.
_USERINFO = re.compile(r"(?<=://)(?:(?<!ssh://)[^/\s'\"]+|[^/\s'\":]*:[^/\s'\"]*)@")
_SECRET_PARAMETER = re.compile(
    r"([?&][\w-]*(?:token|key|secret|password|signature|sig|credential|auth)=)([^&#\s'\"]+)", re.IGNORECASE
)
_BARE_PROXY = re.compile(r"^[^/\s:@]+:([^/\s]+)@")
_SECRET_NAME = re.compile(r"(^|_)(token|secret|password|passwd|api_?key)$", re.IGNORECASE)
_MIN_SECRET_LENGTH = 4  # masking shorter strings would garble ordinary text


def redact(text: str) -> str:
    """`text` with the user, password and token parameters removed from every URL."""
    if "://" not in text:
        return text
    return _SECRET_PARAMETER.sub(rf"\1{MASK}", _USERINFO.sub("", text))


def redact_data(data: Any, *, by_name: bool = True) -> Any:
    """Applies `redact` to every string in JSON-like data.

    With `by_name`, it also masks the values of keys such as `token` or `password`.
    """
    if isinstance(data, str):
        return redact(data)
    if isinstance(data, dict):
        return {
            key: MASK
            if by_name and value and isinstance(value, str) and is_secret_name(key)
            else redact_data(value, by_name=by_name)
            for key, value in data.items()
        }
    if isinstance(data, (list, tuple)):
        return [redact_data(item, by_name=by_name) for item in data]
    return data


def redacted(record: S) -> S:
    """`redact_data` for a typed record."""
    return msgspec.convert(redact_data(msgspec.to_builtins(record)), type(record))


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def secrets_in(named_values: Iterable[tuple[str, str]]) -> list[bytes]:
    """The secret parts of variables or arguments, longest first, for masking in a command's output."""
    found: set[str] = set()
    for name, value in named_values:
        if is_secret_name(name):
            found.add(value)
        if name.lower().endswith("_proxy"):
            found.update(_BARE_PROXY.findall(value))
        if "://" in value:
            found.update(userinfo[:-1].split(":", 1)[-1] for userinfo in _USERINFO.findall(value))
            found.update(secret for _, secret in _SECRET_PARAMETER.findall(value))
    found.update([unquote(secret) for secret in found])
    encoded = (secret.encode(errors="surrogateescape") for secret in found)
    return sorted((secret for secret in encoded if len(secret) >= _MIN_SECRET_LENGTH), key=len, reverse=True)
