"""Caches Python packages: downloads them once with the user's pip settings, to install with no index."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.core.cache import Cache
from kitbuild.core.errors import RecipeError, SourceError
from kitbuild.core.files import fresh_dir, key_of, locked, read_cached_json, remove, sha256_file, write_json
from kitbuild.core.redaction import redact
from kitbuild.runtime import pip

_CONTENTS = "wheelhouse.json"
_GLIBC_MINOR = 34  # openEuler 22.03, assumed for a target host that cannot be queried
# pip's --python-version and --platform select files, but pip evaluates markers such as
# `python_version < "3.10"` for the interpreter that runs it. So replace the functions that markers use.
_PIP_FOR_TARGET = """
import platform, runpy, sys
del sys.path[0]
version, machine = sys.argv.pop(1), sys.argv.pop(1)
platform.python_version = lambda: version
platform.python_version_tuple = lambda: tuple(version.split("."))
platform.machine = lambda: machine
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


def is_wheel_file(entry: str) -> bool:
    """Whether an entry of `install` is a local wheel file. Those are not stored in a wheelhouse."""
    return entry.endswith(".whl") and "://" not in entry


def requirements_in(install: Sequence[str]) -> list[str]:
    return sorted({entry for entry in install if not is_wheel_file(entry)})


def project_name(text: str) -> str:
    """The normalized name that starts a requirement, or a wheel's file name up to its first hyphen."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", text.strip())[0]).lower()


def minor_version(python: str) -> str:
    return ".".join(python.split(".")[:2])


def without_url(requirement: str) -> str:
    """The requirement without its URL, so that pip can install it from a wheelhouse."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        parsed = Requirement(requirement)
    except InvalidRequirement:
        raise RecipeError(
            f"'{redact(requirement)}' is neither a package requirement nor a .whl file",
            "Write one package per entry, for example: install: [numpy==1.24.3, wheel]",
        ) from None
    parsed.url = None
    return str(parsed)


