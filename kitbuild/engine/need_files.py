"""Puts into a kit what it takes from its needs: libraries, wheels and licences."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.audit.loading import can_serve, shipped_copy
from kitbuild.core.errors import BuildError
from kitbuild.core.report import abbreviated
from kitbuild.engine.job import Job
from kitbuild.engine.keys import diff_mappings
from kitbuild.engine.packages import with_wheels_of_needs
from kitbuild.engine.workdir import WorkDir
from kitbuild.formats import elf, wheels
from kitbuild.formats.source_files import HEADERS, SOURCES
from kitbuild.kit.manifest import describe_files, is_shipped_wheel, is_test
from kitbuild.runtime.wheelhouse import project_name

_LICENCE = re.compile(r"(^|/|[_-])(licen[cs]es?|copying3?|copyright|notices?)([/._-]|$)", re.IGNORECASE)


class _Library(NamedTuple):
    """A shared library in the kit of a need."""

    need: str
    path: str
    sha256: str  # as it was built, before any kit changed its run path


class NeedFiles:
    """The kits of a build's needs, as its work directory has them."""

    def __init__(self, job: Job, work_dir: WorkDir) -> None:
        self._job, self._kits, self._work, self._kit = job, job.kits, work_dir.work, work_dir.kit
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

    def add_to_kit(self) -> None:
        if not self._kits:
            return
        contents = Contents(self._kit, self._job.plan.arch)
        own_wheels = list(filter(is_shipped_wheel, contents.files))
        waiting = [*contents.dynamic(), *(each for name in own_wheels for each in self._loose_ends(name))]
        while waiting:
            user, binary = waiting.pop()
            for name in map(posixpath.basename, binary.needed):
                if not shipped_copy(contents, name, user, binary):
                    waiting += self._add_library(name, binary, contents)
        self._add_wheels(own_wheels)
        for need in self._job.plan.recipe.needs:  # each has the licences of its own needs
            self._add_licences(need)

    def _loose_ends(self, wheel: str) -> list[tuple[str, elf.Binary]]:
        """A wheel's binaries, with only the libraries that it lacks. The audit moves those into it."""
        with self._job.cache.scratch() as scratch, suppress(wheels.BadWheel):  # the audit reports that
            inside = WheelContents(self._kit / wheel, scratch / "wheel", self._job.plan.arch)
            return [
                ("", binary._replace(needed=(each,)))
                for _, binary in inside.dynamic()
                for each in binary.needed
                if not inside.libraries_named(each, binary.archs)
            ]
        return []

    def _add_wheels(self, own: list[str]) -> None:
        """Adds those that the kit's wheels depend on. pip would take them from the index, without patches."""
        wanted = []
        for name in own:
            with suppress(wheels.BadWheel):
                wanted += wheels.dependencies(self._kit / name)
        present = {project_name(posixpath.basename(name).partition("-")[0]) for name in own}
        for wheel in with_wheels_of_needs(wanted, self._job)[1]:
            need, _, path = wheel.partition("/")
            if project_name((name := posixpath.basename(path)).partition("-")[0]) not in present:
                self._copy(need, path, f"{wheels.OF_NEEDS}/{name}")

    def _add_library(self, name: str, user: elf.Binary, contents: Contents) -> list[tuple[str, elf.Binary]]:
        plan, place = self._job.plan, f"lib/{name}"
        found = self._providers(name, user, plan.recipe.needs) or self._providers(
            name, user, plan.indirect_needs
        )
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
        if any(each.endswith((".pc", ".cmake")) for each in contents.files):
            self._add_other_names(found[0])
        return [(place, contents.binaries[place])]

    def _add_other_names(self, library: _Library) -> None:
        """pkg-config and CMake files name a library as the linker found it, such as libz.so for libz.so.1."""
        original = self._work / library.need / library.path
        for other in original.parent.iterdir():
            link = self._kit / "lib" / other.name
            if other.resolve() == original.resolve() and not os.path.lexists(link):
                link.symlink_to(original.name)

    def _providers(self, name: str, user: elf.Binary, needs: Iterable[str]) -> list[_Library]:
        """The best copy of a library in each need."""
        found = []
        for need in needs:
            root, manifest = (self._work / need).resolve(), self._kits[need].manifest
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
            if not path.endswith(HEADERS + SOURCES) and not is_test(path)
        ]
        for path in licences:
            self._copy(need, path, f"licenses/{need}/{path.removeprefix('licenses/')}")
        if not licences and any(each.startswith(f"{self._work}/{need}/") for each in self.origins.values()):
            self._job.reporter.warn(
                f"the kit holds libraries of need {need}, whose kit has no licence file; "
                "add one to that recipe's `artifacts`"
            )

    def _copy(self, need: str, path: str, place: str) -> None:
        target = self._kit / place
        if not os.path.lexists(target):
            if not target.resolve().is_relative_to(self._kit.resolve()):
                raise BuildError(f"cannot put {place} in the kit: a link leads out of it", "Remove the link.")
            target.parent.mkdir(parents=True, exist_ok=True)
            self.origins[place] = f"{self._work}/{need}/{path}"
            shutil.copy(self.origins[place], target)
