"""Builds the objects of patched files first in a CMake build with Ninja."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kitbuild import process
from kitbuild.commands import Context
from kitbuild.process import Ended
from kitbuild.steps.early.trial import HEADERS, compile_first, patched_code

_WORD = r"""((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])+)"""  # of a shell
_OBJECT, _SOURCE = re.compile(rf" -o {_WORD}"), re.compile(rf" -c {_WORD}")
_CUSTOM_COMMAND = re.compile(r"(?:^|&& )cd ")  # as CMake writes them
_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<](?:[^">]*/)?([^">/]+)', re.MULTILINE)


def compile_patched(build: Path, targets: Sequence[str], context: Context, env: Mapping[str, str]) -> Ended:
    """Ends well unless the whole build is certain to fail."""
    patched = [os.path.realpath(Path(context.env["WORK"], path)) for path in patched_code(context)]
    commands = _commands(build, targets, context) if patched else []
    objects = _objects_of(patched, dict(_compilations(commands, build)))
    if not objects:
        return Ended(0)
    command = ["ninja", "-C", str(build), "-j", context.env["JOBS"], *objects]
    # The project may count on a custom command to write a header in time, without declaring that.
    custom = set(filter(_CUSTOM_COMMAND.search, commands))
    if not custom or custom <= set(_commands(build, objects, context)):
        return compile_first(context, lambda: context.run(command, env=env), is_final=lambda: True)
    before = _times(build, objects)
    ended = compile_first(context, lambda: context.run(command, env=env), is_final=lambda: False)
    for path, _ in _times(build, objects).items() - before.items():
        path.unlink()  # to be compiled again in its usual turn
    return ended


def _commands(build: Path, targets: Sequence[str], context: Context) -> list[str]:
    """All that the targets need, whether up to date or not."""
    listed = process.capture(["ninja", "-C", build, "-t", "commands", *targets], env=context.env)
    return [] if listed.status else os.fsdecode(listed.stdout).splitlines()


def _compilations(commands: Sequence[str], build: Path) -> Iterator[tuple[str, str]]:
    """Each object, as Ninja names it, with the real path of its source."""
    for command in commands:
        made, source = _OBJECT.search(command), _SOURCE.search(command)
        if made and source and not _CUSTOM_COMMAND.search(command):
            yield shlex.split(made[1])[0], os.path.realpath(build / shlex.split(source[1])[0])


def _objects_of(patched: Sequence[str], sources: Mapping[str, str]) -> list[str]:
    """Those of patched sources, and for each patched header one whose source includes it."""
    objects = [name for name, source in sources.items() if source in patched]
    headers = {os.fsencode(os.path.basename(path)) for path in patched if path.endswith(HEADERS)}
    for name in dict.fromkeys([*objects, *sources]):
        if not headers:
            break
        source = Path(sources[name])
        if source.is_file() and (included := headers.intersection(_INCLUDE.findall(source.read_bytes()))):
            headers -= included
            objects.append(name)
    return list(dict.fromkeys(objects))


def _times(build: Path, objects: Sequence[str]) -> dict[Path, int]:
    files = (build / name for name in objects)
    return {file: file.stat().st_mtime_ns for file in files if file.exists()}
