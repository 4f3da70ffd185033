"""Commands that keep a recipe's patches up to date."""

import textwrap
from collections import Counter
from pathlib import Path
from typing import Annotated, Optional

import typer

from kitbuild.cli import common
from kitbuild.cli.common import AsJson, Directory, Offline, Options, RecipeName, Refs, Sources, Target
from kitbuild.core.report import Report

app = typer.Typer(help="Check, edit and rebase a recipe's patches.", no_args_is_help=True)

RepositoryDir = Annotated[
    Path, typer.Option("--dir", metavar="DIR", help="Where to create the repository; must be new or empty.")
]
Series = Annotated[
    Optional[str],
    typer.Option("--series", metavar="S", help="The patch series; default: the recipe's only series."),
]
PatchDir = Annotated[
    Optional[str],
    typer.Option("--in", metavar="DIR", help="The directory in which the series applies, if ambiguous."),
]


@app.command()
def check(
    context: typer.Context,
    recipe: RecipeName,
    options: Options = None,
    sources: Sources = None,
    refs: Refs = None,
    patches: common.Patches = None,
    use: common.Use = None,
    target: Target = None,
    offline: Offline = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Show which patches apply, without compiling."""
    from kitbuild.commands.patch.check import check

    request = common.request_of(
        context, recipe, options, sources, refs, directory, patches, use=use, target=target, offline=offline
    )
    common.report(as_json, lambda reporter: check(request, reporter), _show_check)


@app.command()
def edit(
    context: typer.Context,
    recipe: RecipeName,
    repository: RepositoryDir,
    series: Series = None,
    within: PatchDir = None,
    options: Options = None,
    sources: Sources = None,
    refs: Refs = None,
    target: Target = None,
    offline: Offline = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Create a git repository with one commit per patch, to edit or start a series."""
    from kitbuild.commands.patch.edit import edit

    request = common.request_of(
        context, recipe, options, sources, refs, directory, target=target, offline=offline
    )
    common.report(as_json, lambda reporter: edit(request, reporter, repository, series, within), _show_edit)


@app.command()
def save(
    repository: Annotated[
        Path, typer.Argument(metavar="DIR", help="A directory created by `patch edit` or `rebase`.")
    ],
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Also rewrite patches that apply at an offset or with fuzz.")
    ] = False,
    as_json: AsJson = False,
    directory: Annotated[Optional[Path], typer.Option("-C", hidden=True)] = None,  # DIR records its project
) -> None:
    """Write the commits back as the project's series."""
    from kitbuild.commands.patch.save import save

    common.report(as_json, lambda reporter: save(repository, reporter, refresh=refresh), _show_save)


@app.command()
def rebase(
    context: typer.Context,
    recipe: RecipeName,
    repository: RepositoryDir,
    series: Series = None,
    within: PatchDir = None,
    options: Options = None,
    sources: Sources = None,
    refs: Refs = None,
    old_sources: Annotated[
        Optional[list[str]],
        typer.Option("--old-source", metavar="NAME=PATH_OR_URL", help="The source to rebase from."),
    ] = None,
    old_refs: Annotated[
        Optional[list[str]],
        typer.Option("--old-ref", metavar="NAME=REF", help="The ref to rebase from."),
    ] = None,
    no_save: Annotated[bool, typer.Option("--no-save", help="Do not save the rebased series.")] = False,
    target: Target = None,
    offline: Offline = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Rebase a series onto the upstream version given by --ref or --source, and save it."""
    from kitbuild.commands.patch.rebase import rebase

    request = common.request_of(
        context, recipe, options, sources, refs, directory, target=target, offline=offline
    )
    from_sources, from_refs = common.pairs("--old-source", old_sources), common.pairs("--old-ref", old_refs)
    common.report(
        as_json,
        lambda reporter: rebase(
            request,
            reporter,
            repository,
            series,
            within,
            old_sources=from_sources,
            old_refs=from_refs,
            then_save=not no_save,
        ),
        _show_rebase,
    )


def _show_check(report: Report) -> None:
    for each in (*report["needs"], report):
        for patch in each["patches"]:
            _row(patch["verdict"], patch["name"])
            if details := "\n".join(filter(None, [patch["message"], patch["hint"]])):
                print(textwrap.indent(details, "    "))
        counts = Counter(patch["verdict"] for patch in each["patches"])
        totals = ", ".join(f"{count} {name}" for name, count in counts.items())
        print(f"{each['recipe']}: {totals or 'no patches'}")


def _show_edit(report: Report) -> None:
    for patch in report["patches"]:
        _row(patch["commit"][:12], patch["name"])
    print(f"{report['dir']} contains {report['in'] or 'the sources'} with the series {report['series']}.")
    print(report["next"])


def _show_save(report: Report) -> None:
    for patch in report["patches"]:
        _row(patch["status"], patch["name"])
    for name in report["removed"]:
        _row("removed", name)
    kept = f"; the replaced files are in {report['backup']}" if report["backup"] else ""
    print(f"Saved to {report['folder']}{kept}\n{report['next']}".strip())


def _show_rebase(report: Report) -> None:
    remarks = {"dropped": " (upstream has it)", "conflicts": f" (in {', '.join(report['conflicts'])})"}
    for patch in report["patches"]:
        _row(patch["outcome"], patch["name"] + remarks.get(patch["outcome"], ""))
    if report["saved"]:
        print()
        _show_save(report["saved"])
    else:
        print(report["next"])


def _row(label: str, text: str) -> None:
    print(f"{label:<16}{text}")
