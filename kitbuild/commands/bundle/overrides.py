"""Sources overridden with --source or --ref in a bundle. The build does not need those flags again."""

from __future__ import annotations

import os
from pathlib import Path

from kitbuild.commands.bundle.contents import Replaced
from kitbuild.core.redaction import redact
from kitbuild.engine.job import Job
from kitbuild.sources import downloads
from kitbuild.sources.addresses import local_path
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.layout import Layout
from kitbuild.sources.lock import Pin
from kitbuild.sources.origin import Origin
from kitbuild.trees.disk import DirSnapshot
from kitbuild.trees.index import Snapshot


def write_tree(snapshot: Snapshot, scratch: Path) -> Path:
    import tarfile

    def anonymous(info: tarfile.TarInfo) -> tarfile.TarInfo:
        info.uid, info.gid, info.uname, info.gname, info.mtime = 0, 0, "", "", 0
        return info

    directory, file = scratch / "tree", scratch / "tree.tar.gz"
    directory.mkdir()
    snapshot.export({path: path for path in snapshot.index()}, directory)
    with tarfile.open(file, "w:gz", compresslevel=3) as archive:
        archive.add(directory, "tree", filter=anonymous)
    return file


def applies_to_build(source: Replaced, name: str, job: Job) -> bool:
    """Whether the bundled override applies: the build has no override, or the same one but no local copy."""
    given, ref = job.sources.options.replaced.get(name, ""), job.request.refs.get(name, "")
    is_here = os.path.exists(local_path(given) or "")
    return not is_here and redact(given) in ("", source.given) and ref in ("", source.given_ref)


class BundledOrigin(Origin):
    """The origin of a bundled override. It has the id and manifest record of the original source."""

    def __init__(self, source: Replaced) -> None:
        self.kind, self.address = source.kind, source.address
        self.ref, self.file = source.ref, source.file
        self._source = source

    def resolve(self, fetch: Fetch) -> Pin:
        return self._source.pin

    def id(self, pin: Pin) -> str:
        return self._source.id

    def snapshot(self, pin: Pin, fetch: Fetch) -> Snapshot:
        if not self._source.tree:
            return DirSnapshot(fetch.cache.root, {})
        sha256 = self._source.tree.sha256

        def archive() -> Path:
            if file := downloads.cached(sha256, fetch):
                return file
            raise fetch.error(
                "its files were removed from the cache during this run", "Run the command again."
            )

        return Layout(strip=1).snapshot(sha256, archive, fetch)
