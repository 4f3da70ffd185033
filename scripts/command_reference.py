"""Prints docs/reference/commands.md from the commands themselves. `make docs` runs it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import typer

from kitbuild.cli.main import application

INTRODUCTION = """\
# Commands

`make docs` writes this page from the program. `kitbuild -C DIR COMMAND` runs any command in another
project, and `kitbuild --install-completion` sets up completion for your shell.

Progress and errors go to stderr: live on a terminal, as plain lines in a pipe. With `--json`, stdout gets
one document, also on failure; [api.md](api.md) describes it.

| exit | meaning | exit | meaning |
|---|---|---|---|
| 0 | done, or already up to date | 4 | a source is unreachable or differs from its pin |
| 1 | a build step failed, or an artifact is missing | 5 | a patch or copy does not apply |
| 2 | bad usage or bad recipe | 6 | verification failed |
| 3 | the host lacks a requirement, or room on a disk | 129, 130, 143 | SIGHUP, Ctrl-C, SIGTERM |

| variable | meaning |
|---|---|
| `KITBUILD_HOME` | The cache; default `~/.cache/kitbuild`. |
| `KITBUILD_CONFIG` | The [configuration file](sources.md); default `~/.config/kitbuild/config.yaml`. |
"""


def commands(group: Any, path: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{path} {name}")
        elif not command.hidden:
            yield f"{path} {name}", command


def spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper())
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar or 'N'}"


def main() -> None:
    print(INTRODUCTION, end="")
    for path, command in commands(typer.main.get_command(application()), "kitbuild"):
        print(f"\n## {path}\n\n{command.help}")
        rows = [(spelling(each), each.help or "") for each in command.params if not each.hidden]
        if rows:
            print("\n| argument | meaning |\n|---|---|")
        for name, meaning in rows:
            print("| `{}` | {} |".format(name.replace("|", "\\|"), meaning.replace("|", "\\|")))


if __name__ == "__main__":
    main()
