"""What makes a kit usable: its search paths, as shell lines and as a modulefile."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user
from kitbuild.core.report import Report
from kitbuild.host.buildenv import SEARCH_PATHS, library_path
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import is_shipped_wheel
from kitbuild.recipe.model import Activation
from kitbuild.recipe.plan import Plan
from kitbuild.trees.disk import parent_dirs

MODULES = "modulefiles"
_FUNCTION = "kitbuild_activate"


def env(path: Path, options: Mapping[str, str], reporter: Reporter) -> Report:
    """A link such as `current` is not resolved, so the lines stay right after an upgrade."""
    kit = Kit.open(Path(os.path.abspath(expand_user(path))))
    plan = kit.plan(options)
    paths = search_paths(kit, plan, kit.path)
    lines = [
        f'export {name}={shlex.quote(":".join(directories))}"${{{name}:+:${name}}}"'
        for name, directories in paths.items()
    ]
    for each in _activations(plan):  # dash's `.` takes no arguments, and `set --` would replace the caller's
        script, call = shlex.quote(each.script), shlex.join([_FUNCTION, *each.args])
        lines.append(f"{_FUNCTION}() {{ [ ! -f {script} ] || . {script}; }}; {call}; unset -f {_FUNCTION}")
    note_wheels(kit, kit.path, reporter)
    return {"kit": str(kit.path), "paths": paths, "script": "".join(f"{line}\n" for line in lines)}


def search_paths(kit: Kit, plan: Plan, root: Path) -> dict[str, list[str]]:
    """The directories to put first, by variable, if the kit is at `root`."""
    require_usable(root)
    present = {
        "",
        *parent_dirs(kit.manifest.files),
        *(name for name, each in kit.manifest.files.items() if each.link),
    }
    paths = {
        name: [str(root / each) for each in directories if each in present]
        for name, directories in {"PATH": ("bin",), **SEARCH_PATHS}.items()
    }
    paths["LD_LIBRARY_PATH"] = list(
        dict.fromkeys([*paths["LD_LIBRARY_PATH"], *library_path(plan, str(root))])
    )
    return {name: directories for name, directories in paths.items() if directories}


def require_usable(root: Path) -> None:
    if re.search(r"[:;\n]", str(root)):
        raise UsageError(
            f"{root} cannot be in a search path: it has : or ; or a line break", "Choose another."
        )


def modulefiles(kit: Kit, plan: Plan, root: Path, name: str, reporter: Reporter) -> dict[str, bytes]:
    """By suffix: Tcl for Environment Modules, and Lua for Lmod, which garbles Tcl that is not ASCII."""
    manifest = kit.manifest
    about = " ".join(f"{manifest.name} {manifest.version}: {manifest.summary}".split())
    commands = [["module-whatis", about.rstrip(":")], ["conflict", name]]
    for variable, directories in search_paths(kit, plan, root).items():
        commands.append(["prepend-path", variable, ":".join(directories)])
    for each in _activations(plan):
        reporter.warn(f"the modulefile cannot source {each.script}; `kitbuild env` does")
    tcl = ["#%Module", *(" ".join(map(_tcl_word, words)) for words in commands)]
    lua = [
        f"{verb.removeprefix('module-').replace('-', '_')}({', '.join(map(_lua_string, words))})"
        for verb, *words in commands
    ]
    return {suffix: os.fsencode("\n".join([*lines, ""])) for suffix, lines in (("", tcl), (".lua", lua))}


def note_wheels(kit: Kit, root: Path, reporter: Reporter) -> None:
    if wheels := [str(root / name) for name in kit.manifest.files if is_shipped_wheel(name)]:
        reporter.note(
            f"to use its wheels, run in your Python environment: {shlex.join(['pip', 'install', *wheels])}"
        )


def _activations(plan: Plan) -> list[Activation]:
    """The others are part of the recipe, and only for its build."""
    return [each for each in plan.recipe.activate if os.path.isabs(each.script)]


def _tcl_word(text: str) -> str:
    escaped = re.sub(r'([\\"$\[\]{}])', r"\\\1", text)
    return text if re.fullmatch(r"[\w/.+:-]+", text) else f'"{escaped}"'


def _lua_string(text: str) -> str:
    return '"' + re.sub(r'([\\"])', r"\\\1", text) + '"'
