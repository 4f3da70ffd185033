"""`kitbuild nightly`, and the command that its Slurm jobs run."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import AsJson, Directory
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user
from kitbuild.core.report import Report, duration

app = typer.Typer()


@app.command()
def nightly(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The builds, as in examples/nightly.yaml.")],
    report: Annotated[
        Optional[Path],
        typer.Option(
            "--report",
            metavar="DIR",
            help="Where to write the report, history and kits; default: out/nightly.",
        ),
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit each build as a Slurm job.")] = False,
    pin: Annotated[
        Optional[list[str]],
        typer.Option(
            "--pin", metavar="BUILD", help="Accept this build's speed: its kit becomes the baseline."
        ),
    ] = None,
    emit: Annotated[
        Optional[str],
        typer.Option("--emit", metavar="KIND", help="Only print a schedule: systemd, github or gitlab."),
    ] = None,
    to: Annotated[
        Optional[Path], typer.Option("--to", metavar="DIR", help="Write the schedule's files here.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check FILE and list its builds.")] = False,
    as_json: AsJson = False,
    directory: Directory = None,
) -> None:
    """Rebuild the kits whose inputs changed, and report failures, changes and slowdowns."""
    from kitbuild.commands.nightly import matrix, night, schedules

    if to and emit is None:
        raise UsageError("--to requires --emit", "For the report's directory, use --report.")
    if dry_run and emit is not None:
        raise UsageError("--emit and --dry-run cannot be used together", "Remove one of them.")
    if pin and (dry_run or emit is not None):
        raise UsageError("--pin is for one real run", "Remove it, or remove --emit and --dry-run.")
    project = common.project_of(context, directory)
    directory = expand_user(report or project / "out" / "nightly")
    plan = matrix.load(file, project)

    def run(reporter: Reporter) -> Report:
        return night.run(plan, directory, reporter, slurm=slurm, pin=pin or ())

    if emit is not None:
        common.report(as_json, lambda _: schedules.emit(emit, plan, directory, slurm=slurm, to=to), _schedule)
    elif dry_run:
        common.report(as_json, lambda _: plan.listing(), _listing)
    else:
        common.report(as_json, run, _summary)


@app.command("nightly-job", hidden=True)
def nightly_job(order: Path) -> None:
    """Run one build of `nightly --slurm` on a compute node."""
    from kitbuild.commands.nightly import slurm

    common.report(False, lambda reporter: slurm.work(order, reporter), lambda report: None)


def _listing(report: Report) -> None:
    reports.table([build["name"], build["command"]] for build in report["builds"])


def _schedule(report: Report) -> None:
    print("\n".join(report["written"] or report["files"].values()).rstrip())


def _summary(report: Report) -> None:
    import msgspec

    from kitbuild.commands.nightly.history import Result

    width = max(len(build["name"]) for build in report["builds"])
    for build in report["builds"]:
        status = "FAILED" if build["status"] == "failed" else build["status"]
        print(f"{status:9}  {build['name']:{width}}  {duration(build['seconds'])}")
        lines = build["failure"]["message"].splitlines()[:4] if build["failure"] else []
        lines += [change["text"] for change in build["changes"]]
        lines += msgspec.convert(build, Result).findings
        lines += [f"image: {build['image']['tag']}"] if build["image"] else []
        for line in lines:
            print(f"{'':13}{line}")
    print(f"{report['summary']}; see {reports.short_path(report['folder'] + '/index.html')}")
