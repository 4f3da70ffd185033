"""Commands that keep a recipe's patches up to date."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from kitbuild.cli import common
from kitbuild.cli import patch_reports as show
from kitbuild.cli.common import AsJson, Directory, Offline, Options, RecipeName, Refs, Sources, Target
from kitbuild.core.errors import UsageError

app = typer.Typer(
    help="List, check, import, edit, split and rebase a recipe's patches.", no_args_is_help=True
)

_DIR_HELP = "Where to create the repository; must be new or empty."
Series = Annotated[
    Optional[str],
    typer.Option("--series", metavar="S", help="The patch series; default: the recipe's only series."),
]
PatchDir = Annotated[
    Optional[str],
    typer.Option("--in", metavar="DIR", help="The directory in which the series applies, if ambiguous."),
]
PatchName = Annotated[str, typer.Argument(metavar="PATCH", help="A patch, as `patch list` names it.")]


@app.command("list")
def list_patches(
    context: typer.Context,
    recipe: RecipeName,
    files: Annotated[
        bool, typer.Option("--files", help="Also show the files that each patch changes.")
    ] = False,
    options: Options = None,
    sources: Sources = None,
    refs: Refs = None,
    target: Target = None,
    offline: Offline = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Show each patch's subject, author, origin and size."""
    from kitbuild.commands.patch.listing import listing

    request = common.request_of(
        context, recipe, options, sources, refs, directory, target=target, offline=offline
    )
    common.report(
        as_json, lambda reporter: listing(request, reporter), lambda report: show.listing(report, files)
    )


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
    common.report(as_json, lambda reporter: check(request, reporter), show.check)


@app.command()
def edit(
    context: typer.Context,
    recipe: RecipeName,
    repository: Annotated[Path, typer.Option("--dir", metavar="DIR", help=_DIR_HELP)],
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
    common.report(as_json, lambda reporter: edit(request, reporter, repository, series, within), show.edit)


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

    common.report(as_json, lambda reporter: save(repository, reporter, refresh=refresh), show.save)


@app.command()
def rebase(
    context: typer.Context,
    recipe: RecipeName,
    repository: Annotated[Optional[Path], typer.Option("--dir", metavar="DIR", help=_DIR_HELP)] = None,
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
    drop: Annotated[
        Optional[list[str]],
        typer.Option("--drop", metavar="PATCH,...", help="Patches to drop, by name or pattern; repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the outcome for every patch, and write nothing.")
    ] = False,
    no_save: Annotated[bool, typer.Option("--no-save", help="Do not save the rebased series.")] = False,
    target: Target = None,
    offline: Offline = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Rebase a series onto the upstream version given by --ref or --source, and save it."""
    from kitbuild.commands.patch.rebase import rebase

    if not repository and not dry_run:
        raise UsageError("Missing option '--dir'.", "Name a new directory, or give --dry-run.")
    request = common.request_of(
        context, recipe, options, sources, refs, directory, target=target, offline=offline
    )
    from_sources, from_refs = common.pairs("--old-source", old_sources), common.pairs("--old-ref", old_refs)
    common.report(
        as_json,
        lambda reporter: rebase(
            request,
            reporter,
            None if dry_run else repository,
            series,
            within,
            drop=drop or (),
            old_sources=from_sources,
            old_refs=from_refs,
            then_save=not no_save,
        ),
        show.rebase,
    )


@app.command("import")
def import_patches(
    context: typer.Context,
    recipe: RecipeName,
    origin: Annotated[
        str,
        typer.Option(
            "--from", metavar="PATH_OR_URL", help="A fork, an mbox, a patch, or a changed copy of the source."
        ),
    ],
    commits: Annotated[
        Optional[str],
        typer.Option(
            "--range", metavar="A..B", help="The fork's commits; default: from the source's commit to HEAD."
        ),
    ] = None,
    exclude: Annotated[
        Optional[list[str]],
        typer.Option("--exclude", metavar="PATTERN", help="Leave out the changes to these files."),
    ] = None,
    append: Annotated[bool, typer.Option("--append", help="Add to the patches of the series.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the patches of the series.")] = False,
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
    """Make a series from a fork's commits, an mbox or a changed copy of the source."""
    from kitbuild.commands.patch.imports import import_series

    request = common.request_of(
        context, recipe, options, sources, refs, directory, target=target, offline=offline
    )
    common.report(
        as_json,
        lambda reporter: import_series(
            request,
            reporter,
            origin,
            series,
            within,
            commits=commits or "",
            exclude=exclude or (),
            append=append,
            replace=replace,
        ),
        show.imported,
    )


@app.command()
def export(
    context: typer.Context,
    recipe: RecipeName,
    to: Annotated[Path, typer.Option("--to", metavar="FILE", help="The mbox to write.")],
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
    """Write a series as an mbox for `git am`."""
    from kitbuild.commands.patch.export import export

    request = common.request_of(
        context, recipe, options, sources, refs, directory, target=target, offline=offline
    )
    common.report(as_json, lambda reporter: export(request, reporter, to, series, within), show.exported)


@app.command()
def split(
    context: typer.Context,
    recipe: RecipeName,
    patch: PatchName,
    parts: Annotated[
        Optional[list[str]],
        typer.Option("--part", metavar="NAME=PATTERN", help="Move these files to a patch NAME; repeatable."),
    ] = None,
    drop: Annotated[
        Optional[list[str]],
        typer.Option("--drop", metavar="PATTERN", help="Drop the changes to these files."),
    ] = None,
    modes: Annotated[
        str,
        typer.Option("--modes", metavar="keep|apart|drop", help="What to do with changes of only a mode."),
    ] = "keep",
    series: Annotated[
        Optional[str],
        typer.Option("--series", metavar="S", help="The patch's series; or the new one, if it is in none."),
    ] = None,
    within: PatchDir = None,
    options: Options = None,
    sources: Sources = None,
    refs: Refs = None,
    target: Target = None,
    offline: Offline = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Cut a patch into parts by paths, after proving that they give the same tree."""
    from kitbuild.commands.patch.split import Cuts, split

    request = common.request_of(
        context, recipe, options, sources, refs, directory, target=target, offline=offline
    )
    patterns: dict[str, list[str]] = {}
    for name, pattern in (pair for text in parts or () for pair in common.pairs("--part", [text]).items()):
        patterns.setdefault(name, []).append(pattern)
    cuts = Cuts(patterns, drop or (), modes)
    common.report(as_json, lambda reporter: split(request, reporter, patch, cuts, series, within), show.split)


@app.command()
def rename(
    context: typer.Context,
    recipe: RecipeName,
    patch: PatchName,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its new name in the series.")],
    series: Series = None,
    within: PatchDir = None,
    options: Options = None,
    target: Target = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Rename a patch of a series."""
    from kitbuild.commands.patch.rename import rename

    request = common.request_of(context, recipe, options, directory=directory, target=target)
    common.report(
        as_json, lambda reporter: rename(request, reporter, patch, name, series, within), show.renamed
    )


@app.command()
def renumber(
    context: typer.Context,
    recipe: RecipeName,
    series: Series = None,
    within: PatchDir = None,
    options: Options = None,
    target: Target = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Start the name of each patch with its position in the series."""
    from kitbuild.commands.patch.rename import renumber

    request = common.request_of(context, recipe, options, directory=directory, target=target)
    common.report(as_json, lambda reporter: renumber(request, reporter, series, within), show.renamed)
