"""`kitbuild compare`."""

from pathlib import Path
from typing import Annotated, Optional

import typer

from kitbuild.cli import common, reports
from kitbuild.cli.common import AsJson, Options, Verbose, Waive
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.core.files import expand_user
from kitbuild.core.report import Report, counted, finished

app = typer.Typer()

_MAX_LINES = {"inputs": 30, "checks": 30}
_MAX_OTHER_LINES = 5


@app.command()
def compare(
    a: Annotated[
        Path, typer.Argument(metavar="A", help="The kit or tarball to compare with, such as the older one.")
    ],
    b: Annotated[Path, typer.Argument(metavar="B", help="The kit in question.")],
    runs: Annotated[
        Optional[int],
        typer.Option(
            "--runs", min=0, help="Time exactly this many rounds. With 0, nothing of the kits runs."
        ),
    ] = None,
    time_limit: Annotated[
        Optional[str],
        typer.Option("--time-limit", metavar="TIME", help="Start no round after this time; default: 2m."),
    ] = None,
    html: Annotated[
        Optional[Path], typer.Option("--html", metavar="FILE", help="Also write the report as one page.")
    ] = None,
    fail_on: Annotated[
        Optional[list[str]],
        typer.Option("--fail-on", metavar="slower|abi|results", help="Exit with 6 if B is worse in this."),
    ] = None,
    options: Options = None,
    waive: Waive = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
) -> None:
    """Show what differs between two kits, and measure which is faster on this host."""
    from kitbuild.commands.compare import comparison, page, rounds

    if runs is not None and time_limit:
        raise UsageError("--runs and --time-limit cannot be used together", "Remove one of them.")
    limits = rounds.Limits(common.seconds("--time-limit", time_limit) or rounds.DEFAULT_SECONDS, runs)
    given = common.pairs("-o", options)
    gates = [gate for text in fail_on or () for gate in text.split(",")]
    if file := html and expand_user(html):
        page.require_writable(file, [a, b])

    def work(reporter: Reporter) -> Report:
        report = comparison.compare([a, b], reporter, limits, options=given, waive=waive or (), fail_on=gates)
        if file:
            page.write(finished(report), file)
        return report

    common.report(as_json, work, _show, verbose)


def _show(report: Report) -> None:
    from kitbuild.commands.compare import wording

    for side in "ab":
        print(f"{side.upper()}: {reports.short_path(report[side]['kit'])}")
    for title, lines in wording.differences(report).items():
        most = _MAX_LINES.get(title, _MAX_OTHER_LINES)
        more = [f"and {len(lines) - most} more; --json lists them all"] if lines[most:] else []
        print("\n  ".join([f"{title}:", *lines[:most], *more]))
    for check in dict.fromkeys(each["check"] for each in report["figures"]):
        figures = [each for each in report["figures"] if each["check"] == check]
        print(f"{check}, {counted(figures[0]['rounds'], 'round')}:")
        rows = [
            [
                each["name"] + (" (lower is better)" if each["better"] == "lower" else ""),
                *(wording.number(each[side]) for side in "ab"),
                *(wording.speedup(each), wording.interval(each), each["verdict"]),
            ]
            for each in figures
        ]
        reports.table([["", "A", "B", "speed-up", "interval", ""], *rows], "  ")
    print(wording.summary(report))
    if any(each["verdict"] == "unclear" and each["speedup"] for each in report["figures"]):
        print("For a clearer result, raise --time-limit or --runs, or use a quieter host.")
    for failure in report["failures"]:
        print(f"FAILED --fail-on {failure}")
