"""Writes a build context: the Containerfile and the files that it copies."""

from __future__ import annotations

import ast
import os
import posixpath
import re
import shlex
import shutil
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import msgspec

from kitbuild._version import __version__
from kitbuild.commands.image import containerfile
from kitbuild.commands.image.inputs import ContextInputs
from kitbuild.commands.image.spec import KIT, KITS, ImageSpec, SystemPackages
from kitbuild.core.errors import UsageError
from kitbuild.core.files import fresh_dir, key_of, remove, unwritable_part
from kitbuild.kit.manifest import describe_files
from kitbuild.recipe import catalog
from kitbuild.sources.origin import SourceRecord
from kitbuild.trees.disk import scan

# Stores a checksum of the context, so that a directory with the user's changes is never replaced.
_CHECKSUM_FILE = ".kitbuild-context"


class _Build(NamedTuple):
    """The template's values for one build in the builder stage."""

    root: str  # the directory of its project and inputs
    copied: list[str]  # those of the two that the context has, by their paths there
    command: str
    unpinned: list[str]


def for_recipe(
    directory: Path,
    spec: ImageSpec,
    stack: Sequence[ContextInputs],
    rpms: Sequence[Path],
    *,
    explain: bool = False,
) -> None:
    """With `explain`, the last build only writes its keys."""
    builds = []
    for inputs in stack:
        inputs.write(directory)
        names = [posixpath.relpath(f"{inputs.root}/{name}", "/build") for name in ("inputs", "project")]
        copied = [name for name in names if (directory / name).exists()]
        builds.append(
            _Build(
                inputs.root, copied, inputs.command(explain=explain and inputs is stack[-1]), inputs.unpinned
            )
        )
    _write_kitbuild(directory)
    _write_common(directory, spec, stack[-1].records(), rpms, builds=builds)


def for_kits(
    directory: Path,
    spec: ImageSpec,
    rpms: Sequence[Path],
    *,
    sources: Sequence[SourceRecord],
    checker: SystemPackages | None = None,
) -> None:
    for _, kit, place in spec.members:
        assert kit
        kit.without_tests().copy_to(directory / place.removeprefix("/opt/"))
    _write_common(directory, spec, sources, rpms, checker=checker)


def require_replaceable(directory: Path) -> None:
    """Raises unless the directory is missing, empty, or an unmodified context that kitbuild wrote."""
    hint = "Choose a new or empty directory with --emit."
    if existing := unwritable_part(directory):
        raise UsageError(
            f"cannot write {directory}: {existing} is not a directory that you can write to", hint
        )
    if not directory.exists() or not os.listdir(directory):
        return
    if not (directory / _CHECKSUM_FILE).is_file():
        raise UsageError(f"{directory} is not empty and is not a build context that kitbuild wrote", hint)
    if (directory / _CHECKSUM_FILE).read_bytes() != _checksum_of(directory):
        raise UsageError(f"the context {directory} was changed after kitbuild wrote it", hint)


def publish(written: Path, directory: Path) -> None:
    """Moves a context to the user's directory, which may be the current one or a mount point."""
    (written / _CHECKSUM_FILE).write_bytes(_checksum_of(written))
    require_replaceable(directory)
    staging = fresh_dir(directory / f"{_CHECKSUM_FILE}-new")
    try:
        for name in os.listdir(written):
            shutil.move(written / name, staging / name)
        for name in set(os.listdir(directory)) - {staging.name}:
            remove(directory / name)
        for name in os.listdir(staging):
            (staging / name).rename(directory / name)
    finally:
        remove(staging)


def _checksum_of(directory: Path) -> bytes:
    files = {
        name: record
        for name, record in describe_files(directory).items()
        if not name.startswith(_CHECKSUM_FILE)
    }
    return f"{key_of(msgspec.to_builtins(files))}\n".encode()


def _write_common(
    directory: Path,
    spec: ImageSpec,
    sources: Sequence[SourceRecord],
    rpms: Sequence[Path],
    *,
    builds: Sequence[_Build] = (),
    checker: SystemPackages | None = None,
) -> None:
    _copy_files(sorted((containerfile.TEMPLATES / "scripts").iterdir()), directory / "scripts")
    _copy_files(rpms, directory / "rpms")
    (directory / "settings").mkdir()
    shutil.copyfile(containerfile.TEMPLATES / "settings.README", directory / "settings" / "README")
    text = containerfile.render(
        version=__version__,
        spec=spec,
        builds=builds,
        has_host_files=(directory / "host").exists(),
        kits=KITS if spec.members[1:] else KIT,
        rpms=bool(rpms),
        labels=spec.labels(sources),
        staging_packages=SystemPackages([], ["ca-certificates"], [spec.wheels.python] if spec.wheels else []),
        entrypoint=_entrypoint(spec),
        checker=checker,
    )
    (directory / "Containerfile").write_bytes(text)


def _entrypoint(spec: ImageSpec) -> list[str]:
    """An entry point that sources the recipe's set-up scripts.

    It skips those that the image lacks, which is usual for a compiler's script.
    """
    lines = [
        f"[ ! -f {file} ] || {{ set -- {shlex.join(each.args)}; . {file}; }} >&2"
        for each in spec.activations()
        for file in [shlex.quote(each.script)]
    ]
    script = "; ".join(['kit_command=("$@")', *lines, 'exec "${kit_command[@]}"'])
    return ["/bin/bash", "-c", script, "bash"] if lines else []


def _write_kitbuild(directory: Path) -> None:
    """Copies the running kitbuild package, because no package index has it.

    The shipped recipes are left out: the recipe is copied with the project.
    """
    package = catalog.PACKAGE
    files = scan(package, lambda path: "")
    names = [name for name in files.index() if "__pycache__" not in name and not name.startswith("shipped/")]
    files.export({name: name for name in names}, directory / "kitbuild")
    (directory / "requirements.txt").write_text("".join(f"{line}\n" for line in _dependencies(package)))


def _dependencies(package: Path) -> list[str]:
    if package.parent == catalog.SHIPPED:  # a checkout, whose installed metadata may be old or absent
        text = (package.parent / "pyproject.toml").read_text("utf-8")
        return list(ast.literal_eval(re.findall(r"(?ms)^dependencies = (\[.*?\])$", text)[0]))
    return [line for line in metadata.requires("kitbuild") or () if "extra ==" not in line]


def _copy_files(files: Sequence[Path], directory: Path) -> None:
    for file in files:
        directory.mkdir(exist_ok=True)
        shutil.copyfile(file, directory / file.name)
