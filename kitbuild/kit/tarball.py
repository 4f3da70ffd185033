"""A kit as one file. Its records come first, so that a reader can judge it before it unpacks the rest."""

from __future__ import annotations

import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from kitbuild.core.errors import VerifyError
from kitbuild.core.files import expand_user
from kitbuild.kit import manifest as manifests
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import DOCUMENTS, MANIFEST, SIGNATURE, Manifest, NotAKit
from kitbuild.runtime.config import load_config
from kitbuild.sources.wrappers import ZSTD_MAGIC, zstd
from kitbuild.trees.disk import CHUNK, parent_dirs
from kitbuild.trees.index import inside, parents

SUFFIX = ".tar.gz"  # every registry takes gzip
COMPRESSORS: dict[str, Callable[[IO[bytes]], AbstractContextManager[Any]]] = {
    SUFFIX: lambda raw: gzip.GzipFile("", "wb", 6, raw, mtime=0),
    ".tar.xz": partial(lzma.LZMAFile, mode="wb"),
    ".tar.zst": partial(zstd.ZstdFile, mode="wb"),
    ".tar": nullcontext,
}
_MAX_RECORD_BYTES = 256 << 20
_DAMAGE = (
    *(tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, gzip.BadGzipFile),
    *(KeyError, ValueError, FileExistsError, NotADirectoryError),  # from impossible names
)


class Label(NamedTuple):
    """What errors call a tarball, and what they say to do about it."""

    name: str | Path
    hint: str = "Name a kit's directory, or a whole tarball that `kitbuild pack` made."


def write(kit: Kit, file: Path, signature: bytes = b"", suffix: str = SUFFIX) -> None:
    """The same kit gives the same bytes. `signature` replaces the kit's own."""
    top, files = kit.manifest.name, kit.manifest.files
    records = DOCUMENTS if signature else kit.records

    def header(name: str, kind: bytes, mode: int, size: int = 0, link: str = "") -> tarfile.TarInfo:
        info = tarfile.TarInfo(f"{top}/{name}")
        info.type, info.mode, info.size, info.linkname = kind, mode, size, link
        info.mtime, info.uname, info.gname = kit.manifest.timestamp, "root", "root"
        return info

    with (
        open(file, "wb") as raw,
        COMPRESSORS[suffix](raw) as stream,
        tarfile.TarFile(fileobj=stream, mode="w", copybufsize=CHUNK) as archive,
    ):
        archive.addfile(header("", tarfile.DIRTYPE, 0o755))
        if signature:
            archive.addfile(header(SIGNATURE, tarfile.REGTYPE, 0o644, len(signature)), io.BytesIO(signature))
        for name in [*records, *sorted({*files, *parent_dirs(files)})]:
            path, record = kit.path / name, files.get(name)
            if record and record.link:
                archive.addfile(header(name, tarfile.SYMTYPE, 0o777, link=record.link))
            elif path.is_dir():
                archive.addfile(header(name, tarfile.DIRTYPE, 0o755))
            else:
                mode = 0o755 if record and record.executable else 0o644
                with open(path, "rb") as content:
                    archive.addfile(header(name, tarfile.REGTYPE, mode, path.stat().st_size), content)


def read_manifest(file: Path) -> Manifest:
    """Nothing is verified."""
    with _reading(file, label := Label(file)) as archive:
        for info in archive:
            if info.name.partition("/")[2] == MANIFEST and info.isreg() and info.size < _MAX_RECORD_BYTES:
                return manifests.parse(_content(archive, info).read(), f"{file}: {MANIFEST}")
    raise NotAKit(f"{file} is not a kit: it has no {MANIFEST}", label.hint)


def unpack(
    file: Path, directory: Path, accept: Callable[[Kit], object] | None = None, label: Label | None = None
) -> Kit:
    """Writes into a new directory, and never outside it. The caller must test that the kit is intact.

    `accept` gets the kit while it has only its records, and may raise.
    """
    directory.mkdir()
    label = label or Label(file)
    sizes: dict[str | None, int] = {}
    links: set[str] = set()
    kit = None
    left = load_config().unpack_limit_gb * 2**30
    with _reading(file, label) as archive:
        for info in archive:
            if (name := inside(info.name)) is None:
                raise VerifyError(
                    f"{label.name} would write outside its directory, to {info.name!r}", label.hint
                )
            is_top = info.isdir() and "/" not in name
            if accept and not kit and not is_top and name.partition("/")[2] not in (SIGNATURE, *DOCUMENTS):
                accept(kit := _top(directory, label))
            if (left := left - (sizes.get(inside(info.linkname), 0) if info.islnk() else info.size)) < 0:
                raise VerifyError(
                    f"{label.name} unpacks to more than the `unpack_limit_gb` setting", "Raise it."
                )
            if not links.isdisjoint(parents(name)) or (name in sizes and not info.isdir()):
                raise VerifyError(
                    f"{label.name} would write twice, or through a link, to {info.name!r}", label.hint
                )
            sizes[name] = info.size
            if info.issym():
                links.add(name)
            _extract(archive, info, directory / name)
    if accept and not kit:
        accept(kit := _top(directory, label))
    return kit or _top(directory, label)


@contextmanager
def opened(path: Path) -> Iterator[Kit]:
    """The kit in a directory, or a temporary copy of the kit in a tarball."""
    path = expand_user(path).resolve()
    if not path.exists():
        raise NotAKit(f"{path} is not a kit: it does not exist", Label(path).hint)
    if not path.is_file():
        yield Kit.open(path)
        return
    with tempfile.TemporaryDirectory(prefix="kitbuild-kit-") as directory:
        yield unpack(path, Path(directory).resolve() / "unpacked")


def _extract(archive: tarfile.TarFile, info: tarfile.TarInfo, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if info.isdir():
        target.mkdir(exist_ok=True)
    elif info.issym():
        target.symlink_to(info.linkname)
    else:
        with open(target, "xb") as output:
            shutil.copyfileobj(_content(archive, info), output, CHUNK)
        target.chmod(0o755 if info.mode & 0o100 else 0o644)


def _content(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    return archive.extractfile(info) or io.BytesIO()


def _top(directory: Path, label: Label) -> Kit:
    """A tarball that was made with tar may have no top directory."""
    places = [directory, *(each for each in directory.iterdir() if not each.is_symlink())]
    found = next((each for each in places if (each / MANIFEST).is_file()), None)
    if not found or any((found / name).is_symlink() for name in (SIGNATURE, *DOCUMENTS)):
        raise NotAKit(f"{label.name} is not a kit: it does not start with a kit's records", label.hint)
    return Kit.open(found)


@contextmanager
def _reading(file: Path, label: Label) -> Iterator[tarfile.TarFile]:
    archive = None
    try:
        with open(file, "rb") as raw:
            stream: Any = zstd.ZstdFile(raw) if raw.peek().startswith(ZSTD_MAGIC) else raw
            with tarfile.open(fileobj=stream) as archive:
                yield archive
    except _DAMAGE as error:
        if archive is None:
            raise NotAKit(f"{label.name} is not a kit: it is not a tarball", label.hint) from None
        raise VerifyError(f"{label.name} is damaged or truncated ({error})", label.hint) from None
