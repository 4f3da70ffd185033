"""Packs and unpacks git commits, as git packs without history."""

from __future__ import annotations

from contextlib import suppress
from functools import reduce
from pathlib import Path

from kitbuild.commands.bundle.archive import BundleReader, BundleWriter
from kitbuild.commands.bundle.contents import PackedCommit
from kitbuild.core import git
from kitbuild.core.errors import SourceError
from kitbuild.core.files import write_atomically
from kitbuild.core.redaction import redact
from kitbuild.sources.addresses import submodule_url
from kitbuild.sources.commits import CommitSnapshot, declared_submodules
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.repository import Repository
from kitbuild.trees.index import join


def pack(snapshot: CommitSnapshot, writer: BundleWriter, scratch: Path) -> list[PackedCommit]:
    """The source's own commit comes first."""
    # Addresses as written, because a relative one resolves differently on another machine.
    routes: dict[str, list[str]] = {"": []}
    commits = []
    for number, module in enumerate(snapshot.modules):
        for path, settings in (declared_submodules(module) if module.links else {}).items():
            routes[join(module.path, path)] = [*routes[module.path], redact(settings.get("url", ""))]
        file = module.repository.write_pack(module.commit, module.ref, scratch / f"{number}.pack")
        commits.append(PackedCommit(module.commit, routes[module.path], writer.add(file)))
    return commits


def unpack(bundle: BundleReader, commit: PackedCommit, source_address: str, fetch: Fetch) -> bool:
    """Unpacks a commit into the cache if needed, and returns whether it did. `fetch` is offline."""
    address = reduce(submodule_url, commit.route, source_address)
    cached = Repository(address, fetch)
    if cached.has(commit.id):
        with suppress(SourceError):
            cached.repair(commit.id)
            return False
    with fetch.cache.scratch() as scratch:
        _write_repository(bundle, commit, scratch, fetch)
        # An ordinary fetch: it takes the repository's lock, and git checks that the commit is complete.
        Repository(address, fetch, local_copy=str(scratch)).repair(commit.id)
    return True


def _write_repository(bundle: BundleReader, commit: PackedCommit, directory: Path, fetch: Fetch) -> None:
    (directory / "objects" / "pack").mkdir(parents=True)
    file = bundle.extract(commit.pack, directory / "objects" / "pack" / "pack-bundled.pack")
    write_atomically(directory / "HEAD", b"ref: refs/heads/bundled\n")
    for name in ("shallow", "refs/heads/bundled"):
        write_atomically(directory / name, f"{commit.id}\n".encode())
    done = git.run([f"--git-dir={directory}", "index-pack", file])
    if done.disk_full:
        raise fetch.disk_full()
    if done.status:
        raise bundle.damaged(f"git cannot read commit {commit.id}: {done.text}")
