"""A build context: the Containerfile and all that it copies."""

from __future__ import annotations

import ast
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import kitbuild
from kitbuild.deliver.image import containerfile
from kitbuild.deliver.image.blueprint import Blueprint, Packages
from kitbuild.deliver.image.inputs import Inputs
from kitbuild.engine.manifest import DOCUMENTS, Manifest, Record, describe_files
from kitbuild.errors import UsageError
from kitbuild.files import fresh_folder, key_of, remove
from kitbuild.recipe import catalog
from kitbuild.trees.folder import scan

_SEAL = ".kitbuild-context"  # tells a context as it was written from a folder with the user's work in it


class _Build(NamedTuple):
    command: str
    unpinned: list[str]
    has_inputs: bool
    has_host_files: bool


def for_recipe(folder: Path, blueprint: Blueprint, inputs: Inputs, rpms: Sequence[Path]) -> None:
    inputs.write(folder)
    _write_kitbuild(folder)
    build = _Build(
        inputs.command(), inputs.unpinned, (folder / "inputs").exists(), (folder / "host").exists()
    )
    _write_common(folder, blueprint, inputs.records(), rpms, build=build)


def for_kit(
    folder: Path,
    blueprint: Blueprint,
    kit: Path,
    manifest: Manifest,
    rpms: Sequence[Path],
    *,
    sources: Sequence[Record],
    checker: Packages | None = None,
) -> None:
    names = [name for name in (*manifest.files, *DOCUMENTS) if not is_test(name)]
    scan(kit, lambda path: "").export({name: name for name in names}, folder / "kit")
    _write_common(folder, blueprint, sources, rpms, key=manifest.key, checker=checker)


def is_test(name: str) -> bool:
    return name.partition("/")[0] == "tests"


def insist_replaceable(folder: Path) -> None:
    """Refuses a folder that holds anything of the user's."""
    hint = "Name a new or empty folder with --emit."
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"cannot write {folder}: {existing} is not a folder that you can write to", hint)
    if existing != folder or not os.listdir(folder):
        return
    if not (folder / _SEAL).is_file():
        raise UsageError(f"{folder} holds files and is not a context that kitbuild wrote", hint)
    if (folder / _SEAL).read_bytes() != _seal_of(folder):
        raise UsageError(f"the context {folder} was changed after kitbuild wrote it", hint)


def publish(written: Path, folder: Path) -> None:
    """Moves a context to the user's folder, which may be the current one or a mount point."""
    (written / _SEAL).write_bytes(_seal_of(written))
    insist_replaceable(folder)
    arriving = fresh_folder(folder / f"{_SEAL}-new")
    try:
        for name in os.listdir(written):
            shutil.move(written / name, arriving / name)
        for name in set(os.listdir(folder)) - {arriving.name}:
            remove(folder / name)
        for name in os.listdir(arriving):
            (arriving / name).rename(folder / name)
    finally:
        remove(arriving)


def _seal_of(folder: Path) -> bytes:
    files = {name: record for name, record in describe_files(folder).items() if not name.startswith(_SEAL)}
    return f"{key_of(files)}\n".encode()


def _write_common(
    folder: Path,
    blueprint: Blueprint,
    sources: Sequence[Record],
    rpms: Sequence[Path],
    *,
    build: _Build | None = None,
    key: str = "",
    checker: Packages | None = None,
) -> None:
    _copy_files(sorted((containerfile.TEMPLATES / "scripts").iterdir()), folder / "scripts")
    _copy_files(rpms, folder / "rpms")
    (folder / "settings").mkdir()
    shutil.copyfile(containerfile.TEMPLATES / "settings.README", folder / "settings" / "README")
    text = containerfile.render(
        version=kitbuild.__version__,
        blueprint=blueprint,
        plan=blueprint.plan,
        build=build,
        key=key,
        rpms=bool(rpms),
        labels=blueprint.labels(sources),
        staging_packages=Packages(
            [], ["ca-certificates"], [blueprint.wheels.python] if blueprint.wheels else []
        ),
        entrypoint=_entrypoint(blueprint),
        checker=checker,
    )
    (folder / "Containerfile").write_bytes(text)


def _entrypoint(blueprint: Blueprint) -> list[str]:
    """Sources those of the recipe's set-up scripts that the image has; a compiler's is seldom there."""
    lines = [
        f"[ ! -f {file} ] || {{ set -- {shlex.join(each.args)}; . {file}; }} >&2"
        for each in blueprint.activations()
        for file in [shlex.quote(each.script)]
    ]
    script = "; ".join(['kit_command=("$@")', *lines, 'exec "${kit_command[@]}"'])
    return ["/bin/bash", "-c", script, "bash"] if lines else []


def _write_kitbuild(folder: Path) -> None:
    """The running package itself, since no index has it. The recipe travels in the project."""
    package = Path(kitbuild.__file__).resolve().parent
    files = scan(package, lambda path: "")
    names = [name for name in files.index() if "__pycache__" not in name and not name.startswith("shipped/")]
    files.export({name: name for name in names}, folder / "kitbuild")
    (folder / "requirements.txt").write_text("".join(f"{line}\n" for line in _dependencies(package)))


def _dependencies(package: Path) -> list[str]:
    if package.parent == catalog.SHIPPED:  # a checkout, whose installed metadata may be old or absent
        text = (package.parent / "pyproject.toml").read_text("utf-8")
        return list(ast.literal_eval(re.findall(r"(?ms)^dependencies = (\[.*?\])$", text)[0]))
    return [line for line in metadata.requires("kitbuild") or () if "extra ==" not in line]


def _copy_files(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        folder.mkdir(exist_ok=True)
        shutil.copyfile(file, folder / file.name)
