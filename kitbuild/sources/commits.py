"""Reads a commit and its submodules as a snapshot, directly from git's objects.

There is no checkout, so no attribute, filter, hook or setting can change the content.
"""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.core import git
from kitbuild.sources import describe, lfs
from kitbuild.sources.addresses import local_path, submodule_url
from kitbuild.sources.cached_snapshot import (
    CachedSnapshot,
    DamagedCacheEntry,
    file_used_as_dir,
    write_checked,
)
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.lock import Pin
from kitbuild.sources.repository import Repository
from kitbuild.trees.hashing import hash_cache
from kitbuild.trees.index import EMPTY_DIR, EXECUTABLE, FILE, LINK, Index, IndexEntry, file_blob_id, join

_MODES = {"100644": FILE, "100755": EXECUTABLE, "120000": LINK}
_FORBIDDEN_PART = re.compile(r"/(?:\.\.?|\.[gG][iI][tT])?/")
_MAX_SUBMODULE_DEPTH = 20


class Module(NamedTuple):
    """The top-level repository or one of its submodules, at one commit."""

    path: str  # "" for the top-level repository
    repository: Repository
    commit: str
    ref: str
    entries: Index
    links: dict[str, str]  # the commits of its submodules, by path

    def blobs(self, ids: Sequence[str]) -> list[bytes]:
        """The content of some small files."""
        if not ids:
            return []
        command, listed = ("cat-file", "--batch=%(objectsize)"), "\n".join(ids).encode()
        output = io.BytesIO(self.repository.read(self.commit, self.ref, *command, stdin=listed))
        return [output.read(int(size) + 1)[:-1] for size in iter(output.readline, b"")]


def load_modules(
    repository: Repository, commit: str, ref: str, submodules: bool, fetch: Fetch
) -> list[Module]:
    """The top-level repository comes first."""
    top = _module("", repository, commit, ref, fetch)
    return [top, *(_submodules(top, fetch) if submodules else ())]


class CommitSnapshot(CachedSnapshot):
    """The files of a commit and of its submodules, with the Git LFS content and .git that `pin` asks for."""

    def __init__(self, modules: list[Module], pin: Pin, fetch: Fetch) -> None:
        self.modules, self._pin = modules, pin
        index = dict(modules[0].entries)
        self._owners: dict[str, int] = {}  # path in a submodule -> position in `modules`
        for number, module in enumerate(self.modules[1:], 1):
            if module.entries:
                del index[module.path]
            for path, entry in module.entries.items():
                index[f"{module.path}/{path}"] = entry
                self._owners[f"{module.path}/{path}"] = number
        super().__init__(index, fetch)
        self._add_cached_files()

    def _add_cached_files(self) -> None:
        """Adds the files whose content is in the cache's downloads, and not in a git object."""
        fetch, pin = self._fetch, self._pin
        self.lfs_files: dict[str, Path] = {}
        self._cached: dict[str, Path] = {}
        for module in self.modules:
            large = lfs.ensure_objects(module, lfs.pointers(module, fetch), fetch) if pin.lfs else {}
            self.lfs_files.update({join(module.path, path): file for path, file in large.items()})
            if (tags := pin.describe.get(module.path or ".")) is not None:
                made = describe.git_directory(module, tags, fetch)
                self._cached.update({join(module.path, path): file for path, file in made.items()})
        self._cached.update(self.lfs_files)
        with hash_cache(fetch.cache, f"files of {pin.commit}", file_blob_id) as digest:
            for path, file in self._cached.items():
                mode = self._index[path].mode if path in self._index else FILE
                self._index[path] = IndexEntry(mode, digest(str(file)))

    def _write(self, files: Mapping[str, str]) -> None:
        wanted: dict[int, dict[str, IndexEntry]] = {}
        for target, origin in files.items():
            if origin in self._cached:
                _copy_checked(self._cached[origin], target, self._index[origin])
            else:
                wanted.setdefault(self._owners.get(origin, 0), {})[target] = self._index[origin]
        for number, entries in wanted.items():
            command = self.modules[number].repository.command("cat-file", "--batch=%(objectsize)", "--buffer")
            ids = "".join(f"{entry.digest}\n" for entry in entries.values())
            with git.output(command, stdin=ids.encode()) as blobs:
                for target, entry in entries.items():
                    size = blobs.readline().strip()
                    if not size.isdigit():
                        raise DamagedCacheEntry(target)
                    write_checked(target, entry, int(size), blobs.read)
                    blobs.read(1)

    def _repair(self) -> None:
        for module in self.modules:
            module.repository.repair(module.commit, module.ref)
        self._add_cached_files()


