"""Which origin serves a source: the recipe's own, or what --source and --ref put in its place."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.core.errors import UsageError
from kitbuild.core.redaction import redact
from kitbuild.recipe.model import Archived, GitSource, PathSource, PypiSource, Source, UrlSource
from kitbuild.sources.addresses import anchored, file_name, local_path, names_archive
from kitbuild.sources.git import GitOrigin
from kitbuild.sources.layout import Layout
from kitbuild.sources.origin import Origin
from kitbuild.sources.path import LocalFileOrigin, PathOrigin
from kitbuild.sources.pypi import PypiOrigin
from kitbuild.sources.url import UrlOrigin


class Setting(NamedTuple):
    base: Path
    arch: str
    skip: Sequence[Path]


def origin_of(name: str, source: Source, setting: Setting) -> Origin:
    if isinstance(source, GitSource):
        return GitOrigin(name, source, setting.base)
    if isinstance(source, UrlSource):
        return UrlOrigin(source, setting.base)
    if isinstance(source, PypiSource):
        return PypiOrigin(source, setting.arch)
    return PathOrigin(source.path, _location(source, setting), setting.skip)


def replacement(name: str, source: Source, address: str, ref: str, setting: Setting) -> Origin:
    """Either of `address` and `ref` may be empty."""
    if not address and isinstance(source, GitSource):
        return _git(name, source, source.git, ref, setting)
    if not address and isinstance(source, PathSource):
        address = str(_location(source, setting))
    local = local_path(anchored(address, setting.base)) if address else None
    if local and not os.path.exists(local):
        return PathOrigin(address, Path(local), setting.skip)  # which reports it
    if address and (_is_local_git(address, local, ref) if local else _is_remote_git(address, source, ref)):
        return _git(name, source, address, ref, setting)
    if ref:
        raise UsageError(
            redact(f"--ref {name}={ref}: {address or f'source {name}'} is not a git repository"),
            f"Leave --ref out, or name a repository with --source {name}=URL.",
        )
    if local and not os.path.isfile(local):
        return PathOrigin(address, Path(local), setting.skip)
    layout = _layout(source, address, local, setting)
    if local:
        return LocalFileOrigin(Path(local), layout)
    return UrlOrigin(UrlSource(url=address), setting.base, layout)


def _git(name: str, source: Source, address: str, ref: str, setting: Setting) -> Origin:
    if not isinstance(source, GitSource):
        return GitOrigin(name, GitSource(git=address, ref=ref, submodules=True), setting.base)
    ref = ref or source.ref
    chosen = GitSource(
        git=address, ref=ref, commit="" if ref else source.commit, submodules=source.submodules
    )
    return GitOrigin(name, chosen, setting.base)


def _is_local_git(address: str, path: str, ref: str) -> bool:
    if os.path.isfile(path):
        return path.endswith(".bundle")
    if os.path.exists(f"{path}/.git"):
        return bool(ref) or address.startswith("file://")
    return os.path.isfile(f"{path}/HEAD") and os.path.isdir(f"{path}/objects")


def _is_remote_git(address: str, source: Source, ref: str) -> bool:
    name = file_name(address)
    if name.endswith(".git") or not re.match(r"(https?|ftp)://", address):
        return True
    if names_archive(name):
        return False
    if ref or isinstance(source, GitSource):
        return True
    single_file = isinstance(source, UrlSource) and Layout.of(source).file
    return not single_file and "." not in name and "?" not in address


def _layout(source: Source, address: str, local: str | None, setting: Setting) -> Layout:
    """Later steps look for the recipe's file names, whatever the replacement is called."""
    name = file_name(address)
    executable = bool(local and os.stat(local).st_mode & 0o100)
    if isinstance(source, UrlSource):
        own = Layout.of(source)
        if not own.file:
            return Layout.archive(name, own.strip, source.only)
        if names_archive(own.file) or source.unpack is False or not names_archive(name):
            return own
    if isinstance(source, PathSource):
        if os.path.isfile(original := _location(source, setting)):
            return Layout(original.name, executable)
        if not names_archive(name) or names_archive(original.name):
            return Layout(name or "download", executable)
    return Layout.archive(name, None, source.only if isinstance(source, Archived) else [])


def _location(source: PathSource, setting: Setting) -> Path:
    return setting.base / os.path.expanduser(source.path)
