"""`pypi:` sources: one wheel or sdist, found by pip with the user's own settings."""

from __future__ import annotations

import re
import shutil
import sys
from pathlib import Path

from kitbuild.core.errors import RecipeError, SourceError
from kitbuild.core.files import fresh_dir, key_of, sha256_file
from kitbuild.core.redaction import redact
from kitbuild.recipe.model import PypiSource
from kitbuild.runtime import pip
from kitbuild.runtime.pip import Distribution
from kitbuild.sources import downloads
from kitbuild.sources.fetching import Fetch, mark_used
from kitbuild.sources.layout import Layout
from kitbuild.sources.lock import Pin
from kitbuild.sources.origin import Origin, Target
from kitbuild.trees.index import Snapshot

_NEWEST_GLIBC = 50


class PypiOrigin(Origin):
    """The contents of one wheel or source distribution (sdist) from a package index.

    Example: {pypi: demo-lib==1.0}
    """

    kind = "pypi"

    def __init__(self, name: str, source: PypiSource, target: Target) -> None:
        arch = target.arch
        self.address = source.pypi
        self._source, self._arch = source, arch
        self._sha256 = source.sha256.lower()
        self._form = "sdist" if source.sdist else "wheel"
        self._layout = Layout.archive("" if source.sdist else ".whl", None, source.only)
        self.pin_key = {"pypi": redact(source.pypi)}
        if source.sdist and source.platform:
            raise RecipeError(f"source {name}: an sdist has no platform", "Remove `platform` or `sdist`.")
        if source.sdist:
            self.pin_key["sdist"] = True
        else:
            self.pin_key.update({"platform": source.platform} if source.platform else {"arch": arch})
        self.pin_key.update(
            {key: value for key, value in (("python", source.python), ("sha256", self._sha256)) if value}
        )

    def declared_pin(self) -> Pin | None:
        return Pin(sha256=self._sha256) if self._sha256 else None

    def resolve(self, fetch: Fetch) -> Pin:
        file = self._cached(self._sha256, fetch)
        if not file:
            platforms = [] if self._source.sdist else self._source.platform or _platforms(self._arch)
            options = [f"--platform={each}" for each in platforms]
            choices = [[*options, f"--python-version={each}"] for each in _releases(self._source.python)]
            file = self._download(self._requirement(fetch), choices or [options], self._sha256, fetch)
        named = self._distribution(file.name)
        assert named
        return Pin(sha256=file.parent.name, file=file.name, version=named.version)

    def id(self, pin: Pin) -> str:
        return self._layout.id(pin.sha256)

    def snapshot(self, pin: Pin, fetch: Fetch) -> Snapshot:
        mark_used(downloads.entry_path(pin.sha256, fetch))
        return self._layout.snapshot(pin.sha256, lambda: self._ensure_downloaded(pin, fetch), fetch)

    def cache_entries(self, pin: Pin, fetch: Fetch) -> list[Path]:
        return [self._ensure_downloaded(pin, fetch).parent]

    def _distribution(self, file: str) -> Distribution | None:
        """What a file name says, if it is of the form that the source asks for."""
        named = Distribution.of(file)
        return named if named and bool(named.tags) != self._source.sdist else None

    def _cached(self, sha256: str, fetch: Fetch) -> Path | None:
        """A `url` source may have stored the same file under another name, which does not count."""
        file = downloads.cached(sha256, fetch) if sha256 else None
        return file if file and self._distribution(file.name) else None

    def _requirement(self, fetch: Fetch) -> str:
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            parsed = Requirement(self._source.pypi)
        except InvalidRequirement:
            parsed = None
        # Given anything but a package name, pip may build the package, which runs its code.
        if not parsed or parsed.url or parsed.marker or parsed.name.endswith((".whl", ".zip", ".gz", ".tar")):
            raise RecipeError(
                redact(f"source {fetch.name}: '{self._source.pypi}' is not a package name with a version"),
                "Write it like `numpy==1.26.4`. For a file or a URL, use `url:`.",
            )
        if not re.fullmatch(r"(\d+(\.\d+){0,2})?", self._source.python):
            raise RecipeError(
                f"source {fetch.name}: '{self._source.python}' is not a Python version",
                "Write it like `3.11`.",
            )
        return f"{parsed.name}{parsed.specifier}"

    def _ensure_downloaded(self, pin: Pin, fetch: Fetch) -> Path:
        """Gets the pinned wheel by its own tags, so that every Python and host gets the same file."""
        if file := downloads.cached(pin.sha256, fetch):
            return file
        named = self._distribution(pin.file)
        if not named:
            raise fetch.error(
                f"{pin.file!r} in the lock file is not a valid {self._form} name",
                "Run `kitbuild lock --update`.",
            )
        options = ["--ignore-requires-python"]
        if named.tags:
            pythons, abis, platforms = named.tags.split("-")
            python = pythons.split(".")[-1]
            options += [
                f"--implementation={python[:2]}",
                f"--python-version={python[2:]}",
                *(f"--abi={abi}" for abi in abis.split(".")),
                *(f"--platform={platform}" for platform in platforms.split(".")),
            ]
        return self._download(named.requirement, [options], pin.sha256, fetch)

    def _download(self, requirement: str, choices: list[list[str]], expected: str, fetch: Fetch) -> Path:
        """`choices` are the options to give pip, in the order to try."""
        if fetch.offline:
            raise fetch.offline_error(requirement)
        with fetch.lock_entry(downloads.entry_path(f"from-{key_of(requirement, choices)}", fetch)):
            if file := self._cached(expected, fetch):
                return file
            with fetch.cache.scratch() as scratch:
                file = self._pip(requirement, choices, expected, scratch, fetch)
                actual = sha256_file(file)
                if expected and actual != expected:
                    raise self._mismatch(file.name, actual, expected, fetch)
                return downloads.store(file, actual, fetch)

    def _mismatch(self, name: str, actual: str, expected: str, fetch: Fetch) -> SourceError:
        remedy = "correct `sha256`" if self._sha256 else "run `kitbuild lock --update`"
        return fetch.error(
            f"the sha256 of {name} is {actual}, "
            f"but the {'recipe' if self._sha256 else 'lock file'} says {expected}",
            f"The package index returned a different file. If you trust it, {remedy}.",
        )

    def _pip(
        self, requirement: str, choices: list[list[str]], expected: str, scratch: Path, fetch: Fetch
    ) -> Path:
        fetch.progress(0, 0, f"pip download {requirement}")
        # With a hash, pip chooses that file among those of one version. It takes none for a range.
        exact = expected and re.search(r"==[^,*]+(,|$)", requirement)
        (scratch / "wanted.txt").write_text(
            f"{requirement} --hash=sha256:{expected}" if exact else requirement
        )
        found = fresh_dir(scratch / "found")
        for_wheel = [*pip.OWN_PIP, "download", "--only-binary=:all:"]
        command = pip.sdist_download(found) if self._source.sdist else for_wheel
        command += ["--no-deps", f"--requirement={scratch}/wanted.txt", f"--dest={found}"]
        pip_error = ""
        for options in choices:
            try:
                pip.run([*command, *options], scratch, cancel=fetch.cancel)
            except pip.PipError as error:
                pip_error = pip_error or str(error)
            if file := next((each for each in found.iterdir() if self._distribution(each.name)), None):
                # A link may lead to the user's own file, which must stay where it is.
                return shutil.copyfile(file, scratch / file.name) if file.is_symlink() else file
        if other := re.search(r"Got +([0-9a-f]{64})", pip_error):
            raise self._mismatch(requirement, other[1], expected, fetch)
        if self._source.sdist:
            raise fetch.error(
                f"pip downloaded no sdist of {requirement}{pip_error}",
                "Check the version, that the project publishes an sdist, and `pip config list`; "
                f"or give the archive with --source {fetch.name}=FILE.",
            )
        target = ", ".join(self._source.platform) or self._arch
        python = self._source.python or "{}.{}".format(*sys.version_info)
        raise fetch.error(
            f"pip downloaded no wheel of {requirement} for {target} and Python {python}{pip_error}",
            "Check the version, the source's `python` and `platform`, and `pip config list`; "
            f"or give the wheel with --source {fetch.name}=FILE.",
        )


def _releases(python: str) -> list[str]:
    """The releases that a version stands for. pip reads 3.9 as 3.9.0, which some packages exclude."""
    return [f"{python}.99", python] if python.count(".") == 1 else [python] if python else []


def _platforms(arch: str) -> list[str]:
    """Platform tags, oldest glibc first, because that wheel loads on the most hosts.

    A native build excludes tags that are newer than this host's glibc.
    """
    import platform

    library, version = platform.libc_ver()
    native = arch == platform.machine() and library == "glibc"
    newest = int(version.split(".")[1]) if native else _NEWEST_GLIBC
    return [*pip.platform_tags(arch, newest), f"linux_{arch}"]
