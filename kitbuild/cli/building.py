"""Commands that build a kit or inspect a build."""

import shutil
import sys
from pathlib import Path
from typing import Annotated, Any, Optional

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import (
    AsJson,
    Directory,
    Env,
    Jobs,
    Locked,
    NoCcache,
    Offline,
    Options,
    Out,
    Patches,
    RecipeName,
    RecipeNames,
    Refs,
    Sandbox,
    Sources,
    Target,
    Use,
    Verbose,
    Waive,
)
from kitbuild.core.report import Report

app = typer.Typer()

StepName = Annotated[Optional[str], typer.Argument(metavar="[STEP]", help="A step's name or number.")]


@app.command()
def build(
    context: typer.Context,
    recipes: RecipeNames,
    options: Options = None,
    out: Out = None,
    sources: Sources = None,
    refs: Refs = None,
    patches: Patches = None,
    env: Env = None,
    use: Use = None,
    jobs: Jobs = None,
    target: Target = None,
    clean: Annotated[bool, typer.Option("--clean", help="Start in an empty work directory.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Reuse the work directory even if inputs changed.")
    ] = False,
    offline: Offline = False,
    locked: Locked = False,
    sandbox: Sandbox = False,
    waive: Waive = None,
    bundle: Annotated[
        Optional[Path], typer.Option("--bundle", metavar="FILE", help="Use the downloads in this bundle.")
    ] = None,
    no_ccache: NoCcache = False,
    push: Annotated[
        bool, typer.Option("--push", help="Build exactly, then sign the kits and put them in a shared cache.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would run, and why.")] = False,
    verbose: Verbose = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Fetch, patch, build and verify recipes, after the recipes that they need."""
    from kitbuild.commands.build import build

    request = common.request_of(
        context,
        recipes[0],
        options,
        sources,
        refs,
        directory,
        patches,
        env,
        use,
        also=recipes[1:],
        out=out,
        jobs=jobs,
        target=target,
        clean=clean,
        resume=resume,
        offline=offline,
        locked=locked,
        sandbox=sandbox,
        waive=waive,
        bundle=bundle,
        ccache=not no_ccache,
        push=push,
    )
    context.obj.resume = request.command()
    show = reports.dry_run if dry_run else reports.build
    common.report(as_json, lambda reporter: build(request, reporter, dry_run=dry_run), show, verbose)


@app.command()
def repro(
    context: typer.Context,
    recipe: RecipeName,
    options: Options = None,
    sources: Sources = None,
    refs: Refs = None,
    patches: Patches = None,
    env: Env = None,
    use: Use = None,
    jobs: Jobs = None,
    target: Target = None,
    offline: Offline = False,
    locked: Locked = False,
    sandbox: Sandbox = False,
    waive: Waive = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Run two clean builds in different directories and conditions, and compare the kits."""
    from kitbuild.commands.repro import reproduce

    more = {"jobs": jobs, "target": target, "offline": offline, "locked": locked, "sandbox": sandbox}
    request = common.request_of(
        context, recipe, options, sources, refs, directory, patches, env, use, waive=waive, **more
    )
    common.report(
        as_json,
        lambda reporter: reproduce(request, reporter),
        lambda report: print(f"{report['recipe']}: all {report['files']} files are identical in two builds"),
        verbose,
    )


@app.command()
def why(
    context: typer.Context,
    recipes: RecipeNames,
    options: Options = None,
    out: Out = None,
    sources: Sources = None,
    refs: Refs = None,
    patches: Patches = None,
    env: Env = None,
    use: Use = None,
    target: Target = None,
    locked: Locked = False,
    sandbox: Sandbox = False,
    waive: Waive = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Show what a build would run again, and why."""
    from kitbuild.commands.build import build

    more = {"out": out, "target": target, "locked": locked, "sandbox": sandbox, "waive": waive}
    request = common.request_of(
        context, recipes[0], options, sources, refs, directory, patches, env, use, also=recipes[1:], **more
    )
    common.report(as_json, lambda reporter: build(request, reporter, dry_run=True), reports.dry_run)


@app.command()
def doctor(
    context: typer.Context,
    recipe: Annotated[
        Optional[str], typer.Argument(metavar="[RECIPE]", help="A recipe's name or path.")
    ] = None,
    options: Options = None,
    env: Env = None,
    use: Use = None,
    target: Target = None,
    sandbox: Sandbox = False,
    waive: Waive = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """List what this host lacks for a recipe, and the command that installs it."""
    from kitbuild.commands.doctor import doctor

    more: dict[str, Any] = {"target": target, "sandbox": sandbox, "waive": waive}
    request = (
        common.request_of(context, recipe, options, directory=directory, env=env, use=use, **more)
        if recipe
        else None
    )
    common.report(as_json, lambda reporter: doctor(request, reporter), reports.doctor)


@app.command()
def logs(
    context: typer.Context,
    recipe: RecipeName,
    step: StepName = None,
    options: Options = None,
    use: Use = None,
    target: Target = None,
    listing: Annotated[bool, typer.Option("--list", help="List the logs instead.")] = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Print the log of a step or check; by default, of the one that failed or ran last."""
    from kitbuild.commands.logs import logs

    request = common.request_of(context, recipe, options, directory=directory, use=use, target=target)

    def show(report: Report) -> None:
        if listing:
            reports.table([each["name"], each["path"]] for each in report["logs"])
            return
        print(f"log: {report['log']}", file=sys.stderr)
        with open(report["log"], "rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)

    common.report(as_json, lambda reporter: logs(request, step), show)


@app.command()
def shell(
    context: typer.Context,
    recipe: RecipeName,
    step: StepName = None,
    options: Options = None,
    env: Env = None,
    use: Use = None,
    target: Target = None,
    command: Annotated[
        Optional[str],
        typer.Option("-c", "--command", metavar="SCRIPT", help="Run this script, not a prompt."),
    ] = None,
    directory: Directory = None,
) -> None:
    """Open bash in a step's directory and environment; by default, the unfinished step's."""
    from kitbuild.commands.shell import shell
    from kitbuild.core.events import Reporter

    request = common.request_of(
        context, recipe, options, directory=directory, env=env, use=use, target=target
    )
    reporter = Reporter(lambda event: print(event.text, file=sys.stderr))
    raise typer.Exit(shell(request, reporter, step, command))


@app.command()
def verify(
    kit: common.KitPath,
    options: Options = None,
    waive: Waive = None,
    signed: common.Signed = False,
    signer: common.Signer = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
) -> None:
    """Compare a kit's files with its manifest, then run its checks on this host."""
    from kitbuild.commands.verify import verify

    given, required = common.pairs("-o", options), common.required_signer(signed, signer)
    common.report(
        as_json,
        lambda reporter: verify(kit, reporter, given, waive or (), required),
        reports.verified,
        verbose,
    )


@app.command()
def audit(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A kit, another directory, or a wheel.")],
    as_json: AsJson = False,
) -> None:
    """Report what would keep these files from working on another host. Nothing is changed or run."""
    from kitbuild.commands.audit import audit

    common.report(as_json, lambda reporter: audit(path), reports.audit)


@app.command()
def lock(
    context: typer.Context,
    recipes: Annotated[
        Optional[list[str]], typer.Argument(metavar="[RECIPE]...", help="Default: the project's recipes.")
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Resolve the refs again, and show which pins changed.")
    ] = False,
    only: Annotated[
        Optional[list[str]], typer.Option("--only", metavar="SOURCE", help="Update only this source.")
    ] = None,
    options: Options = None,
    use: Use = None,
    target: Target = None,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Pin sources in kitbuild.lock without building."""
    from kitbuild.commands import lock

    request = common.request_of(context, "", options, directory=directory, use=use, target=target)
    common.report(
        as_json,
        lambda reporter: lock.lock(request, recipes or (), reporter, update=update, only=only or ()),
        reports.pins,
    )
