"""`kitbuild pack`: a kit as a tarball, an RPM or a deb. The same kit gives the same bytes."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kitbuild.commands.install import environment
from kitbuild.commands.install.dependencies import dependencies
from kitbuild.commands.install.prefix import require_name, write_public
from kitbuild.core import process
from kitbuild.core.arch import DEBIAN_NAMES
from kitbuild.core.errors import BuildError, FlagError, HostError, KitbuildError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user, private_tmp_dir, replacing, sha256_file, unwritable_part
from kitbuild.core.report import Report
from kitbuild.kit import tarball
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import Manifest
from kitbuild.trees.disk import parent_dirs, walk

DEFAULT_PREFIX = "/opt/kits"
_UNSPECIFIED = "unspecified"
# rpmbuild would strip and rewrite the files, add links under /usr/lib, and record the time and the host.
_RPM_MACROS = {
    "__spec_install_post": "%{nil}",
    "__os_install_post": "%{nil}",
    "debug_package": "%{nil}",
    "_build_id_links": "none",
    "use_source_date_epoch_as_buildtime": "1",
    "source_date_epoch_from_changelog": "0",
    "_buildhost": "kitbuild",
    "_binary_payload": "w6.gzdio",  # every rpm reads it
    "_rpmfilename": "package",
}


class PackOptions(NamedTuple):
    kind: str
    to: Path = Path()  # a file, or a directory
    name: str = ""  # by default, the recipe's
    prefix: str = DEFAULT_PREFIX
    maintainer: str = ""
    tests: bool = True


class _Package(NamedTuple):
    """What an RPM and a deb both say, each value as one line."""

    name: str
    version: str
    release: str
    arch: str
    summary: str
    license: str
    maintainer: str
    description: str

    @classmethod
    def of(cls, manifest: Manifest, options: PackOptions) -> _Package:
        name = (
            f"kit-{options.name.lower().replace('_', '-')}"  # distributions have their own numpy and openblas
        )
        if not name.isascii():
            raise FlagError("--name", f"a package cannot be named {name}", "Give a name in ASCII.")
        version = ".".join(re.findall(r"[A-Za-z0-9+~]+", manifest.version.removeprefix("v")))
        chosen = "".join(f", {key}={value}" for key, value in (manifest.chosen or {}).items())
        texts = [
            manifest.summary or manifest.name,
            manifest.license or _UNSPECIFIED,
            options.maintainer or _UNSPECIFIED,
            f"Built by kitbuild from the recipe {manifest.name}{chosen}. Its key is {manifest.key}.",
        ]
        return cls(
            name,
            version if version[:1].isdigit() else f"0.{version}".rstrip("."),
            # A later build is an upgrade.
            re.sub(r"\D", "", manifest.created) + f".{manifest.key[:8]}",
            manifest.arch,
            *(" ".join(text.split()) for text in texts),
        )


def pack(path: Path, options: PackOptions, reporter: Reporter) -> Report:
    if options.kind not in (kinds := ("tar", *_FORMATS)):
        raise FlagError(
            "--as", f"'{options.kind}' is not tar, rpm or deb", spelling_hint(options.kind, kinds)
        )
    with tarball.opened(path) as whole, tempfile.TemporaryDirectory(prefix="kitbuild-pack-") as scratch:
        kit, manifest = whole.as_present(), whole.manifest
        options = options._replace(name=require_name(options.name or manifest.name))
        kit.require_intact()
        kit = kit if options.tests else kit.without_tests()
        with reporter.task(f"pack {manifest.name}"):
            report = (_tar if options.kind == "tar" else _system_package)(
                kit, options, Path(scratch), reporter
            )
    for caveat in manifest.caveats():
        reporter.warn(caveat)
    file = Path(report["file"])
    return {
        "kind": options.kind,
        "key": manifest.key,
        **report,
        "bytes": file.stat().st_size,
        "sha256": sha256_file(file),
    }


def _tar(kit: Kit, options: PackOptions, scratch: Path, reporter: Reporter) -> Report:
    manifest = kit.manifest
    name = "-".join(
        filter(
            None, [options.name, *re.findall(r"[\w.+]+", manifest.version), manifest.arch, manifest.key[:8]]
        )
    )
    file = _target(options.to, name + tarball.SUFFIX, kit, tarball.read_manifest)
    suffix = next((each for each in tarball.COMPRESSORS if file.name.endswith(each)), tarball.SUFFIX)
    with replacing(file, large=True) as partial:
        tarball.write(kit if options.tests else kit.copy_to(scratch), partial, suffix=suffix)
    return {"file": str(file)}


def _system_package(kit: Kit, options: PackOptions, scratch: Path, reporter: Reporter) -> Report:
    form, package, prefix = (
        _FORMATS[options.kind],
        _Package.of(kit.manifest, options),
        options.prefix.rstrip("/"),
    )
    if not re.fullmatch(r"(/\w[\w.+-]*)+", prefix, re.ASCII):
        raise FlagError(
            "--prefix", f"'{options.prefix}' is not a plain absolute path", f"Write it like {DEFAULT_PREFIX}."
        )
    if not shutil.which(form.program):
        raise HostError(f"this host has no {form.program}", f"Install the package {form.provider}.")
    file = _target(options.to, form.file_name(package), kit, form.recognize)
    if not kit.manifest.license:
        reporter.warn(f"the recipe has no `license`, so the package says '{_UNSPECIFIED}'")
    root, place = scratch / "root", Path(prefix, options.name)
    modules = Path(prefix, environment.MODULES, options.name)
    for suffix, text in environment.modulefiles(kit, place, options.name, reporter).items():
        write_public(root / modules.relative_to("/") / f"{package.version}{suffix}", text)
    staged = kit.copy_to(root / place.relative_to("/"))
    staged.path.chmod(0o755)
    staged.require_intact()
    requires = dependencies(staged, options.kind, scratch / "wheels", reporter)
    command = form.prepare(package, requires, [place, modules], scratch)
    names = list(walk(str(root)))
    for name in ("", *names, *parent_dirs(names)):
        os.utime(root / name, (kit.manifest.timestamp,) * 2, follow_symlinks=False)
    env = {"PATH": os.environ["PATH"], "HOME": str(scratch), "LC_ALL": "C.UTF-8"}
    done = process.capture(
        command, cwd=scratch, env={**env, "SOURCE_DATE_EPOCH": str(kit.manifest.timestamp)}
    )
    if done.status:
        hint = (
            "Check the free space in TMPDIR."
            if done.disk_full
            else "Use --as tar, if a file's name is the cause."
        )
        raise BuildError(f"{form.program} failed", hint, excerpt=done.text.splitlines()[-8:])
    with replacing(file, large=True) as partial:
        shutil.copyfile(scratch / "package", partial)
    return {
        "file": str(file),
        "package": package.name,
        "version": f"{package.version}-{package.release}",
        "directory": str(place),
        "requires": requires,
    }


def _prepare_rpm(package: _Package, requires: list[str], owned: list[Path], scratch: Path) -> list[str]:
    fields = [
        *zip(("Name", "Version", "Release"), package),
        *(("Summary", package.summary), ("License", package.license), ("Packager", package.maintainer)),
        ("AutoReqProv", "no"),  # the kit's libraries are not for the whole system
        *(("Requires", each) for each in requires),
    ]
    lines = [f"{name}: {value.replace('%', '%%')}" for name, value in fields]
    lines += ["%description", package.description.replace("%", "%%")]
    lines += ["%install", 'mkdir -p "%{buildroot}"', 'cp -al "%{_topdir}/root/." "%{buildroot}"']
    lines += ["%files", "%defattr(-,root,root,-)", *map(str, owned)]
    (scratch / "package.spec").write_text("".join(f"{line}\n" for line in lines), "utf-8", "replace")
    # rpmbuild fails if its directories have a space in their path.
    (link := private_tmp_dir("links") / scratch.name).symlink_to(scratch)
    macros = {**_RPM_MACROS, "_topdir": link, "_rpmdir": link, "_tmppath": link}
    defines = [f"--define={name} {value}" for name, value in macros.items()]
    return ["rpmbuild", "-bb", f"--target={package.arch}", *defines, "package.spec"]


def _prepare_deb(package: _Package, requires: list[str], owned: list[Path], scratch: Path) -> list[str]:
    root = scratch / "root"
    fields = {
        "Package": package.name,
        "Version": f"{package.version}-{package.release}",
        "Architecture": DEBIAN_NAMES[package.arch],
        "Maintainer": package.maintainer,
        "Installed-Size": sum((root / name).lstat().st_size // 1024 + 1 for name in walk(str(root))),
        "Depends": ", ".join(requires),
        "License": package.license,
        "Description": f"{package.summary}\n {package.description}",
    }
    control = "".join(f"{name}: {value}\n" for name, value in fields.items() if value)
    write_public(root / "DEBIAN/control", control.encode(errors="replace"))
    return ["dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", "root", "package"]


class _Format(NamedTuple):
    program: str
    provider: str  # the package that has the program
    magic: bytes
    file_name: Callable[[_Package], str]
    prepare: Callable[[_Package, list[str], list[Path], Path], list[str]]  # returns the command

    def recognize(self, file: Path) -> bool:
        with open(file, "rb") as stream:
            return stream.read(len(self.magic)) == self.magic


_FORMATS = {
    "rpm": _Format(
        "rpmbuild",
        "rpm-build (on Debian, rpm)",
        b"\xed\xab\xee\xdb",
        lambda p: f"{p.name}-{p.version}-{p.release}.{p.arch}.rpm",
        _prepare_rpm,
    ),
    "deb": _Format(
        "dpkg-deb",
        "dpkg",
        b"!<arch>\ndebian",
        lambda p: f"{p.name}_{p.version}-{p.release}_{DEBIAN_NAMES[p.arch]}.deb",
        _prepare_deb,
    ),
}


def _target(to: Path, usual_name: str, kit: Kit, recognize: Callable[[Path], object]) -> Path:
    """An existing file is replaced only if it is empty, or a package of the same kind."""
    to = expand_user(to).resolve()
    file, hint = to / usual_name if to.is_dir() else to, "Choose another."
    if file.is_relative_to(kit.path):
        raise FlagError("--to", f"{file} is inside the kit", hint)
    if directory := unwritable_part(file.parent):
        raise FlagError("--to", f"{directory} is not a directory that you can write to", hint)
    with suppress(KitbuildError):
        if not file.exists() or (file.is_file() and (not file.stat().st_size or recognize(file))):
            return file
    raise FlagError("--to", f"{file} exists, and is not such a package", hint)
