"""The metadata of an RPM and of a deb, and the commands that make one from the directory `root`."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from kitbuild.commands.install.prefix import write_public
from kitbuild.core.arch import DEBIAN_NAMES
from kitbuild.core.errors import FlagError
from kitbuild.core.files import private_tmp_dir
from kitbuild.kit.manifest import Manifest
from kitbuild.trees.disk import walk

UNSPECIFIED = "unspecified"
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


class Package(NamedTuple):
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
    def of(cls, manifest: Manifest, name: str, maintainer: str) -> Package:
        # Distributions have their own numpy and openblas.
        name = f"kit-{name.lower().replace('_', '-')}"
        if not name.isascii():
            raise FlagError("--name", f"a package cannot be named {name}", "Give a name in ASCII.")
        options = manifest.selection.chosen if manifest.selection else {}
        chosen = "".join(f", {key}={value}" for key, value in options.items())
        texts = [
            manifest.summary or manifest.name,
            manifest.license or UNSPECIFIED,
            maintainer or UNSPECIFIED,
            f"Built by kitbuild from the recipe {manifest.name}{chosen}. Its key is {manifest.key}.",
        ]
        release = re.sub(r"\D", "", manifest.created) + f".{manifest.key[:8]}"  # a later build is an upgrade
        lines = (" ".join(text.split()) for text in texts)
        return cls(name, _version(manifest.version), release, manifest.arch, *lines)


def _version(written: str) -> str:
    """Both formats sort 1.0~rc1 before 1.0."""
    marked = re.sub(r"(?i)(?<=\d)[-._]?(?=(alpha|beta|dev|pre|rc|[ab]\d+$))", "~", written.removeprefix("v"))
    version = ".".join(re.findall(r"[A-Za-z0-9+~]+", marked))
    return version if version[:1].isdigit() else f"0.{version}".rstrip(".")


def _prepare_rpm(package: Package, requires: list[str], owned: list[Path], scratch: Path) -> list[str]:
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


def _prepare_deb(package: Package, requires: list[str], owned: list[Path], scratch: Path) -> list[str]:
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


class Format(NamedTuple):
    program: str
    provider: str  # the package that has the program
    magic: bytes
    file_name: Callable[[Package], str]
    prepare: Callable[[Package, list[str], list[Path], Path], list[str]]  # returns the command

    def recognize(self, file: Path) -> bool:
        with open(file, "rb") as stream:
            return stream.read(len(self.magic)) == self.magic


FORMATS = {
    "rpm": Format(
        "rpmbuild",
        "rpm-build (on Debian, rpm)",
        b"\xed\xab\xee\xdb",
        lambda p: f"{p.name}-{p.version}-{p.release}.{p.arch}.rpm",
        _prepare_rpm,
    ),
    "deb": Format(
        "dpkg-deb",
        "dpkg",
        b"!<arch>\ndebian",
        lambda p: f"{p.name}_{p.version}-{p.release}_{DEBIAN_NAMES[p.arch]}.deb",
        _prepare_deb,
    ),
}
