"""Finds programs on the user's PATH, and writes wrapper scripts that put them on a step's PATH."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kitbuild.core import process
from kitbuild.core.arch import ARCHES
from kitbuild.host.environment import SYSTEM_PATH
from kitbuild.recipe.model import ToolRequirement

TUNING_FLAG = "=native"  # the end of -march=native, -mcpu=native and -mtune=native
TUNED_MARK = "tuned"  # a file that exists beside ${WORK} once a compiler has been given such a flag
_VERSION = re.compile(r"(?<![\d.])\d+(?:\.\d+)+")
# tool -> (dnf, apt), so that recipes need not list the packages of common tools
_PACKAGES = {
    **dict.fromkeys(("cc", "gcc"), ("gcc", "gcc")),
    **dict.fromkeys(("c++", "g++"), ("gcc-c++", "g++")),
    **dict.fromkeys(("clang", "clang++"), ("clang", "clang")),
    **dict.fromkeys(("ar", "nm", "strip"), ("binutils", "binutils")),
    **{name: (name, name) for name in ("git", "patch", "make", "cmake", "patchelf", "perl", "zip", "unzip")},
    "python3": ("python3", "python3"),
    "meson": ("meson", "meson"),
    "autoreconf": ("autoconf", "autoconf"),
    "automake": ("automake", "automake"),
    "libtoolize": ("libtool", "libtool"),
    "pkg-config": ("pkgconf", "pkg-config"),
    "ninja": ("ninja-build", "ninja-build"),
    "bwrap": ("bubblewrap", "bubblewrap"),
    **{
        f"{arch}-linux-gnu-{tool}": (f"{dnf}-{arch}-linux-gnu", f"{apt}-{arch.replace('_', '-')}-linux-gnu")
        for arch in ARCHES
        for tool, dnf, apt in (
            ("gcc", "gcc", "gcc"),
            ("g++", "gcc-c++", "g++"),
            ("ar", "binutils", "binutils"),
        )
    },
    **{f"qemu-{arch}-static": ("qemu-user-static", "qemu-user-static") for arch in ARCHES},
}


class Tool(NamedTuple):
    """A program that was found on the host."""

    path: str
    shadowed: str = ""  # the next program with the same name on PATH
    library_path: str = ""  # the user's LD_LIBRARY_PATH, if it cannot run without that


def is_well_known(name: str) -> bool:
    return name in _PACKAGES


class KnownTools(NamedTuple):
    """What has been found out about the host's tools. The recipes of a stack share it."""

    found: dict[str, Tool | None]
    versions: dict[str, str]


def with_packages(requirement: ToolRequirement) -> ToolRequirement:
    dnf, apt = _PACKAGES.get(requirement.tool, ("", ""))
    if not dnf or requirement.hint:
        return requirement
    return replace(requirement, dnf=requirement.dnf or [dnf], apt=requirement.apt or [apt])


def find(name: str, directories: Sequence[str]) -> Tool | None:
    places = [name] if os.sep in name else [os.path.join(directory, name) for directory in directories]
    found = [
        os.path.abspath(place)
        for place in dict.fromkeys(places)
        if os.access(place, os.X_OK) and os.path.isfile(place)
        # Skip ccache's symlinks: they run whichever compiler comes next on PATH.
        if name == "ccache" or os.path.basename(os.path.realpath(place)) != "ccache"
    ]
    while found and re.fullmatch(r"python[\d.]*", name) and _is_script(found[0]):
        # A version manager's shim depends on the user's environment and directory, and may find no Python.
        query = process.capture([found.pop(0), "-c", "import sys; print(sys.executable)"], timeout=60)
        if not query.status:
            return Tool(os.fsdecode(query.stdout).strip())
    return Tool(*found[:2]) if found else None


def with_libraries(tool: Tool, env: Mapping[str, str], *, is_compiler: bool) -> Tool:
    """A program from an environment module may run only with the LD_LIBRARY_PATH that the module set."""
    given = os.environ.get("LD_LIBRARY_PATH")
    if not given or os.path.dirname(tool.path) in SYSTEM_PATH:
        return tool

    def works(env: Mapping[str, str]) -> bool:
        if is_compiler:  # the libraries are usually those of the programs that it starts
            return not process.capture(
                [tool.path, "-xc", "-S", os.devnull, "-o", "-"], env=env, timeout=60
            ).status
        return b"not found" not in process.capture(["ldd", tool.path], env=env, timeout=60).stdout

    is_needed = not works(env) and works({**env, "LD_LIBRARY_PATH": given})
    return tool._replace(library_path=given) if is_needed else tool


def version_text(tool: Tool, env: Mapping[str, str]) -> str:
    libraries = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), tool.library_path]))
    env = {**env, **_extra_env(tool), "LD_LIBRARY_PATH": libraries}
    return process.capture([tool.path, "--version"], env=env, timeout=60).text


def version_in(text: str) -> str:
    # The distribution's package version comes first, in parentheses: gcc (Debian 12.2.0-14) 12.2.0
    match = _VERSION.search(re.sub(r"\(.*?\)", "", text)) or _VERSION.search(text) or re.search(r"\d+", text)
    return match.group() if match else ""


def write_wrapper(
    file: Path,
    tool: Tool,
    before: Sequence[str] = (),
    flags: Sequence[str] = (),
    tuned_mark: Path | None = None,
    library_dirs: Sequence[str] = (),
) -> None:
    """Writes a script that runs `tool`. A symlink would break programs that find their files by argv[0]."""
    lines = ["#!/bin/sh"]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in _extra_env(tool).items()]
    if tool.library_path:
        libraries = shlex.quote(tool.library_path)
        lines.append(f'export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}"{libraries}')
    if tuned_mark:
        lines.append(f'case "$*" in *{TUNING_FLAG}*) : >{shlex.quote(str(tuned_mark))} ;; esac')
    if library_dirs:
        # A cross gcc ignores LIBRARY_PATH, and a native one tries /usr/lib64 first.
        # Clang warns of an -L in a command that does not link.
        link_flags = shlex.join(f"-L{directory}" for directory in library_dirs)
        no_link = '*" -"[cESM]" "* | *" -MM "* | *" -fsyntax-only "*'
        lines.append(f'case " $* " in {no_link}) ;; *) set -- "$@" {link_flags} ;; esac')
        # Meson looks for static libraries only in the directories that this lists, and -L is not listed.
        prefixes = shlex.join(f"-B{directory}/" for directory in library_dirs)
        lines.append(f'case "$*" in *--print-search-dirs*) set -- "$@" {prefixes} ;; esac')
    if tool.shadowed and _is_script(tool.path):
        # A shim that execs the next program on PATH would loop back to this wrapper, with the same PID.
        visit = f'"$$"{shlex.quote(tool.path)}'
        lines.append(f'[ "${{KITBUILD_VIA-}}" != {visit} ] || exec {shlex.quote(tool.shadowed)} "$@"')
        lines.append(f"export KITBUILD_VIA={visit}")
    lines.append(f'exec {shlex.join([*before, tool.path, *flags])} "$@"\n')
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(os.fsencode("\n".join(lines)))
    file.chmod(0o755)


def _extra_env(tool: Tool) -> dict[str, str]:
    """Sets PYTHONUSERBASE for a `pip install --user` tool, which otherwise fails under another HOME."""
    user_base = os.path.expanduser("~/.local")
    return {"PYTHONUSERBASE": user_base} if tool.path.startswith(f"{user_base}/bin/") else {}


def _is_script(path: str) -> bool:
    if not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"#!"
