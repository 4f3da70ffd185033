"""Lists the host's libraries that a kit's ELF files load, or that its wheels hold."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Optional

import msgspec

from kitbuild.audit.contents import Contents
from kitbuild.audit.loader import Loader, expand_origin
from kitbuild.core.files import sha256_file
from kitbuild.formats import elf
from kitbuild.host.system_packages import SystemPackage, owners

_COPY = re.compile(r"[^/]+\.libs/([^/.]+)-([0-9a-f]{8})(\.[^/]+)")  # as auditwheel names it


class HostLibrary(msgspec.Struct, frozen=True, omit_defaults=True):
    """A library outside the kit. It has no path or checksum if it was not found."""

    name: str
    path: Optional[str]
    sha256: Optional[str]
    package: Optional[SystemPackage] = None


def host_libraries(parts: Sequence[Contents], loader: Loader) -> list[HostLibrary]:
    """The libraries outside a kit and its wheels that their ELF files need, directly or indirectly."""
    libraries: set[tuple[str, str]] = set()
    waiting: list[tuple[Path, elf.Binary, list[str]]] = [
        (part.root / name, binary, []) for part in parts for name, binary in part.dynamic()
    ]
    while waiting:
        file, binary, inherited = waiting.pop()
        for name in binary.needed:
            found = loader.find_in_checks(name, file, binary, inherited)
            if found is None:
                if not any(part.libraries_named(name, binary.archs) for part in parts):
                    libraries.add((name, ""))
            elif not any(part.name_of(found.path) for part in parts) and (name, found.path) not in libraries:
                libraries.add((name, found.path))
                waiting.append(
                    (Path(found.path), found.binary, [*expand_origin(binary.rpath, file), *inherited])
                )
    # The loader loads each library once, so it is not missing if any file that needs it can find it.
    resolved = {name for name, path in libraries if path}
    files = {
        (name, path and os.path.realpath(path)) for name, path in libraries if path or name not in resolved
    }
    return [
        HostLibrary(name, path or None, sha256_file(path) if path else None) for name, path in sorted(files)
    ]


def copied_into_wheels(parts: Sequence[Contents], loader: Loader) -> Iterator[HostLibrary]:
    """A copy is changed, but its name has the start of the original's checksum."""
    for name, binary in (each for part in parts for each in part.dynamic()):
        if copy := _COPY.fullmatch(name):
            for path in sorted(loader.real_files(copy[1] + copy[3], binary)):
                if (sha256 := sha256_file(path)).startswith(copy[2]):
                    yield HostLibrary(os.path.basename(path), path, sha256)


def with_packages(libraries: Sequence[HostLibrary]) -> list[HostLibrary]:
    packages = owners({each.path for each in libraries if each.path})
    return [msgspec.structs.replace(each, package=packages.get(each.path or "")) for each in libraries]
