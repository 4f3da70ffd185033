"""auditwheel's manylinux policies: the libraries and symbol versions that each platform tag promises."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

# A program must get these from the same glibc as its dynamic loader.
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|nsl))\.so\.\d+")


class Policy(NamedTuple):
    """What every host that accepts a tag has."""

    libraries: frozenset[str]
    versions: Mapping[str, Mapping[str, list[str]]]  # by architecture, then by prefix, such as GLIBC

    def has_library(self, name: str) -> bool:
        return name in self.libraries or GLIBC.fullmatch(name) is not None

    def has_version(self, version: str, arch: str) -> bool:
        prefix, _, number = version.partition("_")
        return number in self.versions.get(arch, {}).get(prefix, [number])


@functools.cache
def policies() -> dict[str, Policy]:
    """The policies by tag, without the architecture, from oldest to newest."""
    from importlib.util import find_spec

    # auditwheel has no stable Python API, but the format of this file is stable.
    package = find_spec("auditwheel")
    assert package and package.origin
    listed = json.loads(
        Path(package.origin).with_name("policy").joinpath("manylinux-policy.json").read_bytes()
    )
    return {
        name: Policy(frozenset(each["lib_whitelist"]), each["symbol_versions"])
        for each in listed
        for name in (each["name"], *each["aliases"])
        if name != "linux"
    }


def is_on_every_host(library: str) -> bool:
    return policies()["manylinux2014"].has_library(library)
