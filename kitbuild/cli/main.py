"""The main program: registers the commands, handles signals and sets the exit code."""

import importlib
import os
import signal
import sys
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Annotated, Optional

import typer

from kitbuild._version import __version__
from kitbuild.cli.common import (
    Directory,
    Invocation,
    Terminated,
    from_os_error,
    interrupted,
    print_error,
    print_json,
)
from kitbuild.core.errors import KitbuildError, UsageError
from kitbuild.core.report import failed

_CLEAN_UP_SECONDS = 12
# Modules of `cli/` that each have an `app`; those with a name have subcommands.
_GROUPS = {
    "building": None,
    "recipes": None,
    "compare": None,
    "bisect": None,
    "patch": "patch",
    "bundle": None,
    "fleet": None,
    "image": None,
    "nightly": None,
    "cache": "cache",
}


def application(command: str = "") -> typer.Typer:
    """Creates the typer app. Omits the groups after `command`'s: each command costs typer milliseconds."""
    app = typer.Typer(
        callback=_start,
        help="Build, patch and verify vendor-tuned libraries from a recipe.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module_name, name in _GROUPS.items():
        module = importlib.import_module(f"kitbuild.cli.{module_name}")
        app.add_typer(module.app, name=name)
        if not name and any(each.callback.__name__ == command for each in module.app.registered_commands):
            break
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"kitbuild {__version__}")
        raise typer.Exit


def _start(
    context: typer.Context,
    directory: Directory = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    context.ensure_object(Invocation).project = directory or Path()


def main() -> None:
    invocation = Invocation(as_json="--json" in sys.argv)
    _raise_on_signals(invocation)
    try:
        sys.exit(_run(invocation))
    except KitbuildError as error:
        failure = error
    except OSError as error:
        failure = from_os_error(error)
    except (KeyboardInterrupt, Exception):  # Python and libraries may turn a signal's exception into another
        if not invocation.signal:
            raise
        failure = interrupted(Terminated(invocation.signal))
    if failure.kind == "interrupted" and invocation.resume:
        failure.hint = f"Resume with: {invocation.resume}"
    print_error(failure, invocation.as_json)
    sys.exit(failure.exit_code)


def _run(invocation: Invocation) -> int:
    try:
        code = application("".join(sys.argv[1:2]))(
            prog_name="kitbuild", obj=invocation, standalone_mode=False
        )
    except Exception as error:
        # Which package defines the parser's errors depends on typer's version.
        if not hasattr(error, "format_message") or not hasattr(error, "show"):
            raise
        error.show()
        if invocation.as_json:
            print_json(failed(UsageError(error.format_message(), "See --help.")))
        return UsageError.exit_code
    if code == 128 + signal.SIGINT and invocation.signal:  # typer takes every interruption for Ctrl-C
        return 128 + invocation.signal
    return code if isinstance(code, int) else 0


def _raise_on_signals(invocation: Invocation) -> None:
    ignore_until = 0.0

    def terminate(number: int, frame: Optional[FrameType]) -> None:
        nonlocal ignore_until
        # A second Ctrl-C would interrupt the clean-up that lets the build resume.
        if time.monotonic() >= ignore_until:
            ignore_until = time.monotonic() + _CLEAN_UP_SECONDS
            invocation.signal = number
            raise Terminated(number)

    def send_again(lost: "sys.UnraisableHookArgs") -> None:
        """Python discards an exception that is raised inside a fork hook or a finalizer."""
        nonlocal ignore_until
        if isinstance(lost.exc_value, Terminated):
            ignore_until = 0.0
            threading.Timer(0.05, os.kill, [os.getpid(), lost.exc_value.number]).start()
        else:
            sys.__unraisablehook__(lost)

    sys.unraisablehook = send_again
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # keep ignoring what nohup ignores
            signal.signal(number, terminate)
