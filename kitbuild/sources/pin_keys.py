"""The request under which a pin is stored. It has no credential, and still tells two addresses apart."""

from __future__ import annotations

import functools
import hashlib
import os
import re
from typing import Union
from urllib.parse import unquote

from kitbuild.core.redaction import MASK, is_secret_name, redact

PinKey = dict[str, Union[str, bool, list[str]]]

FINGERPRINT = "masked"


def address_key(kind: str, address: str, **details: str | bool) -> PinKey:
    key: PinKey = {kind: redact(address), **{name: value for name, value in details.items() if value}}
    if MASK in redact(address) and not key.keys() & {"sha256", "commit"}:
        key[FINGERPRINT] = _fingerprint(re.sub(r"(?<=://)[^/]*@", "", address))
    return key


@functools.cache
def _fingerprint(address: str) -> str:
    """Slow to compute, and so short that many values share it: a credential cannot be read back from it."""
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(address), b"kitbuild", 50_000, 4).hex()


def look_alike(stored: PinKey, request: PinKey, *, any_arch: bool = False) -> bool:
    """Whether two requests differ only in masked values. An older kitbuild may have masked other ones."""
    ignored = {FINGERPRINT, "url", "git", *(["arch"] if any_arch else [])}
    pattern = re.escape(redact(_address(stored))).replace(re.escape(MASK), "[^&#]*")
    return re.fullmatch(pattern, _address(request)) is not None and all(
        stored.get(name) == request.get(name) for name in {*stored, *request} - ignored
    )


def masks_only_credentials(request: PinKey) -> bool:
    """Whether every masked parameter has a name like `token`. One like `key` may also name a file."""
    names = re.findall(rf"(\w*)(?:=|%(?:25)*3D){re.escape(MASK)}", unquote(_address(request)))
    return all(map(is_secret_name, names))


def same_but_for_credentials(stored: PinKey, request: PinKey) -> bool:
    same_values = stored.get(FINGERPRINT) in (None, request.get(FINGERPRINT))
    return look_alike(stored, request) and (same_values or masks_only_credentials(request))


def _address(request: PinKey) -> str:
    return str(request.get("url") or request.get("git") or "")
