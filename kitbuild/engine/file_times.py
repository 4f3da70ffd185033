"""Sets the modification times of prepared files, so that build systems redo exactly what is stale."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from kitbuild.formats.elf import ELF_MAGIC
from kitbuild.formats.source_files import HEADERS, SOURCES
from kitbuild.host.environment import FIXED
from kitbuild.trees.index import EMPTY_DIR, EXECUTABLE, LINK
from kitbuild.trees.tree import Tree

_SECOND = 10**9
# A day after the earliest time that a zip file can store, so that it is valid in every time zone.
_SOURCE_TIME = (int(FIXED["SOURCE_DATE_EPOCH"]) + 86400) * _SECOND
_COMPILED = re.compile(r"\.(o|lo|a|la|so(\.\d+)*)$")
_NAMED_FILE = re.compile(
    rb"""^[ \t]*#[ \t]*(?:include|define)[^\n"<]*["<](?:[^\n">]*/)?([^\n">/]+)""", re.MULTILINE
)


def set_for_clean_build(tree: Tree, work: Path) -> None:
    """All files of the sources get one time. Each patch or copy gives its files a later one."""
    for path, node in tree.nodes.items():
        # A binary in a source is usually left from a build by hand, and must not look up to date.
        is_binary = _COMPILED.search(path) or (node.entry.mode == EXECUTABLE and _is_elf(work / path))
        generation = tree.changed_in.get(path, -1 if is_binary else 0)
        _set(work, path, _SOURCE_TIME + generation * 2 * _SECOND)


def set_for_update(
    tree: Tree, work: Path, now: int, *, written: Collection[str], added: Collection[str], restored: bool
) -> set[str]:
    """Makes the `written` files newer than all outputs, in the order of a clean build.

    Also touches the files whose outputs a build system would wrongly think up to date. Returns all of them.
    """
    paths = {*written, *_link_targets(tree, work, written), *_shadowed(tree, work, added)}
    if restored:  # a restored file may be generated from a patched one, which must be the newer of the two
        paths.update(
            path for path in tree.changed_in if path in tree.nodes and not path.endswith(HEADERS + SOURCES)
        )
    for path in paths:
        _set(work, path, now + tree.changed_in.get(path, 0) * 1000)
    return paths


def _is_elf(file: Path) -> bool:
    with open(file, "rb") as content:
        return content.read(4) == ELF_MAGIC


def _set(work: Path, path: str, time_ns: int) -> None:
    os.utime(f"{work}/{path}", ns=(time_ns, time_ns), follow_symlinks=False)


def _link_targets(tree: Tree, work: Path, written: Collection[str]) -> Iterator[str]:
    """Build systems use the time of a link's target, which is old when only the link has changed."""
    for path in written:
        if os.path.islink(f"{work}/{path}") and (target := tree.resolve(path)):
            yield from (
                [target] if target in tree.nodes else (f"{target}/{name}" for name in tree.below(target))
            )


def _shadowed(tree: Tree, work: Path, added: Collection[str]) -> Iterator[str]:
    """A new header may come before an old one on the include path, and no dependency file says so."""
    names = {
        os.path.basename(path)
        for path in added
        if path.endswith(HEADERS + SOURCES) or "." not in os.path.basename(path)
    }
    if not names:
        return
    encoded = set(map(os.fsencode, names))
    for path, node in tree.nodes.items():
        if not path.endswith(HEADERS + SOURCES) or node.entry.mode in (LINK, EMPTY_DIR):
            continue
        # The old header covers generated sources that include it; the includers cover a header of the host.
        is_old_header = path.endswith(HEADERS) and os.path.basename(path) in names
        if is_old_header or not encoded.isdisjoint(_NAMED_FILE.findall((work / path).read_bytes())):
            yield path
