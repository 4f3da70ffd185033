"""The real oneDNN: a broken patch, a clean build, a second host, edits to a patch, and a bisection."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks import fleet
from benchmarks.job import HERE, KITBUILD, Cost, measure, report

COMMITS, CULPRIT, EDITED_FILES = 64, 41, 16
UPSTREAM = ["--depth=1", "--branch=v3.7.2", "https://github.com/uxlfoundation/oneDNN.git"]
RECIPE = """\
format: 1
name: onednn
extends: onednn
sources:
  onednn: {{git: "file://{repository}", ref: good}}
"""
PATCH = """\
--- a/src/cpu/{file}
+++ b/src/cpu/{file}
@@ -15,2 +15,3 @@
 *******************************************************************************/
+extern "C" int benchmark_edit() {{ return {value}; }}
\x20
"""


def run(directory: Path, archive: Path | None, edits: int) -> dict[str, list[Cost]]:
    repository = directory / "upstream"
    commits = _make_history(repository, archive)
    series = Path(shutil.copytree(HERE.parent / "patches/onednn", directory / "patches/onednn"))
    with open(series / "series", "a") as file:
        file.write("edit.patch\n")
    (directory / "recipe.yaml").write_text(RECIPE.format(repository=repository))
    flags = ["recipe.yaml", "-o", "blas=openblas", "-o", "scope=matmul"]
    build = ["build", *flags]

    (series / "edit.patch").write_text(PATCH.format(file="matmul/ref_matmul.cpp", value="typo"))
    broken = measure([KITBUILD, *build], directory, status=1)
    assert "typo" in (directory / "output.log").read_text()
    shutil.rmtree(directory / "cache")

    costs, downloads = [], []
    for edit in range(edits + 1):
        (series / "edit.patch").write_text(PATCH.format(file="gemm/gemm.cpp", value=edit))
        built, cost = report(build, directory)
        assert built["mode"] == ("incremental" if edit else "clean")
        costs.append(cost)
        if not edit:
            fleet.configure(directory, directory.with_name("shared"))
            measure([KITBUILD, "push", built["kit"]], directory)
            (directory / "config.yaml").unlink()
            downloads = [_second_host(directory, build) for _ in range(edits)]

    # A search starts after a build has failed.
    measure([KITBUILD, "build", *flags, "--ref", "onednn=main"], directory, status=6)
    ends = ["--in", "onednn", "--good", "good", "--bad", "main"]
    found, search = report(["bisect", *flags, *ends, "--no-confirm"], directory)
    assert found["culprit"]["commit"] == commits[CULPRIT]
    return {
        "a clean build": costs[:1],
        "a broken patch": [broken],
        "a patch edited": costs[1:],
        "a search of 64 commits": [search],
        "a second host": downloads,
    }


def _second_host(first: Path, build: list[str]) -> Cost:
    """It has the project with its lock file, and an empty cache."""
    host = Path(tempfile.mkdtemp(dir=first.parent), "host")
    shutil.copytree(first, host, ignore=shutil.ignore_patterns("cache", "out", "upstream"))
    fleet.configure(host, first.with_name("shared"))
    built, cost = report(build, host)
    assert built["action"] == "download" and not (host / "cache/kitbuild/git").exists()
    return cost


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
        git("clone", "--quiet", *UPSTREAM, ".")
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
