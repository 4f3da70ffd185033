"""The arguments of `kitbuild cache`."""

from typing import Annotated

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import AsJson

app = typer.Typer(help="Inspect and prune the cache directory.")


@app.callback(invoke_without_command=True)
def _default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        info(as_json)


@app.command()
def info(as_json: AsJson = False) -> None:
    """Show where the cache is and what it contains."""
    from kitbuild.commands import cache
    from kitbuild.core.cache import Cache

    common.report(as_json, lambda _: cache.usage(Cache.default()), reports.cache_usage)


@app.command()
def prune(
    older_than: Annotated[
        float, typer.Option(metavar="DAYS", min=0, help="Keep entries used in the last DAYS days.")
    ] = 30,
    everything: Annotated[bool, typer.Option("--all", help="Delete every entry that is not in use.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be deleted.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete entries that were not used recently. This is safe while builds run."""
    from kitbuild.commands import cache
    from kitbuild.core.cache import Cache

    days = -1 if everything else older_than
    common.report(
        as_json,
        lambda _: cache.prune(Cache.default(), older_than_days=days, dry_run=dry_run),
        reports.pruned,
    )
