"""Prints docs/reference/commands.md from the commands themselves. `make docs` runs it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import typer

from kitbuild.cli.main import application

INTRODUCTION = """\
# Commands

`make docs` generates this page from the program. `kitbuild -C DIR COMMAND` runs any command in another
project. `kitbuild --install-completion` sets up completion for your shell.

Progress and errors are printed to stderr. With `--json`, stdout gets one [JSON document](api.md), even if
the command fails.

| exit code | meaning |
|---|---|
| 0 | The command succeeded, or the kit was already up to date. |
| 1 | A build step failed, an artifact is missing, an image's push failed, or `bisect` found no culprit. |
| 2 | The command line or the recipe is invalid. |
| 3 | The host does not meet a requirement, or a disk is full. |
| 4 | A source cannot be fetched, or does not match its pin; or a shared cache cannot be written. |
| 5 | A patch or copy cannot be applied. |
| 6 | Verification failed. |
| 129, 130, 143 | The command was stopped by SIGHUP, Ctrl-C or SIGTERM. |
| 141 | The command succeeded, but the program that read its output had ended. |

[Troubleshooting](../troubleshooting.md) lists the causes and fixes for each code.

| variable | meaning |
|---|---|
| `KITBUILD_HOME` | The cache directory. The default is `~/.cache/kitbuild`. |
| `KITBUILD_CONFIG` | The [configuration file](sources.md). The default is `~/.config/kitbuild/config.yaml`. |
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