class Wheelhouse(NamedTuple):
    """A cached directory of wheels for one Python version, architecture and list of requirements.

    Without `pins`, it has whatever pip chose when it was first filled.
    """

    cache: Cache
    python: str
    arch: str
    requirements: list[str]
    pins: Mapping[str, str] = {}  # the sha256 of each wheel or sdist, by its file name

    @classmethod
    def of(cls, cache: Cache, python: str, arch: str, install: Sequence[str]) -> Wheelhouse:
        return cls(cache, minor_version(python), arch, requirements_in(install))

    @property
    def directory(self) -> Path:
        key = key_of(self.pins or self.requirements)
        return self.cache.area("wheels") / f"{self.python}-{self.arch}-{key[:16]}"

    def resolve(self, own_pip: Sequence[str] = ()) -> Wheelhouse:
        """Asks the index which files satisfy the requirements now. Returns their filled wheelhouse."""
        for requirement in self.requirements:
            without_url(requirement)
        with self.cache.scratch() as scratch:
            files = fresh_dir(scratch / "files")
            self._pip(self._downloader(own_pip), "--dest", files, *self.requirements)
            pinned = self._replace(pins=_checksums(files))
            pinned._fill(lambda directory: self._make_wheels(files, directory, own_pip, None))
        pinned.remember()
        return pinned

    def remember(self) -> None:
        """Keeps the pins for an offline build that has no lock file."""
        write_json(self._last_pins / "pins.json", self.pins)

    def remembered(self) -> Wheelhouse | None:
        pinned = self._replace(pins=read_cached_json(self._last_pins / "pins.json") or {})
        return pinned if pinned.pins else None

    @property
    def _last_pins(self) -> Path:
        return Path(f"{self._replace(pins={}).directory}-pins")

    def is_complete(self) -> bool:
        """Whether all files are present and intact. If so, marks it as used, so that pruning keeps it."""
        contents = read_cached_json(self.directory / _CONTENTS)
        if not isinstance(contents, dict) or contents.get("files") != _checksums(self.directory):
            return False
        os.utime(self.directory)
        return True

    def download(
        self, *, offline: bool = False, own_pip: Sequence[str] = (), timeout: float | None = None
    ) -> Path:
        """Downloads the wheels unless they are cached, and returns their directory.

        `own_pip` is the command of a pip that runs on this Python. With it, source packages are built too.
        """
        names = [without_url(requirement) for requirement in self.requirements]

        def download(directory: Path) -> None:
            if offline and names:
                raise SourceError(
                    f"offline, and the cache has no wheels of {', '.join(names)} for Python {self.python}",
                    "Run once without --offline, or use a bundle.",
                )
            if self.pins:
                files, wanted = fresh_dir(directory.with_name("files")), directory.with_name("pins.txt")
                wanted.write_text("".join(self._hashed_requirements()))
                options = ["--no-deps", f"--requirement={wanted}"]
                self._pip(self._downloader(own_pip), "--dest", files, *options, timeout=timeout)
                self._make_wheels(files, directory, own_pip, timeout)
            elif names and own_pip:
                self._pip([*own_pip, "wheel"], "--wheel-dir", directory, *self.requirements, timeout=timeout)
            elif names:
                self._pip(self._downloader(()), "--dest", directory, *self.requirements, timeout=timeout)

        return self._fill(download)

    def _fill(self, write: Callable[[Path], None]) -> Path:
        with locked(self.cache.lock_file(f"wheels-{self.directory.name}")):
            if self.is_complete():
                return self.directory
            with self.cache.scratch() as scratch:
                wheels = fresh_dir(scratch / "wheels")
                write(wheels)
                names = [without_url(requirement) for requirement in self.requirements]
                write_json(wheels / _CONTENTS, {"requirements": names, "files": _checksums(wheels)})
                remove(self.directory)
                self.directory.parent.mkdir(parents=True, exist_ok=True)
                wheels.rename(self.directory)
        return self.directory

    def _hashed_requirements(self) -> Iterator[str]:
        direct = {project_name(each): each for each in self.requirements if "://" in each}
        for file, sha256 in self.pins.items():
            package = pip.Distribution.of(file) or pip.Distribution(file, "")  # which pip then rejects
            yield f"{direct.get(project_name(package.name), package.requirement)} --hash=sha256:{sha256}\n"

    def _make_wheels(
        self, files: Path, directory: Path, own_pip: Sequence[str], timeout: float | None
    ) -> None:
        for file in sorted(files.iterdir()):
            if file.suffix == ".whl":
                file.rename(directory / file.name)
            else:
                self._pip([*own_pip, "wheel"], "--wheel-dir", directory, "--no-deps", file, timeout=timeout)

    def _pip(
        self,
        command: Sequence[str],
        flag: str,
        directory: Path,
        *more: str | Path,
        timeout: float | None = None,
    ) -> None:
        try:
            pip.run([*command, flag, directory, *more], directory.parent, timeout=timeout)
        except pip.PipError as error:
            hint = "Check the names and versions, and that `pip download` works with your pip settings."
            if self.pins:
                hint += " To pin other files, run `kitbuild lock --update`."
            if _PIP_FOR_TARGET in command:
                hint += f" An sdist can be used only on {self.arch}, with python{self.python} on PATH."
            message = f"cannot download packages for Python {self.python} on {self.arch}:{error}"
            raise SourceError(message, hint) from None

    def _downloader(self, own_pip: Sequence[str]) -> list[str]:
        if own_pip:
            return [*own_pip, "download"]
        tags = [*reversed(pip.platform_tags(self.arch, _GLIBC_MINOR)), f"linux_{self.arch}"]
        return [
            *(sys.executable, "-c", _PIP_FOR_TARGET, f"{self.python}.0", self.arch),
            *("download", "--only-binary=:all:", "--implementation=cp", f"--python-version={self.python}"),
            *(f"--platform={tag}" for tag in tags),
        ]


class Pinned(NamedTuple):
    """The pinned packages of one step."""

    install: list[str]  # what the step asks for, except wheel files
    wheelhouse: Wheelhouse
    from_needs: list[str]  # the wheels in the kits of needs that replace packages, relative to ${WORK}


def _checksums(directory: Path) -> dict[str, str]:
    return {
        name: sha256_file(directory / name) for name in sorted(os.listdir(directory)) if name != _CONTENTS
    }
