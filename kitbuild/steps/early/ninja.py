"""Puts the objects of patched files first in a CMake build with Ninja."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kitbuild.core import process
from kitbuild.formats.source_files import HEADERS
from kitbuild.runtime.context import StepContext
from kitbuild.steps.early.trial import compile_first, patched_code

_WORD = r"""((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])+)"""  # one shell word
_OBJECT, _SOURCE = re.compile(rf" -o {_WORD}"), re.compile(rf" -c {_WORD}")
_OUTPUT_FLAGS = re.compile(rf" -MD\b| -(?:o|MT|MF) {_WORD}")
_CUSTOM_COMMAND = re.compile(r"(?:^|&& )cd ")  # as CMake writes them
_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<](?:[^">]*/)?([^">/]+)', re.MULTILINE)
_MANIFEST = "patched-first.ninja"


class _Compilation(NamedTuple):
    """One compiler command and its source file."""

    source: str  # with symlinks resolved
    command: str


def patched_first(build: Path, targets: Sequence[str], context: StepContext) -> list[str]:
    """Extra arguments for `cmake --build` that compile the patched files first, where that is safe.

    Ninja still runs only once: a second run would run the project's custom targets twice.
    """
    patched = [os.path.realpath(Path(context.env["WORK"], path)) for path in patched_code(context)]
    commands = _commands(build, targets, context) if patched else []
    compilations = _compilations(commands, build)
    objects = _objects_of(patched, compilations)
    if not objects:
        return []
    needed, manifest = _commands(build, objects, context), os.fsdecode((build / "build.ninja").read_bytes())
    # A project may rely on a custom command to write a header in time, without declaring that. And the
    # order of Fortran's and C++'s modules is known only during the build.
    if any(map(_CUSTOM_COMMAND.search, set(commands) - set(needed))) or "\n  dyndep = " in manifest:
        _trial_compile(
            [compilations[name] for name in objects if not (build / name).exists()], build, context
        )
        return []
    later = compilations.keys() - _compilations(needed, build).keys()
    (build / _MANIFEST).write_bytes(os.fsencode(_ordered(manifest, objects, later)))
    context.log_line("Compiling the patched files first.")
    return ["--", "-f", _MANIFEST]


def _commands(build: Path, targets: Sequence[str], context: StepContext) -> list[str]:
    """All commands that the targets need, whether they are up to date or not."""
    listed = process.capture(["ninja", "-C", build, "-t", "commands", *targets], env=context.env)
    return [] if listed.status else os.fsdecode(listed.stdout).splitlines()


def _compilations(commands: Sequence[str], build: Path) -> dict[str, _Compilation]:
    """The compiler commands, keyed by Ninja's name for the object file."""
    found = {}
    for command in commands:
        made, source = _OBJECT.search(command), _SOURCE.search(command)
        if made and source and not _CUSTOM_COMMAND.search(command):
            path = os.path.realpath(build / shlex.split(source[1])[0])
            found[shlex.split(made[1])[0]] = _Compilation(path, command)
    return found


def _objects_of(patched: Collection[str], compilations: Mapping[str, _Compilation]) -> list[str]:
    """The objects of patched sources and, for each patched header, one object whose source includes it."""
    objects = [name for name, each in compilations.items() if each.source in patched]
    headers = {os.fsencode(os.path.basename(path)) for path in patched if path.endswith(HEADERS)}
    for name in dict.fromkeys([*objects, *compilations]):
        if not headers:
            break
        source = Path(compilations[name].source)
        if source.is_file() and (included := headers.intersection(_INCLUDE.findall(source.read_bytes()))):
            headers -= included
            objects.append(name)
    return list(dict.fromkeys(objects))


def _ordered(manifest: str, first: Sequence[str], later: Collection[str]) -> str:
    """Makes the `later` objects wait for `first`. An order-only input (after `||`) causes no rebuild."""
    waiting = {f"build {_escaped(name)}" for name in later}
    lines = [
        f"{line} patched-first" if " || " in line and line.partition(": ")[0] in waiting else line
        for line in manifest.split("\n")
    ]
    return "\n".join([*lines, f"build patched-first: phony {' '.join(map(_escaped, first))}\n"])


def _escaped(path: str) -> str:
    return re.sub("[$ :]", r"$\g<0>", path)


def _trial_compile(compilations: Sequence[_Compilation], build: Path, context: StepContext) -> None:
    """Compiles only to warn about errors early. Nothing is written to the build directory or to ccache."""
    if not compilations:
        return
    edges = ["rule try\n  command = $line\n  description = Trying a patched file\n"]
    for number, each in enumerate(compilations):
        line = f"cd {shlex.quote(str(build))} && {_OUTPUT_FLAGS.sub('', each.command)} -o {os.devnull}"
        edges.append(f"build {number}: try\n  line = {line.replace('$', '$$')}\n")
    (context.scratch / "build.ninja").write_bytes(os.fsencode("".join(edges)))
    command = ["ninja", "-C", str(context.scratch), "-j", context.env["JOBS"], "-k", "0"]
    compile_first(context, lambda: context.run(command, env={"CCACHE_DISABLE": "1"}), is_fatal=lambda: False)
