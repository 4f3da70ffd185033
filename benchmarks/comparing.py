"""How often `kitbuild compare` is right on a busy host, and how long `kitbuild bisect` takes on oneDNN."""

from __future__ import annotations

import json
import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.job import HERE, KITBUILD, Cost, measure

SELF_COMPARISONS, SLOWDOWNS = 50, 10  # of each program
COMMITS, CULPRIT, EDITED_FILES = 64, 41, 16
ONEDNN = ["--depth=1", "--branch=v3.7.2", "https://github.com/uxlfoundation/oneDNN.git"]


def verdicts(directory: Path) -> Iterator[list[str]]:
    """A row for each program and pair of kits."""
    shutil.copytree(HERE / "verdicts", directory)
    for program in ("sgemm", "gzip"):
        for kit, work in (("a", 9), ("slow", 10)):
            options = ["-o", f"program={program}", "-o", f"work={work}"]
            measure([KITBUILD, "build", "recipe.yaml", *options, "--out", kit], directory)
        shutil.copytree(directory / "a", directory / "copy", dirs_exist_ok=True)
        # Most comparisons of equal kits run until their time limit, so they get a short one.
        for kit, count, limit in (("copy", SELF_COMPARISONS, "8s"), ("slow", SLOWDOWNS, "2m")):
            with _competing_load():
                command = ["compare", "a", kit, "--time-limit", limit]
                figures = [_report(command, directory)[0]["figures"][0] for _ in range(count)]
            found = Counter(each["verdict"] for each in figures)
            yield [
                *(program, "itself" if kit == "copy" else "10% slower"),
                *(str(found[each]) for each in ("faster", "slower", "same", "unclear")),
                f"{statistics.median(each['speedup'] for each in figures):.3f}",
                f"{statistics.median(each['rounds'] for each in figures):.0f}",
                f"{min(each['a'] for each in figures):.3g} to {max(each['a'] for each in figures):.3g}",
            ]


def bisection(directory: Path, archive: Path | None) -> tuple[Cost, Cost]:
    """A clean build of the good end, and the search after a build of the bad end has failed."""
    repository = directory / "onednn"
    commits = _make_history(repository, archive)
    flags = ["onednn", "-o", "blas=openblas", "-o", "scope=matmul", "--source", f"onednn=file://{repository}"]
    clean = measure([KITBUILD, "build", *flags, "--ref", "onednn=good"], directory)
    measure([KITBUILD, "build", *flags, "--ref", "onednn=main"], directory, status=6)
    ends = ["--in", "onednn", "--good", "good", "--bad", "main"]
    report, search = _report(["bisect", *flags, *ends, "--no-confirm"], directory)
    assert report["culprit"]["commit"] == commits[CULPRIT]
    return clean, search


def _report(arguments: list[str], directory: Path) -> tuple[Any, Cost]:
    cost = measure(["sh", "-c", '"$@" --json > report.json', "sh", KITBUILD, *arguments], directory)
    return json.loads((directory / "report.json").read_text()), cost


@contextmanager
def _competing_load() -> Iterator[None]:
    workers = [multiprocessing.Process(target=_work_in_bursts, daemon=True) for _ in os.sched_getaffinity(0)]
    for worker in workers:
        worker.start()
    try:
        yield
    finally:
        for worker in workers:
            worker.terminate()


def _work_in_bursts() -> None:
    """Copies memory half of the time, in bursts of two seconds on average."""
    data = bytearray(1 << 24)
    while True:
        end = time.monotonic() + random.expovariate(1 / 2)
        while time.monotonic() < end:
            bytes(data)
        time.sleep(random.expovariate(1 / 2))


def _make_history(repository: Path, archive: Path | None) -> list[str]:
    """Each commit adds a function to a source file. One also doubles the result of every float product."""

    def git(*arguments: str) -> str:
        identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=repository, text=True).strip()

    def commit(subject: str) -> str:
        git("add", "--all", "--force")
        git("commit", "--quiet", "--message", subject)
        return git("rev-parse", "HEAD")

    repository.mkdir(parents=True)
    if archive:
        subprocess.run(["tar", "-xf", archive.resolve(), "--strip-components=1"], cwd=repository, check=True)
    else:
        git("clone", "--quiet", *ONEDNN, ".")
        shutil.rmtree(repository / ".git")
    git("init", "--quiet", "--initial-branch=main")
    commits = [commit("oneDNN")]
    git("tag", "good")
    sources = sorted([*repository.glob("src/common/*.cpp"), *repository.glob("src/cpu/*.cpp")])
    edited = sources[:: len(sources) // EDITED_FILES][:EDITED_FILES]
    for number in range(1, COMMITS + 1):
        with open(edited[number % EDITED_FILES], "a") as file:
            file.write(f'extern "C" int change_{number}() {{ return {number}; }}\n')
        if number == CULPRIT:
            gemm = repository / "src/cpu/gemm/gemm.cpp"
            gemm.write_text(gemm.read_text().replace("*M, *N, *K, *alpha", "*M, *N, *K, 2 * *alpha"))
        commits.append(commit(f"Change {number}"))
    return commits
