"""The `paths` rule."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial
from posixpath import dirname

from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.audit.prefixes import DESCRIBES_A_LIBRARY
from kitbuild.audit.relocation import relocated
from kitbuild.audit.rule import Problem, Rule, Surroundings
from kitbuild.formats.source_files import HEADERS, SOURCES
from kitbuild.trees.disk import CHUNK

_MAX_TEXT_SIZE = 1 << 26  # a larger file is searched, but not repaired
_MAX_PATH_LENGTH = 4096
_IN_BUILD_DIRECTORY = re.compile(rb"/live/(out|work)[^\0\s:]{0,1024}")


class PathsRule(Rule):
    """No file or link may lead into the work directory or the cache. Run paths belong to `loading`.

    Example: {run: 'echo "prefix=$OUT" >$OUT/lib/answer.pc'}
    Level: repaired
    """

    def problems(self, contents: Contents, around: Surroundings) -> Iterator[Problem]:
        for name in contents.links:
            yield from _link_problems(contents, name, around)
        for name in contents.files:
            with open(contents.root / name, "rb") as file:
                start = file.read(8192)
                if b"\0" not in start and os.fstat(file.fileno()).st_size <= _MAX_TEXT_SIZE:
                    yield from _text_problems(contents, name, start + file.read(), around)
                elif path := _compiled_in_path(file.fileno(), contents, name, around):
                    text = f"has the path {path} compiled in, which does not exist on other hosts"
                    yield Problem(name, text, "make the program find its files at run time")


def _link_problems(contents: Contents, name: str, around: Surroundings) -> Iterator[Problem]:
    path = contents.root / name
    target = os.readlink(path)
    is_built = around.build_paths.contains(target)
    place = around.build_paths.in_kit(target, contents.root) if is_built else contents.name_of(path)

    def make_relative(place: str) -> None:
        path.unlink()
        path.symlink_to(os.path.relpath(contents.root / place, path.parent))

    if os.path.isabs(target) and place is not None:
        text = f"is a link to the absolute path {target}"
        yield Problem(name, text, "make it relative", is_built, partial(make_relative, place))
    elif place is None or not path.exists():
        where = "in a build directory" if is_built else "outside the kit" if place is None else "missing"
        yield Problem(name, f"is a link to {target}, which is {where}", is_error=is_built)
    elif name.endswith((".pc", ".cmake")) and path.is_file() and dirname(place) != dirname(name):
        # pkg-config and CMake start at the link's directory, so the link needs a repaired copy of its own.
        yield from _text_problems(contents, name, path.read_bytes(), around)


def _text_problems(contents: Contents, name: str, content: bytes, around: Surroundings) -> Iterator[Problem]:
    is_mentioned = around.build_paths.are_mentioned(content)
    if name.endswith(".la") and _is_for_linking(contents, content):
        text = "is a libtool archive, which works only at the prefix of the build"
        yield Problem(name, text, "delete it", repair=partial(contents.remove, name))
        return
    if not is_mentioned and not DESCRIBES_A_LIBRARY.fullmatch(name):
        return
    old = os.fsdecode(content)
    new = relocated(
        old, name, None if isinstance(contents, WheelContents) else contents.root, around.build_paths
    )

    def rewrite() -> None:
        if name in contents.links:
            contents.unlink(name)
        (contents.root / name).write_bytes(os.fsencode(new))
        contents.update(name)

    if is_mentioned:
        lines = enumerate(content.split(b"\n"), 1)
        number = next(number for number, line in lines if around.build_paths.are_mentioned(line))
        text = f"refers to a build directory in line {number}"
        yield Problem(
            name, text, "that path does not exist on other hosts", repair=rewrite if new != old else None
        )
    elif new != old:
        yield Problem(
            name, "has an absolute prefix", "it leads away from the kit's libraries", repair=rewrite
        )


def _is_for_linking(contents: Contents, archive: bytes) -> bool:
    """Libtool links without such a file, as on most distributions. A plug-in may be loaded through it."""
    return not isinstance(contents, WheelContents) and b"\nshouldnotlink=no\n" in archive


def _compiled_in_path(descriptor: int, contents: Contents, name: str, around: Surroundings) -> str | None:
    """A path in ${OUT}, or one in ${WORK} whose files are in the kit. Others are only names of sources."""
    binary, paths = contents.binaries.get(name), around.build_paths
    linkage = (*binary.rpath, *binary.runpath, *binary.needed) if binary else ()
    if any(map(paths.contains, linkage)):
        return None
    for text in sorted(filter(paths.are_mentioned, set(_strings_with_build_directories(descriptor)))):
        path = os.fsdecode(text[text.find(b"/") :])
        # patchelf leaves the old path of a needed library in the file, unused.
        is_unused = os.path.basename(path) in linkage or path.endswith(SOURCES + HEADERS)
        if not is_unused and ("/live/out" in path or _was_installed(path, contents, around)):
            return path
    return None


def _strings_with_build_directories(descriptor: int) -> Iterator[bytes]:
    """Reads in overlapping pieces, because a mapped file would count as used memory."""
    for offset in range(0, os.fstat(descriptor).st_size, CHUNK):
        before = min(offset, _MAX_PATH_LENGTH)
        piece = os.pread(descriptor, before + CHUNK + _MAX_PATH_LENGTH, offset - before)
        for found in _IN_BUILD_DIRECTORY.finditer(piece, before):
            if found.start() < before + CHUNK:
                yield piece[max(found.start() - _MAX_PATH_LENGTH, 0) : found.end()].rpartition(b"\0")[2]


def _was_installed(path: str, contents: Contents, around: Surroundings) -> bool:
    """Whether the file or its directory was copied to the kit under the same name."""
    places = (
        (each, around.build_paths.in_kit(each, contents.root)) for each in (path, os.path.dirname(path))
    )
    return any(place and os.path.basename(place) == os.path.basename(each) for each, place in places)
