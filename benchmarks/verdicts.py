"""How often `kitbuild compare` is right on a busy host."""

from __future__ import annotations

import multiprocessing
import os
import random
import shutil
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.job import HERE, KITBUILD, measure, report

SELF_COMPARISONS, SLOWDOWNS = 50, 10  # of each program


def rows(directory: Path) -> Iterator[list[str]]:
    """A row for each program and pair of kits."""
    shutil.copytree(HERE / "programs", directory)
    for program in ("sgemm", "gzip"):
        for kit, work in (("a", 9), ("slow", 10)):
            options = ["-o", f"program={program}", "-o", f"work={work}"]
            measure([KITBUILD, "build", "recipe.yaml", *options, "--out", kit], directory)
        shutil.copytree(directory / "a", directory / "copy", dirs_exist_ok=True)
        # Most comparisons of equal kits run until their time limit, so they get a short one.
        for kit, count, limit in (("copy", SELF_COMPARISONS, "8s"), ("slow", SLOWDOWNS, "2m")):
            with _competing_load():
                command = ["compare", "a", kit, "--time-limit", limit]
                figures = [report(command, directory)[0]["figures"][0] for _ in range(count)]
            found = Counter(each["verdict"] for each in figures)
            yield [
                *(program, "itself" if kit == "copy" else "10% slower"),
                *(str(found[each]) for each in ("faster", "slower", "same", "unclear")),
                f"{statistics.median(each['speedup'] for each in figures):.3f}",
                f"{statistics.median(each['rounds'] for each in figures):.0f}",
                f"{min(each['a'] for each in figures):.3g} to {max(each['a'] for each in figures):.3g}",
            ]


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
