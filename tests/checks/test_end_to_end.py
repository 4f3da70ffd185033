import os
import re
import shutil
import sys

import pytest

from tests.support.check_harness import FOREIGN, HOST, PYTHON, make_wheel

SOURCES = {
    "recipes/demo/src/blas.c": "int gemm(int x) { return x + 1; }\n",
    "recipes/demo/src/main.c": """
#include <stdio.h>
int gemm(int);
int main(int n, char **v) { printf("answer %d at 2.5 GFLOPS\\n", n > 1 ? 42 : gemm(41)); }
""",
}
RECIPE = """
options:
  bypass: {default: ""}
sources:
  src: {path: src}
build:
  - run: |
      $CC -shared -fPIC src/blas.c -o libblas.so
      $CC src/main.c -L. -lblas -Wl,-z,now -o main
artifacts:
  - {copy: libblas.so, to: lib}
  - {copy: main, to: tests}
verify:
  - elf: {file: lib/libblas.so, exports: gemm}
  - run: $RUNNER "$OUT/tests/main" $bypass
    expect: \\Aanswer 42
    figures: {gflops: (\\S+) GFLOPS}
    calls: {function: gemm, library: libblas}
"""


@pytest.fixture
def demo(project):
    project.write(SOURCES)
    project.recipe(RECIPE)
    return project


@pytest.mark.parametrize(
    "options",
    [
        pytest.param([], id="native"),
        pytest.param(["--target", FOREIGN], id="qemu", marks=pytest.mark.full),
        pytest.param(["--sandbox"], id="sandbox", marks=pytest.mark.full),
    ],
)
def test_a_moved_kit_proves_its_calls_without_the_cache(demo, tmp_path, options):
    demo.build("--out", tmp_path / "kit", *options)
    moved = (tmp_path / "kit").rename(tmp_path / "moved kit")
    shutil.rmtree(tmp_path / "cache")
    _, ran = demo.run("verify", moved, "--json").json["checks"]
    assert ran["figures"] == {"gflops": 2.5}
    assert ran["details"]["calls"][0]["count"] == 1


def test_the_right_answer_without_the_library_makes_no_kit(demo, tmp_path):
    run = demo.run("build", "demo", "-o", "bypass=yes", "--out", tmp_path / "kit", status=6)
    assert "gemm of libblas was never called" in run.stderr
    assert not (tmp_path / "kit").exists()


@pytest.mark.parametrize("options", [[], pytest.param(["--sandbox"], marks=pytest.mark.full)])
def test_a_venv_step_and_a_wheel_check(project, index, options, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(os.path.realpath(sys.executable)), prepend=os.pathsep)
    make_wheel(index, "tool")
    make_wheel(index, "dependency")
    make_wheel(project.root / "recipes/demo/dist", requires=["dependency"], tag=f"py3-none-linux_{HOST}")
    project.recipe(f"""
        sources:
          dist: {{path: dist}}
        build:
          - venv: {{python: {PYTHON}, install: tool}}
          - run: python -c 'import tool'
        artifacts:
          - {{copy: dist/*.whl}}
        verify:
          - wheel:
              file: "*.whl"
              python: {PYTHON}
              run: python -c 'import demo, dependency; print("imported")'
            expect: ^imported$
    """)
    project.build(*options)
    shutil.rmtree(index)
    project.build("--clean", "--offline", *options)


@pytest.mark.parametrize(
    ("printed", "pattern", "value"),
    [
        ("1.5e+03 GFLOPS", "([0-9.]+) GFLOPS", 1500),
        ("time -2E-3s", "time (-?[0-9.]+)", -0.002),
        ("x -1.5e+03 dB", "(-?[0-9.]+) dB", -1500),
        ("x -1.5e-03 dB", "([-0-9.]+) dB", -0.0015),
        ("sgemm-1.5e3 dB", "([0-9.]+) dB", 1500),
        ("1e3 rows: 7 GFLOPS", "([0-9.]+) GFLOPS", 7),
        ("1.5D+03 GFLOPS", "([0-9.]+) GFLOPS", 1500),
        ("1.5e9", "([0-9.]+)e9", 1.5),
        ("性能-2e3 dB", "([-0-9.]+) dB", -2000),
        ("\\e[32m-2e-3 dB", "([-0-9.]+) dB", -0.002),
        ("running...2e3 GFLOPS", "([0-9.]+) GFLOPS", 2000),
        ("x1.5e3", "x([0-9.]+)", 1500),
        ("x2e+03 GFLOPS", "([0-9.]+) GFLOPS", 2000),
        ("case1e5", "([0-9]+)$", 5),
    ],
)
def test_a_figure_with_an_exponent_is_read_whole(project, printed, pattern, value):
    project.recipe(
        f"build: [run: touch $OUT/f]\nverify: [{{run: 'echo -e \"{printed}\"', figures: {{f: '{pattern}'}}}}]"
    )
    assert project.build()["checks"][0]["figures"] == {"f": value}


@pytest.mark.parametrize(
    ("pattern", "warns"), [("([0-9.]+) G", True), ("t=([0-9.]+)", True), ("t=([0-9.]+),", False)]
)
def test_a_figure_that_is_cut_at_a_separator_gives_a_warning(project, pattern, warns):
    check = f"{{run: 'echo t=1,234.5 G', figures: {{f: '{pattern}'}}}}"
    project.recipe(f"build: [run: touch $OUT/f]\nverify: [{check}]")
    assert ("only a part of a number: t=1,234.5 G" in project.run("build", "demo").stderr) == warns


def test_an_expectation_that_any_output_meets_gives_a_warning(project):
    check = "{run: echo slow, expect: ['', 'fast|', '^(fast)?$', 'slow|fast', '.+']}"
    project.recipe(f"build: [run: touch $OUT/f]\nverify: [{check}]")
    warned = re.findall("the expected '(.*)' seems to match any output", project.run("build", "demo").stderr)
    assert warned == ["", "fast|", "^(fast)?$"]
