"""The `paths` rule."""

from __future__ import annotations

import mmap
import os
import re
from collections.abc import Iterator
from functools import partial

from kitbuild.audit.contents import Contents, WheelContents
from kitbuild.audit.relocation import relocated
from kitbuild.audit.rule import Problem, Rule, Surroundings

_MAX_TEXT_SIZE = 1 << 26  # a larger file is searched, but not repaired
_INSTALLED = re.compile(rb"/live/out[^\0]{0,4096}")  # from the end of ${OUT} on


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
                elif _has_install_prefix(file.fileno(), contents, name, around):
                    text = "has the build's ${OUT} compiled in, so it cannot find files there on another host"
                    yield Problem(name, text, "give the build another prefix, or set the path at run time")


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


def _text_problems(contents: Contents, name: str, content: bytes, around: Surroundings) -> Iterator[Problem]:
    is_mentioned = around.build_paths.are_mentioned(content)
    if not is_mentioned and not name.endswith(".pc"):
        return
    old = os.fsdecode(content)
    new = relocated(
        old, name, None if isinstance(contents, WheelContents) else contents.root, around.build_paths
    )

    def rewrite() -> None:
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


def _has_install_prefix(descriptor: int, contents: Contents, name: str, around: Surroundings) -> bool:
    """Ignores ${WORK}, which is harmless in debug information, and the run paths."""
    binary = contents.binaries.get(name)
    linkage = (*binary.rpath, *binary.runpath, *binary.needed) if binary else ()
    if any(map(around.build_paths.contains, linkage)):
        return False
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        paths = {content[max(each.start() - 40, 0) : each.end()] for each in _INSTALLED.finditer(content)}
    # patchelf leaves the old path of a needed library in the file, unused.
    in_use = (path for path in paths if os.path.basename(os.fsdecode(path)) not in linkage)
    return any(map(around.build_paths.are_mentioned, in_use))
