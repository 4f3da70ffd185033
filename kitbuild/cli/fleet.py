"""Commands that take a finished kit to other hosts: push, pull, pack, install and env."""

import shlex
from pathlib import Path
from typing import Annotated, Optional

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import AsJson, Directory, KitPath, Options, Signed, Signer, Target, Verbose, Waive
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report

app = typer.Typer()

Name = Annotated[
    str, typer.Option("--name", metavar="NAME", help="Install under this name; default: the recipe's.")
]
NoTests = Annotated[
    bool, typer.Option("--no-tests", help="Leave out tests/. The kit's checks then cannot run.")
]


@app.command()
def push(
    kit: KitPath,
    to: Annotated[
        str,
        typer.Option(
            "--to", metavar="CACHE", help="Default: the first of `caches` that is not a web server."
        ),
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Sign an exact kit, and put it in a shared cache."""
    from kitbuild.commands.push import push

    common.report(
        as_json,
        lambda reporter: push(kit, reporter, to),
        lambda report: print(f"{report['name']} {report['key'][:12]} is in {report['cache']}"),
    )


@app.command()
def pull(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name of the kit's recipe.")],
    options: Options = None,
    target: Target = None,
    key: Annotated[
        Optional[str], typer.Option("--key", metavar="KEY", help="Only this kit; 8 digits are enough.")
    ] = None,
    out: common.Out = None,
    origin: Annotated[str, typer.Option("--from", metavar="CACHE", help="Default: all of `caches`.")] = "",
    no_checks: Annotated[bool, typer.Option("--no-checks", help="Do not run the kit's checks.")] = False,
    waive: Waive = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Get the latest signed kit that fits this host from the shared caches, and run its checks."""
    from kitbuild.commands.pull import pull

    request = common.request_of(
        context, name, options, directory=directory, target=target, out=out, waive=waive
    )
    common.report(
        as_json,
        lambda reporter: pull(request, reporter, key=key, address=origin, checks=not no_checks),
        _pulled,
        verbose,
    )


@app.command()
def pack(
    kit: KitPath,
    kind: Annotated[str, typer.Option("--as", metavar="tar|rpm|deb", help="The kind of package.")],
    to: Annotated[
        str, typer.Option("--to", metavar="FILE", help="A file, or a directory; default: the current one.")
    ] = ".",
    name: Name = "",
    prefix: Annotated[
        Optional[str],
        typer.Option(
            "--prefix", metavar="DIR", help="An RPM or deb installs into DIR/NAME; default: /opt/kits."
        ),
    ] = None,
    maintainer: Annotated[
        str, typer.Option("--maintainer", metavar="TEXT", help="The maintainer of the RPM or deb.")
    ] = "",
    no_tests: NoTests = False,
    as_json: AsJson = False,
) -> None:
    """Write a kit as a tarball, an RPM or a deb."""
    from kitbuild.commands.install.pack import DEFAULT_PREFIX, PackOptions, pack

    if kind == "tar" and (name or prefix or maintainer):
        raise UsageError(
            "a tarball has no --name, --prefix or --maintainer", "`kitbuild install` takes the first two."
        )
    options = PackOptions(
        kind, to, name, DEFAULT_PREFIX if prefix is None else prefix, maintainer, not no_tests
    )
    common.report(as_json, lambda reporter: pack(kit, options, reporter), _packed)


@app.command()
def install(
    kit: Annotated[
        str, typer.Argument(metavar="KIT", help="A kit's directory or tarball; with --rollback, its name.")
    ],
    prefix: Annotated[
        Path, typer.Option("--prefix", metavar="DIR", help="The kit becomes DIR/NAME/current.")
    ],
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the version that was current before.")
    ] = False,
    name: Name = "",
    no_tests: NoTests = False,
    signed: Signed = False,
    signer: Signer = None,
    options: Options = None,
    waive: Waive = None,
    as_json: AsJson = False,
) -> None:
    """Install a kit beside its earlier versions, with a modulefile."""
    from kitbuild.commands.install.prefix import install, roll_back
    from kitbuild.engine.request import Request

    if rollback and any((name, no_tests, signed, signer, options, waive)):
        raise UsageError("--rollback takes only a name and --prefix", "Remove the other flags.")
    request = Request(name, options=common.pairs("-o", options), waive=waive or ())

    def work(reporter: Reporter) -> Report:
        if rollback:
            return roll_back(kit, prefix, reporter)
        return install(
            Path(kit),
            prefix,
            request,
            reporter,
            tests=not no_tests,
            signer=common.required_signer(signed, signer),
        )

    common.report(as_json, work, _installed)


@app.command()
def env(
    kit: Annotated[Path, typer.Argument(metavar="KIT", help="A kit's directory.")],
    options: Options = None,
    as_json: AsJson = False,
) -> None:
    """Print the shell lines that put a kit on the search paths, for `eval`."""
    from kitbuild.commands.install.environment import env

    common.report(
        as_json,
        lambda reporter: env(kit, common.pairs("-o", options), reporter),
        lambda report: print(report["script"], end=""),
    )


def _pulled(report: Report) -> None:
    kit = reports.short_path(report["kit"])
    reports.new_checks(report)
    if report["action"] == "nothing":
        print(f"{kit} is up to date")
        return
    print(f"{kit}: {report['name']} {report['key'][:12]} of {report['created']}, {reports.origin(report)}")


def _packed(report: Report) -> None:
    if report["kind"] != "tar":
        rows = [("package", f"{report['package']} {report['version']}"), ("installs", report["directory"])]
        reports.table([*rows, ("requires", ", ".join(report["requires"]) or "nothing")])
    print(f"{reports.short_path(report['file'])}: {reports.size(report['bytes'])}")


def _installed(report: Report) -> None:
    was = {None: "", report["version"]: ", as before"}.get(
        report["previous"], f"; it was {report['previous']}"
    )
    print(f"{report['kit']} is {report['version']}{was}")
    print(f"load it with: module use {shlex.quote(report['modules'])}; module load {report['name']}")
