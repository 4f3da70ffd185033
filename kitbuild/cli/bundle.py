"""The arguments and output of `kitbuild bundle`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import AsJson, Directory, Options, RecipeName, Refs, Sources, Target, Waive
from kitbuild.core.report import Report

app = typer.Typer()


@app.command()
def bundle(
    context: typer.Context,
    recipe: RecipeName,
    to: Annotated[Path, typer.Option("--to", metavar="FILE", readable=False, help="The bundle to write.")],
    options: Options = None,
    target: Target = None,
    host: Annotated[
        Optional[str],
        typer.Option("--host", metavar="ARCH", help="The build host's architecture; default: the target."),
    ] = None,
    python: Annotated[
        str,
        typer.Option(
            "--python", metavar="VERSION", help="The build host's Python version, if the recipe sets none."
        ),
    ] = "",
    sources: Sources = None,
    refs: Refs = None,
    use: common.Use = None,
    locked: Annotated[bool, typer.Option("--locked", help="Require a pin for every source.")] = False,
    waive: Waive = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Write the bundle even if some Bazel downloads fail.")
    ] = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Pack all downloads of a build into one file, for `build --offline --bundle`."""
    from kitbuild.commands.bundle.create import pack

    request = common.request_of(
        context, recipe, options, sources, refs, directory, use=use, target=target, locked=locked, waive=waive
    )
    common.report(
        as_json,
        lambda reporter: pack(request, to, reporter, host=host, python=python, partial=partial),
        _show,
    )


def _show(report: Report) -> None:
    from kitbuild import steps

    rows = [
        [f"source {each['name']}", each["commit"] or each["sha256"] or each["address"]]
        for each in report["sources"]
    ]
    rows += [["packages", f"{len(report['packages'])} wheels"]] if report["packages"] else []
    for kind, prefetcher in steps.prefetchers().items():
        if count := report[f"{kind}_downloads"]:
            rows.append([prefetcher.tool, f"{count} downloads"])
    print(f"bundle: {reports.short_path(report['bundle'])} ({reports.size(report['bytes'])})")
    reports.table([*rows, ["sha256", report["sha256"]]], "  ")
    absent = [f"source {name}: the host's own {path}" for name, path in report["host_sources"].items()]
    if absent or report["gaps"]:
        print("not in the bundle:", *(f"  {line}" for line in [*absent, *report["gaps"]]), sep="\n")
    print(f"{report['recipe']}: bundled for {report['target']}, to be built on {report['host']}")
