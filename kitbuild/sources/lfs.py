"""Finds a commit's Git LFS files, and fetches them with git-lfs into the cache's downloads."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from kitbuild.core import git
from kitbuild.core.errors import HostError
from kitbuild.core.files import sha256_file, write_atomically
from kitbuild.sources import downloads
from kitbuild.sources.addresses import local_path
from kitbuild.sources.fetching import Fetch, FetchError
from kitbuild.sources.repository import init_repository
from kitbuild.trees.index import EXECUTABLE, FILE

if TYPE_CHECKING:
    from kitbuild.sources.commits import Module

_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\s+oid sha256:([0-9a-f]{64})\s"
)
_WITHOUT = "If the build does not need the Git LFS files, add `lfs: false` to the source."
# Every file of this commit and no other, whatever the user's settings say.
_SETTINGS = ("storage=lfs", "fetchinclude=", "fetchexclude=", "fetchrecentalways=false")


def pointers(module: Module, fetch: Fetch) -> dict[str, str]:
    """The sha256 of each Git LFS file, by path."""
    files = {path: entry.digest for path, entry in module.entries.items() if entry.mode in (FILE, EXECUTABLE)}
    attributes = [digest for path, digest in files.items() if f"/{path}".endswith("/.gitattributes")]
    if not any(b"filter=lfs" in text for text in module.blobs(attributes)):
        return {}
    with fetch.cache.scratch() as scratch:
        _borrow_objects(module, scratch)
        git.check(["read-tree", module.commit], scratch)
        names = os.fsencode("\0".join(files))
        fields = os.fsdecode(git.check(["check-attr", "--cached", "-z", "--stdin", "filter"], scratch, names))
    triples = zip(*[iter(fields.split("\0"))] * 3)
    tracked = [path for path, _, value in triples if value == "lfs"]
    found = zip(tracked, map(_POINTER.match, module.blobs([files[path] for path in tracked])))
    return {path: pointer[1].decode() for path, pointer in found if pointer}


def ensure_objects(module: Module, wanted: dict[str, str], fetch: Fetch) -> dict[str, Path]:
    """The cached content of the files in `wanted`, which `pointers` returned."""
    found = {sha256: downloads.cached(sha256, fetch) for sha256 in wanted.values()}
    if not all(found.values()):
        _fetch_missing(module, wanted, found, fetch)
    return {path: file for path, sha256 in wanted.items() if (file := found[sha256])}


def _fetch_missing(
    module: Module, wanted: dict[str, str], found: dict[str, Path | None], fetch: Fetch
) -> None:
    repository = module.repository
    if not fetch.candidate_addresses(repository.address) and not repository.local_copy:
        raise fetch.offline_error(f"the Git LFS content of {repository.address}")
    if not shutil.which("git-lfs"):
        raise HostError(
            f"source {fetch.name} keeps {min(wanted)} in Git LFS, and there is no program git-lfs",
            f"Install the package git-lfs. {_WITHOUT}",
        )

    def stored(sha256: str) -> Path:
        return scratch / ".git/lfs/objects" / sha256[:2] / sha256[2:4] / sha256

    def attempt(address: str) -> None:
        path = local_path(address)
        # git-lfs reads .lfsconfig from HEAD. It must not lead a mirror or a local copy elsewhere.
        head = module.commit if address == repository.address and not path else "ref: refs/heads/none"
        write_atomically(scratch / ".git/HEAD", f"{head}\n".encode())
        settings = [word for each in _SETTINGS for word in ("-c", f"lfs.{each}")]
        command = ["-C", str(scratch), *settings, "lfs", "fetch", Path(path).as_uri() if path else address]
        done = repository.run_remote(address, [*command, module.commit], timeout_factor=None)
        if done.disk_full:
            raise fetch.disk_full()
        for sha256 in [each for each, file in found.items() if not file]:
            if (file := stored(sha256)).is_file() and sha256_file(file) == sha256:
                if file.stat().st_nlink > 1:  # to the file of a local repository, which is the user's
                    shutil.copyfile(file, scratch / "copy").replace(file)
                found[sha256] = downloads.store(file, sha256, fetch)
                file.symlink_to(downloads.entry_path(sha256, fetch) / file.name)
        if missing := [name for name, sha256 in wanted.items() if not found[sha256]]:
            said = "; ".join(done.stderr.decode(errors="replace").strip().splitlines()[-2:])[:400]
            raise FetchError(f"git-lfs did not get the Git LFS file {missing[0]}: {said}", hint=_WITHOUT)

    fetch.progress(0, 0, "fetching Git LFS files")
    with fetch.cache.scratch() as scratch:
        _borrow_objects(module, scratch)
        for sha256, file in found.items():
            if file:  # so that git-lfs skips it
                stored(sha256).parent.mkdir(parents=True, exist_ok=True)
                stored(sha256).symlink_to(file)
        fetch.try_addresses(repository.address, attempt, repository.local_copy)


def _borrow_objects(module: Module, directory: Path) -> None:
    """A temporary repository, because git-lfs writes credentials into its settings and logs."""
    objects = os.fsencode(module.repository.directory / "objects")
    write_atomically(init_repository(directory, module.commit) / "objects/info/alternates", objects + b"\n")
