"""Names of processor architectures, as `uname -m` prints them."""

from __future__ import annotations

import os

from kitbuild.core.errors import UsageError, spelling_hint

ARCHES = ("x86_64", "aarch64")
DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}  # container engines use them too
_ALIASES = {"x86-64": "x86_64", **{alias: arch for arch, alias in DEBIAN_NAMES.items()}}


def host_arch() -> str:
    return os.uname().machine


def normal_arch(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def target_arch(name: str | None) -> str:
    """The architecture that --target names; by default, this host's."""
    target = normal_arch(name or host_arch())
    if target not in (*ARCHES, host_arch()):
        raise UsageError(f"unknown target '{name}'", spelling_hint(target, ARCHES))
    return target