def _copy_checked(file: Path, target: str, entry: IndexEntry) -> None:
    if not file.is_file():
        raise DamagedCacheEntry(target)
    with open(file, "rb") as content:
        write_checked(target, entry, os.fstat(content.fileno()).st_size, content.read)


def _module(path: str, repository: Repository, commit: str, ref: str, fetch: Fetch) -> Module:
    repository.ensure_commit(commit, ref)
    listing = repository.read(commit, ref, "ls-tree", "-r", "-z", "--full-tree", commit)
    index: Index = {}
    links: dict[str, str] = {}
    for line in os.fsdecode(listing).split("\0")[:-1]:
        about, _, name = line.partition("\t")
        if about[:6] in _MODES:
            index[name] = IndexEntry(_MODES[about[:6]], about[-40:])
            links.pop(name, None)
        else:
            index[name], links[name] = IndexEntry(EMPTY_DIR, ""), about[-40:]
    # One search over all names is much faster than one for each.
    suspects = index if _FORBIDDEN_PART.search(f"/{'/'.join(index) or 'none'}/") else {}
    unsafe = next((name for name in suspects if _FORBIDDEN_PART.search(f"/{name}/")), None)
    unsafe = unsafe or file_used_as_dir(index)
    if unsafe:
        raise fetch.error(
            f"commit {commit} of {repository.address} contains the unsafe path {unsafe!r}",
            "git would not check it out either. Choose another commit.",
        )
    return Module(path, repository, commit, ref, index, links)


def _submodules(parent: Module, fetch: Fetch, depth: int = 1) -> Iterator[Module]:
    declared = declared_submodules(parent) if parent.links else {}
    for path, commit in parent.links.items():
        full_path, settings = join(parent.path, path), declared.get(path, {})
        if not settings.get("url"):
            fetch.reporter.warn(
                f"source {fetch.name}: .gitmodules has no URL for {full_path}, so it is left empty"
            )
            continue
        if settings.get("update") == "none":
            continue
        address = submodule_url(parent.repository.address, settings["url"])
        parent_dir = local_path(parent.repository.address)
        if local_path(address) and not parent_dir:
            raise fetch.error(
                f"submodule {full_path} of a remote repository points to the local path {address}",
                f"If you trust it, check it out yourself and use --source {fetch.name}=DIR.",
            )
        if depth > _MAX_SUBMODULE_DEPTH:
            raise fetch.error(
                f"submodules are nested more than {_MAX_SUBMODULE_DEPTH} levels deep at {full_path}",
                "Choose another commit.",
            )
        checkout = parent_dir and f"{parent_dir}/{path}"
        local_copy = checkout if checkout and os.path.exists(f"{checkout}/.git") else ""
        module = _module(full_path, Repository(address, fetch, local_copy), commit, "", fetch)
        yield module
        yield from _submodules(module, fetch, depth + 1)


def declared_submodules(module: Module) -> dict[str, dict[str, str]]:
    """The settings in `.gitmodules`, by path."""
    if ".gitmodules" not in module.entries:
        return {}
    command = ("config", "-z", "--list", "--no-includes", f"--blob={module.entries['.gitmodules'].digest}")
    listing = module.repository.read(module.commit, module.ref, *command)
    sections: dict[str, dict[str, str]] = {}
    for item in os.fsdecode(listing).split("\0"):
        key, _, value = item.partition("\n")
        section, _, setting = key.rpartition(".")
        sections.setdefault(section, {})[setting] = value
    return {each["path"].rstrip("/"): each for each in sections.values() if "path" in each}
