"""Puts into a kit what it takes from its needs: the libraries that it loads, and their licences."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
from collections.abc import Mapping
from typing import NamedTuple

from kitbuild.audit.contents import Contents
from kitbuild.audit.loading import can_serve, shipped_copy
from kitbuild.core.errors import BuildError
from kitbuild.core.events import Reporter
from kitbuild.core.report import abbreviated
from kitbuild.engine.keys import diff_mappings
from kitbuild.engine.workdir import WorkDir
from kitbuild.formats import elf
from kitbuild.formats.source_files import HEADERS, SOURCES
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import describe_files

_LICENCE = re.compile(r"(^|/|[_-])(licen[cs]es?|copying3?|copyright|notices?)([/._-]|$)", re.IGNORECASE)


class _Library(NamedTuple):
    """A shared library in the kit of a need."""

    need: str
    path: str
    sha256: str  # as it was built, before any kit changed its run path


class NeedFiles:
    """The kits of a build's needs, as its work directory has them."""

    def __init__(self, kits: Mapping[str, Kit], work_dir: WorkDir, reporter: Reporter) -> None:
        self._kits, self._work, self._kit, self._reporter = kits, work_dir.work, work_dir.kit, reporter
        self.origins: dict[str, str] = {}  # of each file that was added
        self.libraries: dict[str, str] = {}  # the sha256 of each added library's original

    def require_unchanged(self) -> None:
        """File modes would not stop root, and `cp` would pass them on to the step's own copies."""
        for name, kit in self._kits.items():
            present = describe_files(self._work / name) if (self._work / name).is_dir() else {}
            if changed := [f"{name}/{path}" for path, *_ in diff_mappings(kit.manifest.files, present)]:
                raise BuildError(
                    f"the kit of need {name} is read-only, but the build changed {abbreviated(changed)}",
                    "Make the step work on a copy, then build with --clean.",
                )

    def add_to_kit(self, arch: str) -> None:
        if not self._kits:
            return
        contents = Contents(self._kit, arch)
        waiting = list(contents.dynamic())
        while waiting:
            user, binary = waiting.pop()
            for name in map(posixpath.basename, binary.needed):
                if not shipped_copy(contents, name, user, binary):
                    waiting += self._add_library(name, binary, contents)
        for need in self._kits:
            self._add_licences(need)

    def _add_library(self, name: str, user: elf.Binary, contents: Contents) -> list[tuple[str, elf.Binary]]:
        found, place = self._providers(name, user), f"lib/{name}"
        if not found or os.path.lexists(self._kit / place):
            return []
        if len({each.sha256 for each in found}) > 1:
            listed = ", ".join(f"{each.need}/{each.path}" for each in found)
            raise BuildError(
                f"the needs have different libraries named {name}: {listed}",
                "A process can load only one. Give the needs the same recipe and options for it.",
            )
        self._copy(found[0].need, found[0].path, place)
        self.libraries[place] = found[0].sha256
        contents.update(place)
        return [(place, contents.binaries[place])]

    def _providers(self, name: str, user: elf.Binary) -> list[_Library]:
        """The best copy of a library in each need."""
        found = []
        for need, kit in self._kits.items():
            root, manifest = (self._work / need).resolve(), kit.manifest
            named = [
                path for path in manifest.files if posixpath.basename(path) == name and can_serve(path, "")
            ]
            for path in sorted(named, key=lambda path: (not path.startswith("lib"), path.count("/"))):
                real = os.path.relpath((root / path).resolve(), root)
                binary = elf.read_if_binary(f"{root}/{real}") if real in manifest.files else None
                if binary and binary.is_dynamic and binary.archs == user.archs:
                    found.append(
                        _Library(need, path, manifest.from_needs.get(real, manifest.files[real].sha256))
                    )
                    break
        return found

    def _add_licences(self, need: str) -> None:
        """Also if no library was added, because static libraries and headers leave no trace."""
        licences = [
            path
            for path, record in self._kits[need].manifest.files.items()
            if record.sha256 and not record.executable and _LICENCE.search(path)
            if not path.endswith(HEADERS + SOURCES) and not path.startswith("tests/")
        ]
        for path in licences:
            self._copy(need, path, f"licenses/{need}/{path.removeprefix('licenses/')}")
        if not licences and any(each.startswith(f"{self._work}/{need}/") for each in self.origins.values()):
            self._reporter.warn(f"the kit holds libraries of need {need}, whose kit has no licence file")

    def _copy(self, need: str, path: str, place: str) -> None:
        target = self._kit / place
        if not os.path.lexists(target):
            if not target.resolve().is_relative_to(self._kit.resolve()):
                raise BuildError(f"cannot put {place} in the kit: a link leads out of it", "Remove the link.")
            target.parent.mkdir(parents=True, exist_ok=True)
            self.origins[place] = f"{self._work}/{need}/{path}"
            shutil.copy(self.origins[place], target)
