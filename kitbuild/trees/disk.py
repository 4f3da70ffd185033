"""Reads a directory on disk as a snapshot."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from kitbuild.core.errors import SourceError
from kitbuild.trees.hashing import Hasher
from kitbuild.trees.index import (
    EMPTY_DIR,
    LINK,
    Index,
    IndexEntry,
    blob_hasher,
    blob_id,
    file_blob_id,
    file_mode,
    inside,
    join,
    parents,
)
from kitbuild.trees.patterns import Pattern

CHUNK = 1 << 20


class DirSnapshot:
    """A snapshot of a directory on disk. `links` overrides the targets of symbolic links in `root`."""

    def __init__(self, root: Path, index: Index, links: Mapping[str, str] | None = None) -> None:
        self.root = root
        self._index = index
        self._links = links or {}

    def index(self) -> Index:
        return self._index

    def export(self, files: Mapping[str, str], directory: Path) -> None:
        for parent in {name.rpartition("/")[0] for name in files}:
            os.makedirs(f"{directory}/{parent}", exist_ok=True)
        for name, origin in files.items():
            source, target, mode = f"{self.root}/{origin}", f"{directory}/{name}", self._index[origin].mode
            if mode == EMPTY_DIR:
                os.makedirs(target, exist_ok=True)
            elif mode == LINK:
                os.symlink(self._links.get(origin) or os.readlink(source), target)
            else:
                _copy_file(source, target, self._index[origin])


def _copy_file(source: str, target: str, entry: IndexEntry) -> None:
    with open(source, "rb", 0) as file:
        chunks = iter(partial(file.read, CHUNK), b"")
        if not write_file(target, entry, os.fstat(file.fileno()).st_size, chunks):
            raise SourceError(f"{source} changed during this run", "Run the command again.")


def write_file(target: str, entry: IndexEntry, size: int, chunks: Iterable[bytes]) -> bool:
    """Creates a file. Returns False, and leaves none, if the entry has another checksum than the content.

    A cache key may already include that checksum.
    """
    digest = blob_hasher(size)
    # A file object would cost three more system calls for each of tens of thousands of files.
    file = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        for chunk in chunks:
            if entry.digest:
                digest.update(chunk)
            while chunk:
                chunk = chunk[os.write(file, chunk) :]
        os.fchmod(file, stat.S_IMODE(entry.mode))
    finally:
        os.close(file)
    if entry.digest and digest.hexdigest() != entry.digest:
        os.unlink(target)
        return False
    return True


def scan(root: Path, hasher: Hasher = file_blob_id) -> DirSnapshot:
    """A snapshot of everything in a directory, with links unchanged."""
    return DirSnapshot(root, {path: entry_at(f"{root}/{path}", hasher) for path in walk(str(root))})


def select(
    root: Path,
    pattern: Pattern | None = None,
    hasher: Hasher = file_blob_id,
    skip: Callable[[str], bool] | None = None,
) -> DirSnapshot:
    """A self-contained snapshot of what `pattern` selects below `root`.

    A link to another selected path stays a link and becomes relative. Any other link is replaced by its
    target, so that the cache key includes the content and no write reaches the original. `skip` gets full
    paths.
    """
    real_root = os.path.realpath(root)
    index: Index = {}
    links: dict[str, str] = {}

    def wanted(path: str) -> bool:
        return pattern is None or pattern.selects(path)

    def visit(directory: str, ancestors: tuple[str, ...]) -> None:
        items = list(os.scandir(f"{real_root}/{directory}".rstrip("/") or "/"))
        if directory and not items and wanted(directory):
            index[directory] = IndexEntry(EMPTY_DIR, "")
        for item in items:
            path = join(directory, item.name)
            if (skip and skip(item.path)) or (pattern and not pattern.may_enter(path)):
                continue
            if item.is_symlink() and wanted(path) and (target := kept_link(path, item.path, ancestors)):
                index[path], links[path] = IndexEntry(LINK, blob_id(os.fsencode(target))), target
            elif os.path.isdir(item.path):
                real = os.path.realpath(item.path) if item.is_symlink() else f"{ancestors[-1]}/{item.name}"
                if real not in ancestors:
                    visit(path, (*ancestors, real))
            elif os.path.isfile(item.path) and wanted(path):
                index[path] = IndexEntry(file_mode(item.stat().st_mode), hasher(item.path))

    def kept_link(path: str, link: str, ancestors: tuple[str, ...]) -> str | None:
        written = os.readlink(link)
        if not os.path.exists(link):
            return written
        directory = path.rpartition("/")[0]
        real = os.path.realpath(link)
        named = inside(os.path.join(directory, written))
        if named is not None and wanted(named) and os.path.realpath(f"{real_root}/{named}") == real:
            return written
        resolved = inside(os.path.relpath(real, real_root))
        if resolved is not None and wanted(resolved):
            return os.path.relpath(f"/{resolved}", f"/{directory}")
        # Following a link to one of its parent directories would loop forever.
        return written if any(f"{each}/".startswith(real.rstrip("/") + "/") for each in ancestors) else None

    if os.path.isdir(real_root):
        visit("", (real_root,))
    return DirSnapshot(Path(real_root), index, links)


def walk(root: str, directory: str = "") -> Iterator[str]:
    """The relative paths of files, links and empty directories."""
    items = list(os.scandir(f"{root}/{directory}"))
    if directory and not items:
        yield directory
    for item in items:
        if item.is_dir(follow_symlinks=False):
            yield from walk(root, join(directory, item.name))
        else:
            yield join(directory, item.name)


def entry_at(path: str, hasher: Hasher = file_blob_id) -> IndexEntry:
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        return IndexEntry(LINK, blob_id(os.fsencode(os.readlink(path))))
    if stat.S_ISDIR(mode):
        return IndexEntry(EMPTY_DIR, "")
    return IndexEntry(file_mode(mode), hasher(path) if stat.S_ISREG(mode) else "special")


def parent_dirs(paths: Iterable[str]) -> set[str]:
    """Every directory that holds one of `paths`, at any depth."""
    direct = {path.rpartition("/")[0] for path in paths} - {""}
    return direct.union(*map(parents, direct))
