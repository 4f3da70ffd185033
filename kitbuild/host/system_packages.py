"""Asks rpm or dpkg which installed package a file belongs to."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

import msgspec

from kitbuild.core import process

_RPM_FIELDS = "%{NAME}\t%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\t%{ARCH}\t%{SOURCERPM}\t%{LICENSE}\n"
_DEB_FIELDS = "${binary:Package}\t${Package}\t${Version}\t${Architecture}\t${source:Package}\n"


class SystemPackage(msgspec.Struct, frozen=True):
    """An installed package. Security advisories name its `source` package."""

    kind: str  # rpm or deb
    distribution: str
    release: str
    name: str
    version: str
    arch: str
    source: str
    license: str = ""


def owners(paths: Collection[str]) -> dict[str, SystemPackage]:
    """A file that no package owns is left out."""
    found = _from_dpkg(paths) if paths and shutil.which("dpkg-query") else {}
    # A Debian host may have the vendor's RPMs too.
    for path in (each for each in paths if each not in found and shutil.which("rpm")):
        answer = process.capture(["rpm", "--query", "--queryformat", _RPM_FIELDS, "--file", path])
        if not answer.status:
            found[path] = SystemPackage("rpm", *_distribution(), *_rows(answer)[0])
    return found


def _from_dpkg(paths: Collection[str]) -> dict[str, SystemPackage]:
    # dpkg knows many files only under /lib, which is now a link to /usr/lib.
    names = {name: path for path in paths for name in (path, path.removeprefix("/usr"))}
    listing = os.fsdecode(process.capture(["dpkg-query", "--search", "--", *names]).stdout)
    owner = {names[file]: name for name, file in re.findall(r"(?m)^(\S+): (.+)$", listing) if file in names}
    if not owner:
        return {}
    rows = _rows(process.capture(["dpkg-query", "--show", "--showformat", _DEB_FIELDS, *owner.values()]))
    packages = {name: SystemPackage("deb", *_distribution(), *fields) for name, *fields in rows}
    return {path: packages[name] for path, name in owner.items() if name in packages}


def _rows(answer: process.CommandResult) -> list[list[str]]:
    return [line.split("\t") for line in answer.stdout.decode(errors="replace").splitlines()]


def _distribution() -> tuple[str, str]:
    file = Path("/etc/os-release")
    values = dict(re.findall(r'(?m)^(\w+)="?([^"\n]*)', file.read_text("utf-8") if file.exists() else ""))
    return values.get("ID", "linux").lower(), values.get("VERSION_ID", "")
