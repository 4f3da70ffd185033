"""Rewrites the build's absolute paths in a text file, in the way that the file's format allows."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from kitbuild.audit.build_paths import BuildPaths
from kitbuild.audit.prefixes import with_own_prefix

# Gives the way from the file's directory to the kit's copy of a build path, or None.
Relative = Callable[[str], "str | None"]

_OWN_DIRECTORY = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}
# In a function or macro, that variable is the caller's directory. In [[brackets]], it is not expanded.
_CMAKE_FIXED = re.compile(r"(?ims)^[ \t]*(function|macro)\s*\(.*?\bend\1\s*\(|\[(=*)\[.*?\]\2\]")
_SHELL = re.compile(r"#!.*[/ ](ba|da|k|z)?sh\b")


def relocated(text: str, name: str, kit: Path | None, paths: BuildPaths) -> str:
    """Returns the text with each path rewritten that has a right replacement. A wheel's file has no `kit`."""

    def relative(path: str) -> str | None:
        place = paths.in_kit(path, kit) if kit else None
        return None if place is None else posixpath.relpath(f"/{place}", f"/{posixpath.dirname(name)}")

    suffix = posixpath.splitext(name)[1]
    if own_directory := _OWN_DIRECTORY.get(suffix):
        fixed = [range(*each.span()) for each in _CMAKE_FIXED.finditer(text)] if suffix == ".cmake" else []
        text = paths.pattern.sub(
            lambda path: (
                path[0]
                if any(path.start() in each for each in fixed)
                else _below(own_directory, relative, path[0])
            ),
            text,
        )
        if suffix == ".pc" and kit:
            return with_own_prefix(text, name, kit, lambda way: f"{own_directory}/{way}")
        return text
    if suffix == ".la":
        return _libtool_archive(text, paths)
    if _SHELL.match(text):
        text = _shell_assignments(text, relative, paths)
        text = with_own_prefix(text, name, kit, _from_script) if kit else text
    return _interpreter_line(text, relative, paths) if text.startswith("#!") else text


def _below(directory: str, relative: Relative, path: str) -> str:
    way = relative(path)
    return path if way is None else f"{directory}/{way}{'/' if path.endswith('/') else ''}"


def _from_script(way: str) -> str:
    return f'$(realpath -m "$(dirname "$(realpath "$0")")"/{shlex.quote(way)})'


def _libtool_archive(text: str, paths: BuildPaths) -> str:
    """That of a plug-in. There are no relative paths, but libltdl also looks beside the file."""

    def dependency(path: re.Match[str]) -> str:
        if archive := re.search(r"/lib([^/]+)\.la$", path[0]):
            return f"-l{archive[1]}"
        return "" if path[0].startswith(("-L", "-R")) else "."

    return re.sub(rf"(?:-[LR])?{paths.pattern.pattern}", dependency, text)


def _shell_assignments(text: str, relative: Relative, paths: BuildPaths) -> str:
    """Rewrites lines like `prefix=PATH`, as scripts such as xml2-config have them."""

    def assignment(line: re.Match[str]) -> str:
        way = relative(line["path"])
        return line[0] if way is None else line["start"] + _from_script(way)

    start = r"""^(?P<start>\s*(?:export )?\w+=)(?P<quote>["']?)"""
    return re.sub(
        rf"{start}(?P<path>{paths.pattern.pattern})(?P=quote)$", assignment, text, flags=re.MULTILINE
    )


def _interpreter_line(text: str, relative: Relative, paths: BuildPaths) -> str:
    line, newline, rest = text.partition("\n")
    interpreter = paths.pattern.match(line[2:].lstrip())
    if not interpreter:
        return text
    program, arguments = os.path.basename(interpreter[0]), interpreter.string[interpreter.end() :]
    if (way := relative(interpreter[0])) and not re.search(r"""['"\\$`]""", way + arguments):
        # A `#!` line cannot be relative to its file, so a shell finds the kit's interpreter.
        command = f"""-S sh -c 'exec "${{0%/*}}/{way}"{arguments} "$0" "$@"'"""
    else:
        command = f"{'-S ' if arguments else ''}{'python3' if program == 'python' else program}{arguments}"
    return f"#!/usr/bin/env {command}{newline}{rest}"
