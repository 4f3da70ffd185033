"""Runs the benchmarks and prints Markdown tables. Every ratio compares figures of the same run."""

from __future__ import annotations

import argparse
import functools
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import fleet, onednn, verdicts
from benchmarks.job import KITBUILD, PEERS, Cost, Job, make_upstream, measure

BARE_TYPER = """\
import typer
app = typer.Typer()
@app.command()
def one(name: str) -> None: ...
@app.command()
def two() -> None: ...
app()
"""
STACK_RECIPE = """\
format: 1
name: r{number}
needs: {{{needs}}}
sources:
  src: {{path: src}}
build:
  - run: $CC -shared -fPIC src/a.c -o libr{number}.so
artifacts:
  - {{copy: libr{number}.so, to: lib}}
verify:
  - elf: {{file: lib/libr{number}.so, exports: [f{number}]}}
"""


class Bench:
    def __init__(self, scratch: Path, runs: int, onednn_source: Path | None) -> None:
        self._scratch, self._runs, self._onednn_source = scratch, runs, onednn_source
        self._upstream = functools.cache(lambda files: make_upstream(scratch / f"upstream-{files}", files))

    def peers(self) -> None:
        """30,000 files, with the tools taking turns."""
        tools = ("bash", "kitbuild", *PEERS)
        costs: dict[str, list[tuple[Cost, ...]]] = {tool: [] for tool in tools}
        for _ in range(self._runs):
            for tool in tools:
                job = self._job(tool, 30_000)
                cold, nothing = job.run(), job.run()
                job.set_answer(2)
                costs[tool].append((cold, nothing, job.run(again=True)))
        medians = {tool: [median(each) for each in zip(*runs)] for tool, runs in costs.items()}
        bash = medians["bash"][0].wall
        table(
            [
                "30,000 files",
                "cold",
                "nothing changed",
                "a patch edited",
                "cold / bash cold",
                "edited / bash cold",
            ],
            (
                [tool, *map(seconds, row), ratio(row[0].wall, bash), ratio(row[2].wall, bash)]
                for tool, row in medians.items()
            ),
        )

    def sizes(self) -> None:
        """How the times grow with the tree, and a run with nothing to do beside a bare typer program."""
        rows = []
        for files in (1, 30_000, 300_000):
            colds, edits, nothings, bares = [], [], [], []
            for _ in range(self._runs):
                job = self._job("kitbuild", files)
                colds.append(job.run())
                job.set_answer(2)
                edits.append(job.run())
                for _ in range(5):
                    nothings.append(job.run())
                    bares.append(measure([sys.executable, "-c", BARE_TYPER, "one", "x"], job.directory))
            cold, edit, nothing, bare = map(median, (colds, edits, nothings, bares))
            rows.append(
                [f"{files:,}", *map(seconds, (cold, edit, nothing, bare)), ratio(nothing.wall, bare.wall)]
            )
        table(
            ["files", "cold", "a patch edited", "nothing changed", "bare typer", "nothing / bare typer"], rows
        )

    def patches(self) -> None:
        rows = []
        for count in (2, 20, 200):
            costs = []
            for _ in range(self._runs):
                job = self._job("kitbuild", 30_000, count)
                job.run()
                job.set_answer(2)
                costs.append(job.run())
            rows.append([str(count), seconds(median(costs))])
        table(["patches on 30,000 files", "a patch edited"], rows)

    def stack(self) -> None:
        """50 recipes with nothing to do, beside the lowest one alone. Each needs the two below it."""
        directory = self._scratch / "stack"
        for number in range(50):
            recipe = directory / f"recipes/r{number}"
            (recipe / "src").mkdir(parents=True)
            (recipe / "src/a.c").write_text(f"int f{number}(void) {{ return 0; }}\n")
            needs = ", ".join(f"r{each}: r{each}" for each in range(max(number - 2, 0), number))
            (recipe / "recipe.yaml").write_text(STACK_RECIPE.format(number=number, needs=needs))
        commands = [[KITBUILD, "build", name] for name in ("r0", "r49")]
        measure(commands[1], directory)
        runs = [[measure(command, directory) for command in commands] for _ in range(5 * self._runs)]
        one, fifty = map(median, zip(*runs))
        table(
            ["nothing changed, 1 recipe", "50 recipes", "50 / 1"],
            [[seconds(one), seconds(fifty), ratio(fifty.wall, one.wall)]],
        )

    def output(self) -> None:
        directory = self._scratch / "output"
        directory.mkdir()
        script = f"yes {'x' * 99} | head -c 1000000000 || true"
        (directory / "recipe.yaml").write_text(f"format: 1\nname: loud\nbuild:\n  - run: {script}\n")
        cost = measure([KITBUILD, "build", "recipe.yaml"], directory)
        [log] = directory.glob("cache/kitbuild/work/*/logs/step-*")
        table(
            ["a step prints", "time", "peak memory"],
            [[f"{log.stat().st_size:,} bytes", seconds(cost), f"{cost.megabytes:.0f} MB"]],
        )
        shutil.rmtree(directory)

    def large(self) -> None:
        costs = fleet.large_kit(self._scratch / "large")
        table(
            ["a kit of 2 GB", "time", "peak memory"],
            ([title, seconds(each), f"{each.megabytes:.0f} MB"] for title, each in costs),
        )

    def onednn(self) -> None:
        runs = onednn.run(self._scratch / "onednn", self._onednn_source, self._runs)
        costs = {title: median(each) for title, each in runs.items()}
        clean = costs["a clean build"]
        table(
            ["oneDNN", "time", "share of a clean build"],
            ([title, seconds(cost), f"{cost.wall / clean.wall:.2%}"] for title, cost in costs.items()),
        )

    def compare(self) -> None:
        header = ["program", "compared with", "faster", "slower", "same", "unclear"]
        rows = list(verdicts.rows(self._scratch / "compare"))
        table([*header, "median speed-up", "median rounds", "medians of A"], rows)

    def _job(self, tool: str, files: int, patches: int = 2) -> Job:
        """Directories stay until the end: ext4 makes files slowly for a while after many were deleted."""
        job = Job(tool, Path(tempfile.mkdtemp(dir=self._scratch), tool), self._upstream(files), patches)
        os.sync()  # the last tool's writes are not this one's to wait for
        return job


def median(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs)))


def seconds(cost: Cost) -> str:
    return f"{cost.wall:.2f} s ({cost.cpu:.2f})"


def ratio(one: float, other: float) -> str:
    return f"{one / other:.2f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def main() -> None:
    quick = ["output", "large", "peers", "sizes", "patches", "stack", "compare"]
    parser = argparse.ArgumentParser(prog="make bench BENCH=", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"{', '.join(quick)}, or onednn, which takes a quarter of an hour",
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--onednn-source", type=Path, help="an archive, in place of the git repository")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*quick, "onednn"}:
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    print("Wall seconds, with CPU seconds in brackets.\n")
    with tempfile.TemporaryDirectory(prefix="kitbuild-bench-") as scratch:
        bench = Bench(Path(scratch), arguments.runs, arguments.onednn_source)
        # These two go first: the peak memory of a child starts from that of its parent.
        for name in sorted(arguments.names or quick, key=lambda name: name not in ("output", "large")):
            getattr(bench, name)()


main()
