"""Python packages, downloaded once with the caller's pip settings and then installed with no index."""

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
_GLIBC_MINOR = 34  # openEuler 22.03, for a host that cannot be asked
# pip's --python-version and --platform choose files, but it judges markers such as
# `python_version < "3.10"` by the interpreter that runs it. Markers are defined by these functions.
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
    """Whether an entry of `install` is a local file, which no wheelhouse holds."""
    return entry.endswith(".whl") and "://" not in entry


def minor_version(python: str) -> str:
    return ".".join(python.split(".")[:2])


def without_address(requirement: str) -> str:
    """A requirement as a wheelhouse can meet it."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        parsed = Requirement(requirement)
    except InvalidRequirement:
        raise RecipeError(
            f"'{redact(requirement)}' is neither a package requirement nor a .whl file",
            "Give one package an entry, as in: install: [numpy==1.24.3, wheel]",
        ) from None
    parsed.url = None
    return str(parsed)


class Wheelhouse(NamedTuple):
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

    def is_whole(self) -> bool:
        """Also marks it as used, so that pruning keeps it."""
        contents = read_cached_json(self.directory / _CONTENTS)
        if not isinstance(contents, dict) or contents.get("files") != _hashes(self.directory):
            return False
        os.utime(self.directory)
        return True

    def fill(
        self, *, offline: bool = False, own_pip: Sequence[str] = (), timeout: float | None = None
    ) -> Path:
        """With `own_pip`, the command of one that runs on this Python, source packages are built too."""
        names = [without_address(requirement) for requirement in self.requirements]
        with locked(self.cache.lock_file(f"wheels-{self.directory.name}")):
            if self.is_whole():
                return self.directory
            if offline and names:
                raise SourceError(
                    f"offline, and the cache has no wheels of {', '.join(names)} for Python {self.python}",
                    "Run once without --offline, or bring a bundle.",
                )
            with self.cache.scratch() as scratch:
                wheels = scratch / "wheels"
                wheels.mkdir()
                if names:
                    self._download(wheels, own_pip, timeout)
                write_json(wheels / _CONTENTS, {"requirements": names, "files": _hashes(wheels)})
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


def _hashes(directory: Path) -> dict[str, str]:
    return {
        name: sha256_file(directory / name) for name in sorted(os.listdir(directory)) if name != _CONTENTS
    }
