"""`kitbuild install`: keeps the versions of a kit side by side, and switches one link between them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from kitbuild.commands.install import environment
from kitbuild.commands.install.environment import MODULES
from kitbuild.commands.verify import run_checks, signer_of
from kitbuild.core.arch import host_arch
from kitbuild.core.errors import FlagError, HostError, UsageError, VerifyError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user, fresh_dir, key_of, locked, remove, replacing, unwritable_part
from kitbuild.core.report import Report
from kitbuild.engine.request import Request
from kitbuild.kit import tarball
from kitbuild.kit.kit import Kit, format_modifications

_CURRENT, _LOCK, _HISTORY, _STAGING = "current", ".kitbuild-lock", ".kitbuild-history", ".kitbuild-new"


def install(
    path: Path,
    prefix: Path,
    request: Request,
    reporter: Reporter,
    *,
    tests: bool = True,
    signer: str | None = None,
) -> Report:
    """`request` has the options, the waivers and, as its recipe, another name to install the kit under."""
    with tarball.opened(path) as whole:
        kit, manifest = whole.as_present(), whole.manifest
        home = _Home(prefix, request.recipe or manifest.name, reporter)
        if home.path.resolve().is_relative_to(kit.path):
            raise FlagError("--prefix", f"{prefix} is inside the kit", "Choose another directory.")
        kit.require_intact()
        signed_by = signer_of(whole, reporter, signer)
        if manifest.arch != host_arch() and "arch" not in request.waive:
            hint = "To install it for other hosts, add --waive arch."
            raise HostError(f"the kit is for {manifest.arch}, and this host is {host_arch()}", hint)
        if manifest.arch == host_arch():
            run_checks(whole, request, reporter, checks=False)
        with home.locked():
            version = home.add(kit if tests else kit.for_shipping(reporter))
            home.write_modulefiles(version, request.options)
            home.record(version)
            report = home.activate(version)
    for caveat in manifest.caveats():
        reporter.warn(caveat)
    return {**report, "signer": signed_by}


def roll_back(name: str, prefix: Path, reporter: Reporter) -> Report:
    home = _Home(prefix, name, reporter)
    if not home.current():
        installed = [each.parent.name for each in home.path.parent.glob(f"*/{_HISTORY}")]
        raise UsageError(f"{name} is not installed in {prefix}", spelling_hint(name, installed))
    with home.locked():
        earlier = [each for each in home.history()[:-1] if (home.path / each).is_dir()]
        if not earlier:
            raise UsageError(
                f"{name} has no version before {home.current()}", "Install the kit that you want."
            )
        _require_usable(Kit.open(home.path / earlier[-1]).as_present())
        return home.activate(earlier[-1])


def require_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", name) or name == MODULES:
        raise UsageError(
            f"'{name}' cannot be the name of an installed kit", "Use letters, digits and . _ + -"
        )
    return name


def write_public(file: Path, content: bytes) -> None:
    _make_public_dirs(file.parent)
    with replacing(file) as partial:
        partial.write_bytes(content)
        partial.chmod(0o644)


class _Home:
    """PREFIX/NAME, with a directory for each version, and its modulefiles in PREFIX/modulefiles/NAME."""

    def __init__(self, prefix: Path, name: str, reporter: Reporter) -> None:
        prefix = Path(os.path.abspath(expand_user(prefix)))
        self.path, self._modules = prefix / require_name(name), prefix / MODULES / name
        self._name, self._reporter = name, reporter
        environment.require_usable(self.path)
        for directory in (self.path, self._modules):
            if existing := unwritable_part(directory):
                raise FlagError(
                    "--prefix", f"{existing} is not a directory that you can write to", "Choose another."
                )
            if directory.exists() and os.listdir(directory) and not (self.path / _LOCK).exists():
                hint = "Move it away, or choose another --prefix or --name."
                raise UsageError(f"{directory} has files that `kitbuild install` did not put there", hint)

    @contextmanager
    def locked(self) -> Iterator[None]:
        _make_public_dirs(self.path)
        with locked(self.path / _LOCK):
            if os.path.lexists(self.path / _CURRENT) and not self.current():
                raise UsageError(f"{self.path / _CURRENT} is not a link", "Move it away.")
            yield

    def current(self) -> str:
        link = self.path / _CURRENT
        return Path(os.readlink(link)).name if link.is_symlink() else ""

    def history(self) -> list[str]:
        """The versions that were current in turn, up to the one that is now."""
        file, current = self.path / _HISTORY, self.current()
        listed = os.fsdecode(file.read_bytes()).split() if file.exists() else []
        return [*takewhile(lambda each: each != current, listed), current] if current else []

    def record(self, version: str) -> None:
        history = [*(each for each in self.history() if each != version), version]
        write_public(self.path / _HISTORY, os.fsencode("".join(f"{each}\n" for each in history)))

    def add(self, kit: Kit) -> str:
        """Returns the name of the version's directory."""
        manifest, checksum = kit.manifest, key_of(kit.checksums().hex(), kit.is_signed)
        parts = [
            re.sub(r"[^\w.+]+", "_", manifest.version).strip("._")[:60],
            manifest.created[:10].replace("-", ""),
            checksum[:8],
        ]
        version = "-".join(filter(None, parts))
        if (self.path / version).exists():
            _require_usable(Kit(self.path / version, manifest))
            return version
        staging = fresh_dir(self.path / _STAGING)
        try:
            with self._reporter.task(f"copy {self._name}"):
                staging.chmod(0o755)
                kit.copy_to(staging).require_intact()
                staging.rename(self.path / version)
        finally:
            remove(staging)
        return version

    def write_modulefiles(self, version: str, options: Mapping[str, str]) -> None:
        kit = Kit.open(self.path / version)
        texts = environment.modulefiles(kit, kit.plan(options), kit.path, self._name, self._reporter)
        for suffix, text in texts.items():
            write_public(self._modules / f"{version}{suffix}", text)

    def activate(self, version: str) -> Report:
        """The link changes last. After a kill, the same command therefore does all of this again."""
        previous, kit = self.current(), Kit.open(self.path / version)
        write_public(self._modules / ".version", os.fsencode(f'#%Module\nset ModulesVersion "{version}"\n'))
        with replacing(self.path / _CURRENT) as link:
            link.symlink_to(version)
        environment.note_wheels(kit, self.path / _CURRENT, self._reporter)
        return {
            "name": self._name,
            "key": kit.manifest.key,
            "kit": str(self.path / _CURRENT),
            "version": version,
            "previous": previous or None,
            "modules": str(self._modules.parent),
        }


def _require_usable(kit: Kit) -> None:
    """Use may add files, such as Python's __pycache__."""
    if broken := {name: how for name, how in kit.modifications().items() if how != "added"}:
        message = f"{kit.path} differs from its manifest: {format_modifications(broken)}"
        raise VerifyError(message, "Move that directory away, and run the command again.")


def _make_public_dirs(directory: Path) -> None:
    """Root's umask is often 077, and the kit is for everybody."""
    for each in reversed([directory, *directory.parents]):
        if not each.exists():
            each.mkdir(exist_ok=True)
            each.chmod(each.stat().st_mode | 0o755)
