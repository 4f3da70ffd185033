"""Python packages, downloaded once with the caller's pip settings and then installed with no index."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild import process
from kitbuild.errors import RecipeError, SourceError
from kitbuild.files import key_of, locked, read_cached_json, remove, sha256_file, write_json
from kitbuild.home import Home
from kitbuild.redaction import redact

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
    home: Home
    python: str
    arch: str
    requirements: list[str]

    @classmethod
    def of(cls, home: Home, python: str, arch: str, install: Sequence[str]) -> Wheelhouse:
        requirements = sorted({entry for entry in install if not is_wheel_file(entry)})
        return cls(home, minor_version(python), arch, requirements)

    @property
    def folder(self) -> Path:
        return self.home.area("wheels") / f"{self.python}-{self.arch}-{key_of(self.requirements)[:16]}"

    def is_whole(self) -> bool:
        """Also marks it as used, so that pruning keeps it."""
        contents = read_cached_json(self.folder / _CONTENTS)
        if not isinstance(contents, dict) or contents.get("files") != _hashes(self.folder):
            return False
        os.utime(self.folder)
        return True

    def fill(self, *, offline: bool = False, pip: Sequence[str] = (), timeout: float | None = None) -> Path:
        """With `pip`, the command of one that runs on this Python, source packages are built too."""
        names = [without_address(requirement) for requirement in self.requirements]
        with locked(self.home.lock_file(f"wheels-{self.folder.name}")):
            if self.is_whole():
                return self.folder
            if offline and names:
                raise SourceError(
                    f"offline, and the cache has no wheels of {', '.join(names)} for Python {self.python}",
                    "Run once without --offline, or bring a bundle.",
                )
            with self.home.scratch() as scratch:
                wheels = scratch / "wheels"
                wheels.mkdir()
                if names:
                    self._download(wheels, pip, timeout)
                write_json(wheels / _CONTENTS, {"requirements": names, "files": _hashes(wheels)})
                remove(self.folder)
                self.folder.parent.mkdir(parents=True, exist_ok=True)
                wheels.rename(self.folder)
        return self.folder

    def _download(self, folder: Path, pip: Sequence[str], timeout: float | None) -> None:
        command = [*pip, "wheel", "--wheel-dir"] if pip else [*self._download_for_target(), "--dest"]
        options = ["--quiet", "--no-input", "--disable-pip-version-check"]
        done = process.capture([*command, folder, *options, *self.requirements], timeout=timeout)
        if done.status:
            said = "\n".join(done.text.splitlines()[-8:]) if done.status > 0 else "pip ran past the timeout"
            raise SourceError(
                redact(f"cannot download packages for Python {self.python} on {self.arch}: {said}"),
                "Check the names and versions, and that `pip download` works with your pip settings.",
            )

    def _download_for_target(self) -> list[str]:
        tags = [f"manylinux_2_{minor}" for minor in range(_GLIBC_MINOR, 4, -1)]
        tags += ["manylinux2014", "manylinux2010", "manylinux1", "linux"]
        return [
            *(sys.executable, "-c", _PIP_FOR_TARGET, f"{self.python}.0", self.arch),
            *("download", "--only-binary=:all:", "--implementation=cp", f"--python-version={self.python}"),
            *(f"--platform={tag}_{self.arch}" for tag in tags),
        ]


def _hashes(folder: Path) -> dict[str, str]:
    return {name: sha256_file(folder / name) for name in sorted(os.listdir(folder)) if name != _CONTENTS}
