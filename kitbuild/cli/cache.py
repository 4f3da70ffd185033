"""The arguments of `kitbuild cache`."""

import math
from typing import Annotated, Optional

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import AsJson
from kitbuild.core.errors import FlagError
from kitbuild.core.events import Reporter
from kitbuild.core.report import Report

app = typer.Typer(help="Inspect and prune the cache directory and the shared caches.")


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


@app.command("list")
def listing(
    name: Annotated[str, typer.Argument(metavar="[NAME]", help="Only the kits of this recipe.")] = "",
    address: Annotated[str, typer.Option("--in", metavar="CACHE", help="Default: all of `caches`.")] = "",
    as_json: AsJson = False,
) -> None:
    """List the kits in the shared caches, the last one pushed first."""
    from kitbuild.commands import push

    common.report(as_json, lambda reporter: push.listing(name, reporter, address), reports.shared_kits)


@app.command()
def prune(
    older_than: Annotated[
        float, typer.Option(metavar="DAYS", min=0, help="Keep entries used in the last DAYS days.")
    ] = 30,
    everything: Annotated[bool, typer.Option("--all", help="Delete every entry that is not in use.")] = False,
    address: Annotated[
        Optional[str], typer.Option("--in", metavar="DIR", help="Prune this shared cache instead.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be deleted.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete entries that were not used recently. This is safe while builds run."""
    from kitbuild.commands import cache, push
    from kitbuild.core.cache import Cache

    def work(reporter: Reporter) -> Report:
        if math.isnan(older_than):
            raise FlagError("--older-than", "nan is not a number of days", "Write it like 30.")
        days = -1 if everything else older_than
        if address is not None:
            return push.prune(address, reporter, older_than_days=days, dry_run=dry_run)
        return cache.prune(Cache.default(), older_than_days=days, dry_run=dry_run)

    common.report(as_json, work, reports.pruned)
