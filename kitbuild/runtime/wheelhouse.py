"""Caches Python packages: downloads them once with the user's pip settings, to install with no index."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.core.cache import Cache
from kitbuild.core.errors import RecipeError, SourceError
from kitbuild.core.files import key_of, locked, read_cached_json, remove, sha256_file, write_json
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
    """A cached directory of wheels for one Python version, architecture and list of requirements."""

    cache: Cache
    python: str
    arch: str
    requirements: list[str]

    @classmethod
    def of(cls, cache: Cache, python: str, arch: str, install: Sequence[str]) -> Wheelhouse:
        requirements = sorted({entry for entry in install if not is_wheel_file(entry)})
        return cls(cache, minor_version(python), arch, requirements)

    @property
    def directory(self) -> Path:
        return self.cache.area("wheels") / f"{self.python}-{self.arch}-{key_of(self.requirements)[:16]}"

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
        with locked(self.cache.lock_file(f"wheels-{self.directory.name}")):
            if self.is_complete():
                return self.directory
            if offline and names:
                raise SourceError(
                    f"offline, and the cache has no wheels of {', '.join(names)} for Python {self.python}",
                    "Run once without --offline, or use a bundle.",
                )
            with self.cache.scratch() as scratch:
                wheels = scratch / "wheels"
                wheels.mkdir()
                if names:
                    self._download(wheels, own_pip, timeout)
                write_json(wheels / _CONTENTS, {"requirements": names, "files": _checksums(wheels)})
                remove(self.directory)
                self.directory.parent.mkdir(parents=True, exist_ok=True)
                wheels.rename(self.directory)
        return self.directory

    def _download(self, directory: Path, own_pip: Sequence[str], timeout: float | None) -> None:
        command = [*own_pip, "wheel", "--wheel-dir"] if own_pip else [*self._download_for_target(), "--dest"]
        try:
            pip.run([*command, directory, *self.requirements], directory.parent, timeout=timeout)
        except pip.PipError as error:
            raise SourceError(
                f"cannot download packages for Python {self.python} on {self.arch}:{error}",
                "Check the names and versions, and that `pip download` works with your pip settings.",
            ) from None

    def _download_for_target(self) -> list[str]:
        tags = [*reversed(pip.platform_tags(self.arch, _GLIBC_MINOR)), f"linux_{self.arch}"]
        return [
            *(sys.executable, "-c", _PIP_FOR_TARGET, f"{self.python}.0", self.arch),
            *("download", "--only-binary=:all:", "--implementation=cp", f"--python-version={self.python}"),
            *(f"--platform={tag}" for tag in tags),
        ]


def _checksums(directory: Path) -> dict[str, str]:
    return {
        name: sha256_file(directory / name) for name in sorted(os.listdir(directory)) if name != _CONTENTS
    }
