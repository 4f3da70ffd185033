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
from kitbuild.commands.install.formats import FORMATS, UNSPECIFIED, Package
from kitbuild.commands.install.prefix import require_name, write_public
from kitbuild.core import process
from kitbuild.core.errors import BuildError, FlagError, HostError, KitbuildError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user, replacing, sha256_file, unwritable_part
from kitbuild.core.report import Report
from kitbuild.kit import tarball
from kitbuild.kit.kit import Kit
from kitbuild.trees.disk import parent_dirs, walk

DEFAULT_PREFIX = "/opt/kits"


class PackOptions(NamedTuple):
    kind: str
    to: str | Path = "."  # a file, or a directory
    name: str = ""  # by default, the recipe's
    prefix: str = DEFAULT_PREFIX
    maintainer: str = ""
    tests: bool = True


def pack(path: Path, options: PackOptions, reporter: Reporter) -> Report:
    if options.kind not in (kinds := ("tar", *FORMATS)):
        raise FlagError(
            "--as", f"'{options.kind}' is not tar, rpm or deb", spelling_hint(options.kind, kinds)
        )
    with tarball.opened(path) as whole, tempfile.TemporaryDirectory(prefix="kitbuild-pack-") as scratch:
        kit, manifest = whole.as_present(), whole.manifest
        options = options._replace(name=require_name(options.name or manifest.name))
        kit.require_intact()
        kit = kit if options.tests else kit.for_shipping(reporter)
        write = _tar if options.kind == "tar" else _system_package
        with reporter.task(f"pack {manifest.name}"):
            report = write(kit, options, Path(scratch), reporter)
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
        [options.name, *re.findall(r"[\w.+]+", manifest.version), manifest.arch, manifest.key[:8]]
    )
    file = _target(options.to, name + tarball.SUFFIX, kit, tarball.read_manifest)
    suffix = next((each for each in tarball.COMPRESSORS if file.name.endswith(each)), tarball.SUFFIX)
    with replacing(file, large=True) as partial:
        tarball.write(kit if options.tests else kit.copy_to(scratch), partial, suffix=suffix)
    return {"file": str(file)}


def _system_package(kit: Kit, options: PackOptions, scratch: Path, reporter: Reporter) -> Report:
    form, prefix = FORMATS[options.kind], options.prefix.rstrip("/")
    package = Package.of(kit.manifest, options.name, options.maintainer)
    if not re.fullmatch(r"(/\w[\w.+-]*)+", prefix, re.ASCII):
        raise FlagError(
            "--prefix", f"'{options.prefix}' is not a plain absolute path", f"Write it like {DEFAULT_PREFIX}."
        )
    if not shutil.which(form.program):
        raise HostError(f"this host has no {form.program}", f"Install the package {form.provider}.")
    file = _target(options.to, form.file_name(package), kit, form.recognize)
    if not kit.manifest.license:
        reporter.warn(f"the recipe has no `license`, so the package says '{UNSPECIFIED}'")
    root, place = scratch / "root", Path(prefix, options.name)
    plan = kit.plan({}, in_image=True)  # as on a host of the kit's architecture
    # Neither package manager can turn a directory into a link, so no two versions share one.
    own = place.with_name(f"{place.name}-{package.version}-{package.release}")
    modules = Path(prefix, environment.MODULES, options.name)
    for suffix, text in environment.modulefiles(kit, plan, place, options.name, reporter).items():
        write_public(root / modules.relative_to("/") / f"{package.version}{suffix}", text)
    staged = kit.copy_to(root / own.relative_to("/"))
    (root / place.relative_to("/")).symlink_to(own.name)
    staged.path.chmod(0o755)
    staged.require_intact()
    requires = dependencies(staged, plan, options.kind, scratch / "wheels", reporter)
    command = form.prepare(package, requires, [own, place, modules], scratch)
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


def _target(to: str | Path, usual_name: str, kit: Kit, recognize: Callable[[Path], object]) -> Path:
    """An existing file is replaced only if it is empty, or a package of the same kind."""
    file, hint = expand_user(to).resolve(), "Choose another."
    file = file / usual_name if file.is_dir() or str(to).endswith("/") else file
    if file.is_relative_to(kit.path):
        raise FlagError("--to", f"{file} is inside the kit", hint)
    if directory := unwritable_part(file.parent):
        raise FlagError("--to", f"{directory} is not a directory that you can write to", hint)
    with suppress(KitbuildError):
        if not file.exists() or (file.is_file() and (not file.stat().st_size or recognize(file))):
            return file
    raise FlagError("--to", f"{file} exists, and is not such a package", hint)
