"""Parses source addresses: URLs, git's `host:path` form, and local paths."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

_REMOTE = re.compile(r"[A-Za-z][\w+.-]*://|[^/:]+:")
_FILE_URL = re.compile(r"file://(?:localhost)?(?=/)")
_ARCHIVE = re.compile(r"\.(tar(\.(gz|bz2|xz|lzma|zst))?|tgz|tbz2?|txz|zip|whl)$", re.IGNORECASE)
_OTHER_ARCHIVE = re.compile(r"\.(tar\.(lz|zstd)|tlz|tzst)$", re.IGNORECASE)


def local_path(address: str) -> str | None:
    """The file or directory that `address` names; None when it is on another machine."""
    if url := _FILE_URL.match(address):
        return unquote(address[url.end() :], errors="surrogateescape")
    return None if _REMOTE.match(address) else address


def resolve_address(address: str, base: Path) -> str:
    """Resolves a relative local path against `base`. Remote addresses are returned unchanged."""
    return address if _REMOTE.match(address) else os.path.join(base, os.path.expanduser(address))


def file_name(address: str) -> str:
    path = local_path(address) or unquote(re.split(r"[?#]", address)[0].partition("://")[2].partition("/")[2])
    return path.rstrip("/").rpartition("/")[2]


def is_archive_name(name: str) -> bool:
    """Whether a file with this name is replaced by its contents."""
    return _ARCHIVE.search(name) is not None


def can_unpack(name: str) -> bool:
    """Also true for the archives that a recipe's own step may expect to find as a file."""
    return is_archive_name(name) or _OTHER_ARCHIVE.search(name) is not None


def submodule_url(parent: str, written: str) -> str:
    """Resolves a submodule URL from `.gitmodules`. `./x` and `../x` are relative to the parent's URL."""
    if not written.startswith(("./", "../")):
        return written
    remote = re.match(r"[A-Za-z][\w+.-]*://[^/]*|[^/:]+:", parent)
    host = remote.group() if remote else ""
    path = os.path.normpath(f"{parent[len(host) :] or '/'}/{written}")
    return host + re.sub(r"^//", "/", path)
