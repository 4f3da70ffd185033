"""The flags that commands share, and the printing of reports and errors."""

import errno
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Optional

import typer

from kitbuild.core.errors import HostError, KitbuildError, UsageError, exit_code_of
from kitbuild.core.events import Reporter
from kitbuild.core.redaction import redact
from kitbuild.core.report import Report, failed, run_command

if TYPE_CHECKING:
    from kitbuild.engine.request import Request


def _recipe_names(incomplete: str) -> list[str]:
    from kitbuild.recipe import catalog

    return [name for name in catalog.recipes(Path()) if name.startswith(incomplete)]


RecipeName = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A recipe's name or path.", autocompletion=_recipe_names)
]
RecipeNames = Annotated[
    list[str],
    typer.Argument(metavar="RECIPE...", help="Names or paths of recipes.", autocompletion=_recipe_names),
]
KitPath = Annotated[Path, typer.Argument(metavar="KIT", help="A kit's directory or tarball.")]
Out = Annotated[
    Optional[Path], typer.Option("--out", metavar="DIR", help="The kit's directory; default: out/NAME.")
]
Signed = Annotated[bool, typer.Option("--signed", help="Require a signature by one of the allowed signers.")]
Signer = Annotated[
    Optional[str],
    typer.Option("--signer", metavar="NAME", help="Require a signature by this allowed signer."),
]
Options = Annotated[
    Optional[list[str]], typer.Option("-o", "--option", metavar="NAME=VALUE", help="Set an option.")
]
Sources = Annotated[
    Optional[list[str]],
    typer.Option("--source", metavar="NAME=PATH_OR_URL", help="Replace a source for this run."),
]
Refs = Annotated[
    Optional[list[str]], typer.Option("--ref", metavar="NAME=REF", help="Use another ref of a git source.")
]
Patches = Annotated[
    Optional[list[str]],
    typer.Option("--patch", metavar="SOURCE=FILE", help="Apply one more patch, after the recipe's own."),
]
Env = Annotated[
    Optional[list[str]],
    typer.Option("--env", metavar="NAME=VALUE", help="Set an environment variable for steps and checks."),
]
Use = Annotated[
    Optional[list[str]],
    typer.Option("--use", metavar="NEED=KIT", help="Use this finished kit for a need; do not build it."),
]
Target = Annotated[
    Optional[str],
    typer.Option("--target", metavar="ARCH", help="The target architecture: aarch64 or x86_64."),
]
Waive = Annotated[
    Optional[list[str]], typer.Option("--waive", metavar="KIND", help="Skip one kind of requirement.")
]
Jobs = Annotated[
    Optional[int], typer.Option("-j", "--jobs", min=1, help="Parallel jobs; default: all processors.")
]
Offline = Annotated[bool, typer.Option("--offline", help="Fetch nothing; use only the cache.")]
Locked = Annotated[bool, typer.Option("--locked", help="Require a pin for every source, and an exact kit.")]
Sandbox = Annotated[bool, typer.Option("--sandbox", help="Run steps with a read-only host and no network.")]
NoCcache = Annotated[bool, typer.Option("--no-ccache", help="Use neither ccache nor Bazel's action caches.")]
Verbose = Annotated[bool, typer.Option("-v", "--verbose", help="Show the output of steps and checks.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document, also on failure.")]
Directory = Annotated[
    Optional[Path], typer.Option("-C", metavar="DIR", help="The project directory; default: the current one.")
]


@dataclass
class Invocation:
    """The global state of one run of the program. It is typer's `context.obj`."""

    project: Path = Path()
    as_json: bool = False
    resume: str = ""  # the command that resumes an interrupted build
    signal: int = 0  # the one that interrupted it


class Terminated(KeyboardInterrupt):
    """Raised on SIGINT, SIGTERM or SIGHUP. `number` is the signal."""

    def __init__(self, number: int) -> None:
        self.number = number


class Interrupted(KitbuildError):
    """The error that is reported when a signal stops a command."""

    kind = "interrupted"


def project_of(context: typer.Context, directory: Optional[Path] = None) -> Path:
    from kitbuild.engine.request import require_project

    return require_project(directory or context.ensure_object(Invocation).project)


def pairs(flag: str, given: Optional[list[str]]) -> dict[str, str]:
    found = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not name or not equals or (not value and flag not in ("-o", "--env")):
            raise UsageError(f"{flag} takes NAME=VALUE, not '{text}'", "Write it with = and no spaces.")
        found[name] = value
    return found


def required_signer(signed: bool, signer: Optional[str]) -> Optional[str]:
    """Empty for any allowed signer, and None if no signature is required."""
    return "" if signed and signer is None else signer


def seconds(flag: str, text: Optional[str]) -> Optional[float]:
    from kitbuild.recipe.reader import seconds_in

    found = None if text is None else seconds_in(text)
    if text is not None and not found:
        raise UsageError(f"{flag} takes a time, not '{text}'", "Write it like 90s, 15m or 2h.")
    return found


def request_of(
    context: typer.Context,
    recipe: str,
    options: Optional[list[str]] = None,
    sources: Optional[list[str]] = None,
    refs: Optional[list[str]] = None,
    directory: Optional[Path] = None,
    patches: Optional[list[str]] = None,
    env: Optional[list[str]] = None,
    use: Optional[list[str]] = None,
    **more: Any,
) -> "Request":
    from kitbuild.engine.request import Request

    return Request(
        recipe,
        project=project_of(context, directory),
        options=pairs("-o", options),
        sources=pairs("--source", sources),
        refs=pairs("--ref", refs),
        patches=[pair for text in patches or () for pair in pairs("--patch", [text]).items()],
        env=pairs("--env", env),
        use=pairs("--use", use),
        **{name: value for name, value in more.items() if value is not None},
    )


def report(
    as_json: bool, work: Callable[[Reporter], Report], show: Callable[[Report], None], verbose: bool = False
) -> None:
    """Runs a command's work with progress on stderr, then prints its report.

    A report with a non-zero `exit_code` is a failure that still has a result to show.
    """
    from kitbuild.cli.progress import display

    try:
        with display(verbose) as listener:
            result = run_command(work, listener)
    except KeyboardInterrupt as interruption:
        raise interrupted(interruption) from None
    (print_json if as_json else show)(result)
    if result["exit_code"]:
        raise typer.Exit(result["exit_code"])


def interrupted(interruption: KeyboardInterrupt) -> Interrupted:
    error = Interrupted("interrupted")
    error.exit_code = exit_code_of(interruption)
    return error


def from_os_error(error: OSError) -> KitbuildError:
    where = f": {error.filename}" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        hint = "Free some space (`kitbuild cache prune` helps), then run the command again."
    else:
        hint = "Check the path and its permissions, then run the command again."
    return HostError(f"{error.strerror or error}{where}", hint)


def print_json(document: Report) -> None:
    print(json.dumps(document, indent=2))


def print_error(error: KitbuildError, as_json: bool) -> None:
    lines = []
    for each in (error.report(), *error.details.get("other_errors", ())):
        lines += [f"error: {each['message']}", *(f"  | {line}" for line in each.get("excerpt", ()))]
        lines += filter(None, [f"log: {each['log']}" if "log" in each else "", each["hint"]])
    if not_built := error.details.get("not_built"):
        lines.append(f"not built, because a need failed: {', '.join(not_built)}")
    print(redact("\n".join(lines).strip()), file=sys.stderr)
    if as_json:
        print_json(failed(error))
