"""`kitbuild bisect`."""

from typing import Annotated, Optional

import typer

from kitbuild.cli import common
from kitbuild.cli.common import (
    AsJson,
    Directory,
    Env,
    Jobs,
    NoCcache,
    Offline,
    Options,
    Patches,
    RecipeName,
    Refs,
    Sandbox,
    Sources,
    Target,
    Use,
    Verbose,
    Waive,
)
from kitbuild.core.errors import UsageError
from kitbuild.core.report import Report, counted, duration

app = typer.Typer()

_MAX_SUSPECTS = 20


@app.command()
def bisect(
    context: typer.Context,
    recipe: RecipeName,
    source: Annotated[
        str, typer.Option("--in", metavar="SOURCE", help="Search this git source's commits.")
    ] = "",
    series: Annotated[
        str, typer.Option("--series", metavar="NAME", help="Search this series' patches.")
    ] = "",
    good: Annotated[
        str, typer.Option("--good", metavar="REF", help="A good commit; or the last patch known to be good.")
    ] = "",
    bad: Annotated[
        str, typer.Option("--bad", metavar="REF", help="A bad commit; or a patch known to be bad.")
    ] = "",
    figure: Annotated[
        str,
        typer.Option("--figure", metavar="NAME", help="Search for a drop in this figure, not for a failure."),
    ] = "",
    runs: Annotated[
        Optional[int], typer.Option("--runs", min=3, help="Time exactly this many rounds in each comparison.")
    ] = None,
    first_parent: Annotated[
        bool, typer.Option("--first-parent", help="Do not search inside merged branches.")
    ] = False,
    no_confirm: Annotated[
        bool, typer.Option("--no-confirm", help="Do not confirm the result with exact builds.")
    ] = False,
    exact: Annotated[bool, typer.Option("--exact", help="Never build incrementally.")] = False,
    time_limit: Annotated[
        Optional[str], typer.Option("--time-limit", metavar="TIME", help="Stop after this time, such as 2h.")
    ] = None,
    options: Options = None,
    sources: Sources = None,
    refs: Refs = None,
    patches: Patches = None,
    env: Env = None,
    use: Use = None,
    jobs: Jobs = None,
    target: Target = None,
    offline: Offline = False,
    sandbox: Sandbox = False,
    waive: Waive = None,
    no_ccache: NoCcache = False,
    verbose: Verbose = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Find the commit or patch that broke a build, or made its kit slower."""
    from kitbuild.commands.bisect.search import Question, bisect
    from kitbuild.commands.compare.rounds import Limits

    if bool(source) == bool(series):
        raise UsageError("bisect needs either --in SOURCE or --series NAME", "Give one of them.")
    if source and not (good and bad):
        raise UsageError("--in needs both --good and --bad", "Give a tag, a branch or a commit id for each.")
    if runs and not figure:
        raise UsageError("--runs requires --figure", "Remove it, or name a figure.")
    more = {"jobs": jobs, "target": target, "offline": offline, "sandbox": sandbox, "waive": waive}
    request = common.request_of(
        context, recipe, options, sources, refs, directory, patches, env, use, ccache=not no_ccache, **more
    )
    question = Question(
        *(source, series, good, bad, figure, Limits(runs=runs)),
        first_parent=first_parent,
        confirm=not no_confirm,
        exact=exact,
        seconds=common.seconds("--time-limit", time_limit),
    )
    context.obj.resume = "the same command"
    common.report(as_json, lambda reporter: bisect(request, question, reporter), _show, verbose)


def _show(report: Report) -> None:
    from kitbuild.commands.bisect.ranges import describe
    from kitbuild.commands.compare import wording

    for each in report["tested"]:
        if each["verdict"] == "skip":
            print(f"skipped: {describe(each['at'])}: {each['reason']}")
    if report["culprit"]:
        print(f"culprit: {describe(report['culprit'])}")
        if figure := report["figure"]:
            speed = f"{wording.speedup(figure)} of its parent's speed ({wording.interval(figure)})"
            print(f"  {figure['check']}: {figure['name']}: {speed}")
        elif report["failure"]:
            print(f"  {report['failure']}")
        print(f"  {'confirmed' if report['confirmed'] else 'not confirmed'} with exact builds")
    else:
        print(f"no culprit: {report['problem']}")
        for each in report["suspects"][:_MAX_SUSPECTS]:
            print(f"  {describe(each)}")
        if more := len(report["suspects"][_MAX_SUSPECTS:]):
            print(f"  and {more} more; --json lists them all")
    print(f"{counted(len(report['tested']), 'test')} in {duration(report['seconds'])}")
