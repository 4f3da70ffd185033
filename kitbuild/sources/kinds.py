"""Chooses the Origin class for a source, or for its override by --source or --ref."""

from __future__ import annotations

import os
import re
from pathlib import Path

from msgspec.structs import replace

from kitbuild.core.errors import FlagError
from kitbuild.core.redaction import redact
from kitbuild.recipe.model import DownloadedSource, GitSource, PathSource, PypiSource, Source, UrlSource
from kitbuild.sources.addresses import can_unpack, file_name, is_archive_name, local_path, resolve_address
from kitbuild.sources.git import GitOrigin
from kitbuild.sources.layout import Layout
from kitbuild.sources.origin import Origin, Target
from kitbuild.sources.path import LocalFileOrigin, PathOrigin
from kitbuild.sources.pypi import PypiOrigin
from kitbuild.sources.url import UrlOrigin

KINDS: dict[type[Source], type[Origin]] = {
    GitSource: GitOrigin,
    UrlSource: UrlOrigin,
    PypiSource: PypiOrigin,
    PathSource: PathOrigin,
}


def origin_of(name: str, source: Source, target: Target) -> Origin:
    return KINDS[type(source)](name, source, target)


def override_origin(name: str, source: Source, address: str, ref: str, target: Target) -> Origin:
    """The origin for --source `address` and --ref `ref`. Either may be empty."""
    if not address and isinstance(source, GitSource):
        return _git(name, source, source.git, ref, target)
    if not address and isinstance(source, PathSource):
        address = str(source.locate(source.path))
    local = local_path(resolve_address(address, source.base)) if address else None
    if local and not os.path.exists(local):
        return PathOrigin(name, PathSource(path=address), target, local)  # reports the missing path
    if address and (_is_local_git(address, local, ref) if local else _is_remote_git(address, source, ref)):
        return _git(name, source, address, ref, target)
    if ref:
        raise FlagError(
            "--ref",
            redact(f"{name}={ref}: {address or f'source {name}'} is not a git repository"),
            "Only a git source has refs. Remove the ref, or replace the source with a repository.",
        )
    if local and not os.path.isfile(local):
        return PathOrigin(name, PathSource(path=address), target, local)
    layout = _layout(source, address, local)
    if local:
        return LocalFileOrigin(Path(local), layout)
    return UrlOrigin(name, UrlSource(url=address), target, layout)


def _git(name: str, source: Source, address: str, ref: str, target: Target) -> Origin:
    if isinstance(source, GitSource):
        ref = ref or source.ref
        chosen = replace(source, git=address, ref=ref, commit="" if ref else source.commit)
    else:
        chosen = GitSource(git=address, ref=ref, submodules=True, defined_in=source.defined_in)
    return GitOrigin(name, chosen, target)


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
    if can_unpack(name) or name.endswith((".rpm", ".deb")):
        return False
    if ref or isinstance(source, GitSource):
        return True
    single_file = isinstance(source, UrlSource) and Layout.of(source).file
    return not single_file and "." not in name and "?" not in address


def _layout(source: Source, address: str, local: str | None) -> Layout:
    """The layout of an override. It keeps the recipe's file names, because later steps use them."""
    name = file_name(address)
    executable = bool(local and os.stat(local).st_mode & 0o100)
    if isinstance(source, UrlSource):
        own = Layout.of(source, file_name(source.url))
        if own.keep_as:
            return own
        if not own.file:
            return Layout.archive(name, own.strip, source.only).with_keys_of(source, name)
        if is_archive_name(own.file) or source.unpack is False or not is_archive_name(name):
            return own
    if isinstance(source, PathSource):
        if os.path.isfile(original := source.locate(source.path)):
            return Layout(original.name, executable)
        if not is_archive_name(name) or is_archive_name(original.name):
            return Layout(name or "download", executable)
    return Layout.archive(name, None, source.only if isinstance(source, DownloadedSource) else [])
