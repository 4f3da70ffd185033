"""After an install with DESTDIR, a library's description names a prefix like /usr/local, not the kit."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from string import Template

DESCRIBES_A_LIBRARY = re.compile(  # the group is the directory of the installation
    r"((?:.*/)?)(?:(?:lib(?:64)?(?:/[^/]+-linux-gnu)?|share)/pkgconfig/[^/]+\.pc|bin/[^/]+-config)"
)
_ASSIGNMENT = re.compile(r"""(?m)^(?P<start>(?P<name>\w+) *= *)(["']?)(?P<value>[^\s"']*)\3(?=\r?$)""")
_LIBRARY = re.compile(r"""(?<![^\s"':])-l([\w.+-]+)|/lib([\w+-]+)\.(?:so|a)\b""")


def with_own_prefix(text: str, name: str, kit: Path, below: Callable[[str], str]) -> str:
    """`below` gives the expression for a path that is relative to the file's directory."""
    if not (place := DESCRIBES_A_LIBRARY.fullmatch(name)):
        return text
    root, values, is_pc = kit / place[1], _values(text), name.endswith(".pc")
    libdir = values.get("libdir", "")
    prefix = values.get("prefix", re.sub(r"/lib(64)?(/.*)?$", "", libdir))
    flags = "".join(re.findall(r"(?m)^Libs *:.*", text)) if is_pc else text
    library = _LIBRARY.search(Template(flags).safe_substitute(values))
    copies = sorted(root.glob(f"lib*/**/lib{library[1] or library[2]}.*")) if library else []
    if not prefix.startswith("/") or not copies:
        return text  # it may describe a library of the host
    own = below(posixpath.relpath(f"/{place[1]}", f"/{posixpath.dirname(name)}"))
    prefix, directories = prefix.rstrip("/"), [f"/{each.parent.relative_to(root)}" for each in copies]
    is_moved = not any(Path(each).is_relative_to(libdir.removeprefix(prefix) or "/") for each in directories)

    def assignment(line: re.Match[str]) -> str:
        if line["name"] == "libdir" and is_moved:
            return line["start"] + own + directories[0]
        is_below = line["value"] and f"{line['value']}/".startswith(f"{prefix}/")
        return line["start"] + own + line["value"].removeprefix(prefix) if is_below else line[0]

    def flag(found: re.Match[str]) -> str:
        """A directory that the kit lacks is for a library of the host."""
        path, way = found[0], found[0].removeprefix(f"{prefix}/")
        if is_moved and Template(path).safe_substitute(values) == libdir:
            return "${libdir}"
        return f"{own}/{way}" if way != path and (root / way).is_dir() else path

    text = _ASSIGNMENT.sub(assignment, text)
    return re.sub(r"""(?<=\s-[IL])[^\s"']+""", flag, text) if is_pc else text


def _values(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for line in _ASSIGNMENT.finditer(text):
        values.setdefault(line["name"], Template(line["value"]).safe_substitute(values))
    return values
