"""Keeps credentials out of everything that kitbuild writes or prints.

`redact` finds the credentials in a URL by their place. `Secrets` finds those of one run by their values.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from urllib.parse import quote, quote_plus, unquote

import msgspec

from kitbuild.core.errors import KitbuildError

T = TypeVar("T")

MASK = "***"
_USERINFO = re.compile(
    r"""(?<=://)(?:
        [^/\s:]*:[^/\s]*
        # A password with a slash or a space. What follows the colon is not a port, so it can be nothing else.
        | [^/\s:@\['"]+:(?![\s'"$%{<(\[\\]|\d*(?![^/?\#\s'"),:;.\]]))(?:(?!://)[^@\n]){1,200}(?:@[^/\s@]*)*
        # A user alone. That of ssh://git@host is kept: it is not a secret, and the address needs it.
        | (?<!ssh://)(?:[^/\s'"]|(?<=\w)['"](?=\w))+
    )@""",
    re.VERBOSE,
)
_SECRET_PARAMETER = re.compile(
    r"""([?&;\#](?:pass|pw|[\w.-]*(?:
        token|key|secret|password|passwd|passphrase|passcode|pwd|jwt|signature|sig|credentials?|auth|authorization
        |bearer|session_?id|key_?id
    ))=)
    # A quote belongs to the value, unless it seems to close a quoted URL.
    ((?:[^&\#\s'"]|['"]+(?=[^&\#\s'",;:.)\]}>]))+)""",
    re.IGNORECASE | re.VERBOSE,
)
# A URL or a query inside another URL, from its encoded `:` or `?` on.
_ENCODED_URL = re.compile(r"""(?:ssh)?%(?:25)*3[AF][^&\#\s'"]*""", re.IGNORECASE)
_BARE_PROXY = re.compile(r"^[^/\s:@]+:([^/\s]+)@")
_SECRET_NAME = re.compile(
    r"(^|[_-])(token|secret|password|passwd|passphrase|jwt|(api|access|secret)_?key)$", re.IGNORECASE
)
_NO_VALUE = ("", "none", "null", "false", "unset", MASK)
_MIN_SECRET_LENGTH = 4  # masking shorter strings would garble ordinary text
_UNIQUE_LENGTH = 8  # a secret of this length is not part of another option's value by chance
_PATH_DETAILS = ("log", "file")  # an error's details that a caller opens


def redact(text: str, keep: Callable[[str], bool] = lambda credential: False) -> str:
    """`text` with the user, password and token parameters removed from every URL, except those to `keep`."""

    def cleaned(text: str) -> str:
        text = _USERINFO.sub(lambda match: match[0] if keep(_password_in(match[0])) else "", text)
        text = _SECRET_PARAMETER.sub(lambda match: match[0] if keep(match[2]) else match[1] + MASK, text)
        return _ENCODED_URL.sub(lambda match: cleaned_inner(match[0]), text)

    def cleaned_inner(encoded: str) -> str:
        clean = cleaned(unquote(encoded))
        return encoded if clean == unquote(encoded) else quote(os.fsencode(clean), safe="*")

    return cleaned(text) if "://" in text else text


def map_strings(data: T, change: Callable[[str], str]) -> T:
    """Changes every string in JSON-like data or a typed record, except the keys."""
    changed: Any = data
    if isinstance(data, str):
        changed = change(data)
    elif isinstance(data, dict):
        changed = {key: map_strings(value, change) for key, value in data.items()}
    elif isinstance(data, (list, tuple)):
        changed = [map_strings(item, change) for item in data]
    elif isinstance(data, msgspec.Struct):
        changed = msgspec.convert(map_strings(msgspec.to_builtins(data), change), type(data))
    return cast(T, changed)


def redacted(data: T) -> T:
    """Applies `redact` to every string in JSON-like data or a typed record."""
    return map_strings(data, redact)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def is_set(secret: str) -> bool:
    """False for a value such as `none`, which says that there is no secret."""
    return secret.lower() not in _NO_VALUE


class Secrets:
    """The secrets of one run, and the recipe values that were made from them.

    `mask` is for logs and messages, where a secret can be anywhere. `public` is for stored values: it changes
    only those that were made from a secret, so a password such as "demo" does not damage the others.
    """

    def __init__(self, named_values: Iterable[tuple[str, str]] = ()) -> None:
        self._texts = {form for pair in named_values for form in _forms_of(_secret_parts(*pair))}
        self._options: set[str] = set()
        self._masked: dict[str, str] = {}

    def including(self, named_values: Iterable[tuple[str, str]]) -> Secrets:
        """A copy that also masks the secret parts of these variables or arguments."""
        copy = Secrets(named_values)
        copy._texts |= self._texts
        copy._options, copy._masked = set(self._options), dict(self._masked)
        return copy

    def add_options(self, values: Mapping[str, str], is_secret: Callable[[str], bool]) -> None:
        secret = {name: value for name, value in values.items() if is_secret(name)}
        self._options.update(secret)
        unique = [value for value in secret.values() if len(value) >= _UNIQUE_LENGTH]
        for name, value in values.items():
            self._texts |= _forms_of(_secret_parts(name if name in secret else "", value))
            if name not in secret:
                self.add_derived(value, _replaced(value, unique))
            elif is_set(value) and len(value) >= _MIN_SECRET_LENGTH:
                self.add_derived(value, MASK)

    def add_derived(self, value: str, masked: str) -> None:
        """Records that `value` is `masked` with secrets filled in."""
        if value != masked:
            self._masked[value] = masked
            self._masked.setdefault(redact(value), masked)

    def masked_form(self, value: str) -> str:
        return self._masked.get(value, value)

    def public(self, data: T) -> T:
        """Recipe values, or records of them, as they may be stored."""
        return map_strings(data, lambda value: redact(self.masked_form(value)))

    def public_part(self, part: str, value: str) -> str:
        """Like `public`, for a text that may be a part of a recipe value, such as an address's file name."""
        return self.mask(part) if value in self._masked else self.public(part)

    def public_urls(self, data: T) -> T:
        """Like `public`, for a record whose other values must stay exact, such as a pin."""
        return map_strings(data, lambda value: self.public(value) if "://" in value else value)

    def public_options(self, values: Mapping[str, str]) -> dict[str, str]:
        return {
            name: MASK if name in self._options and is_set(value) else self.public(value)
            for name, value in values.items()
        }

    def mask(self, data: T) -> T:
        """Messages with every secret masked."""
        return map_strings(data, lambda text: redact(_replaced(text, self._texts)))

    def mask_part(self, text: str, start: int, end: int) -> str:
        """`text[start:end]`, masked. A secret that lies only partly in the range is masked too."""
        for secret in self._texts:
            if (found := text.find(secret, max(start - len(secret) + 1, 0), start + len(secret) - 1)) >= 0:
                start = found
            if (found := text.rfind(secret, max(end - len(secret) + 1, 0), end + len(secret) - 1)) >= 0:
                end = found + len(secret)
        return self.mask(text[start:end])

    @contextmanager
    def masking_errors(self) -> Iterator[None]:
        try:
            yield
        except KitbuildError as error:
            error.message, error.hint = self.mask(error.message), self.mask(error.hint)
            error.args = (error.message,)
            error.details = {
                name: value if name in _PATH_DETAILS else self.mask(value)
                for name, value in error.details.items()
            }
            raise

    def encoded(self) -> list[bytes]:
        """The texts to mask, longest first. None contains a line end."""
        return sorted(map(os.fsencode, self._texts), key=len, reverse=True)


def _password_in(userinfo: str) -> str:
    return userinfo[:-1].split(":", 1)[-1]


def _secret_parts(name: str, value: str) -> list[str]:
    found = [value] if is_secret_name(name) else []
    if name.lower().endswith("_proxy"):
        found += _BARE_PROXY.findall(value)
    return [*found, *_credentials_in(value)] if "://" in value else found


def _credentials_in(url: str) -> Iterator[str]:
    yield from map(_password_in, _USERINFO.findall(url))
    yield from (secret for _, secret in _SECRET_PARAMETER.findall(url))
    for inner in _ENCODED_URL.findall(url):
        yield from _credentials_in(unquote(inner))


def _forms_of(secrets: Iterable[str]) -> set[str]:
    """Each line of the secrets, as it is and as a URL, JSON, Python or a shell would quote it."""
    lines = {line for secret in secrets for form in (secret, unquote(secret)) for line in form.splitlines()}
    return {
        form
        for line in lines
        if len(line.strip()) >= _MIN_SECRET_LENGTH and is_set(line)
        for form in (
            line,
            quote(os.fsencode(line), safe=""),
            quote_plus(os.fsencode(line)),
            json.dumps(line)[1:-1],
            repr(line)[1:-1],
            line.replace("'", "'\"'\"'"),
            line.replace("'", "'\\''"),
        )
    }


def _replaced(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
