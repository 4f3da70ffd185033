"""Rehearsals: the adapter, oneDNN, the Arm Compute Library, KDNN and BiSheng are miniatures."""

import os
import resource
import shutil
from pathlib import Path

import pytest

from tests.support import miniatures, write
from tests.support.blas_stand_ins.builds import (
    SharingProject,
    checks_of,
    consumers,
    failed,
    files_of,
    missing,
    options,
    output_of,
)
from tests.support.miniatures import edit, waive

RECIPE = "onednn-kdnn"
SUITE = "vendor's suite"
CASES = [
    "./benchdnn --matmul -v5 --batch=../../../../llt/inputs/shapes",
    "",
    *(f"./benchdnn --matmul -v5 {m}x4:4x4" for m in range(2, 402)),
]
PROGRAM = """
#include <cstdio>
#include <oneapi/dnnl/dnnl.h>
int main() {
  float a[] = {1, 2, 3, 4}, c[4];
  const char *name = dnnl_matmul_primitive_desc_create(a, a, c, 2, 2, 2);
  std::printf("%s %g %g %g %g", name, c[0], c[1], c[2], c[3]);
}
"""


class Rehearsal:
    def __init__(self, directory, cases=CASES, **changes):
        self.kdnn = miniatures.kdnn(directory / "kdnn")
        self.adapter = miniatures.adapter(directory, self.kdnn, cases, **changes)
        self.project = SharingProject(directory / "my project", directory / "cache")

    def build(self, *args, status=0, **chosen):
        given = ["--source", f"adapter=file://{self.adapter}", *options(kdnn=self.kdnn, **chosen), *args]
        given += waive("arch", "cpu", "rpm", "open_files", "disk_gb")
        return self.project.build(*given, recipe=RECIPE, status=status, env=miniatures.with_cmake())


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    rehearsal = Rehearsal(tmp_path_factory.mktemp("onednn-kdnn"))
    return rehearsal, rehearsal.build("-j", 3)


@pytest.mark.skipif(os.path.exists("/usr/local/kdnn"), reason="this host has KDNN")
def test_a_host_without_the_vendors_parts_is_told_all_of_them(project, tmp_path):
    chosen = options(compiler="clang", bisheng=tmp_path / "none")
    lacking = missing(project.build(*chosen, recipe=RECIPE, status=3))
    for text in ("boostcore-kdnn", "gitcode.com/boostkit/boostsra", "libkdnn.so", "BiShengCompiler-4.2.0"):
        assert text in lacking
    assert not (tmp_path / "cache/git").exists()


def test_a_distributions_clang_is_refused(project, tmp_path):
    other = miniatures.bisheng(tmp_path / "llvm", "Debian clang version 14.0.6")
    error = project.build(*options(compiler="clang", bisheng=other), recipe=RECIPE, status=3)["error"]
    assert any("Debian clang version" in each["found"] for each in error["missing"])


@pytest.mark.full
def test_the_kit(built):
    report = built[1]
    assert {name for name in files_of(report) if not name.startswith("tests/")} == {
        *("include/oneapi/dnnl/dnnl.h", "include/oneapi/dnnl/dnnl_config.h"),
        *("lib/libdnnl.so", "lib/libdnnl.so.3", "lib/libdnnl.so.3.4"),
        *("lib/libarm_compute.so", "lib/libarm_compute_graph.so"),
        *(
            "lib/pkgconfig/dnnl.pc",
            "lib/cmake/dnnl/dnnl-config.cmake",
            "lib/cmake/dnnl/dnnl-config-version.cmake",
        ),
    }
    checks = checks_of(report)
    assert checks["matmul on KDNN"]["details"]["implementations"] == {"kdnn": 1}
    assert checks["matmul on KDNN"]["details"]["calls"][0]["count"] == 1
    assert checks["speed"]["figures"]["gflops"] > 0
    assert len(checks["matmul speed"]["figures"]) == 7
    assert SUITE not in checks
    limit = min(262144, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    said = Path(report["steps"][1]["log"]).read_text().partition("\n")[0]
    assert said.startswith("jobs: 3, open files: ") and int(said.split()[-1]) >= limit


@pytest.mark.full
def test_a_moved_kit_finds_its_libraries_with_no_variables(built, tmp_path):
    rehearsal, report = built
    kit = shutil.copytree(report["kit"], tmp_path / "moved kit", symlinks=True)
    loaded = output_of("ldd", kit / "tests/oneDNN-open/build/tests/benchdnn/benchdnn")
    assert f"libdnnl.so.3 => {kit}/" in loaded and f"libarm_compute.so => {kit}/" in loaded
    assert f"libkdnn.so => {rehearsal.kdnn}/lib/sve/omp/" in loaded
    rehearsal.project.run("verify", kit, *waive("cpu"))


@pytest.mark.full
def test_a_program_builds_against_a_moved_kit(built, tmp_path):
    kit = shutil.copytree(built[1]["kit"], tmp_path / "moved kit", symlinks=True)
    programs = consumers(kit, "dnnl", "DNNL::dnnl", write(tmp_path, {"main.cc": PROGRAM}) / "main.cc")
    assert list(map(output_of, programs)) == ["kdnn 7 10 15 22"] * 2


@pytest.mark.full
@pytest.mark.parametrize(("suite", "commands"), [("sample", 134), ("full", 401)])
def test_choosing_the_suite_compiles_nothing(built, suite, commands):
    report = built[0].build(suite=suite)
    assert (report["action"], report["steps"]) == ("collect", [])
    assert f"Success: {commands} | Failed: 0 | Timeout: 0" in checks_of(report)[SUITE]["summary"]


@pytest.mark.full
def test_a_wrong_kdnn_fails_although_the_suite_exits_0(tmp_path):
    rehearsal = Rehearsal(tmp_path)
    write(rehearsal.kdnn, {"spoiled": ""})
    report = rehearsal.build(suite="sample", status=6)
    assert set(failed(report)) == {"matmul speed", "matmul on KDNN", "matmul shapes", "convolution", SUITE}
    assert "Success: 0 | Failed: 134 | Timeout: 0" in failed(report)[SUITE]
    assert checks_of(report)[SUITE]["details"]["status"] == 0


@pytest.mark.full
@pytest.mark.parametrize(
    ("cases", "timeout", "problem"),
    [
        (["./benchdnn 8x8:8x8", "./benchdnn crash"], "1h", "Success: 1 | Failed: 0 | Timeout: 1"),
        (["./benchdnn unsupported"], "1h", "commands in which a case passed"),
        (["sleep 600"], "2s", "ran past its timeout"),
    ],
)
def test_a_suite_that_crashes_skips_or_hangs_fails(tmp_path, cases, timeout, problem):
    problems = failed(Rehearsal(tmp_path, cases).build(suite="full", suite_timeout=timeout, status=6))
    assert list(problems) == [SUITE] and problem in problems[SUITE]


@pytest.mark.full
def test_static_kdnn_with_bisheng(built, tmp_path):
    report = built[0].build(
        static_kdnn="on", compiler="clang", bisheng=miniatures.bisheng(tmp_path / "bisheng")
    )
    assert checks_of(report)["compiled by clang"]["summary"] == "clang version 17.0.6"
    assert checks_of(report)["KDNN is linked in"]["passed"]
    assert "lib/libomp.so" in files_of(report)


@pytest.mark.full
def test_a_toolsets_kit_runs_with_no_variables(built, tmp_path):
    toolset = miniatures.toolset(tmp_path / "toolset")
    kit = Path(built[0].build(compiler="gcc-toolset-12", toolset=toolset)["kit"])
    benchdnn = kit / "tests/oneDNN-open/build/tests/benchdnn/benchdnn"
    assert f"libstdc++.so.6 => {toolset}/lib64/" in output_of("ldd", benchdnn)
    assert "passed:1" in output_of(benchdnn, "8x8:8x8")


@pytest.mark.full
def test_an_adapter_that_needs_kml_says_so_before_it_compiles(tmp_path):
    def needs_kml(repository, onednn):
        write(onednn, {"cmake/FindKDNN.cmake": "find_path(BLAS_INCLUDE kblas.h PATHS ENV KML_ROOT_DIR)\n"})

    rehearsal, kml = Rehearsal(tmp_path, change=needs_kml), tmp_path / "kml"
    error = rehearsal.build(status=1)["error"]
    assert error["step"] != "compile" and "-o kml=" in error["excerpt"][0]
    write(kml, dict.fromkeys(["include/kblas.h", "lib/kblas/omp/libkblas.so", "lib/libkfft_omp.so"], ""))
    lacking = [each["wanted"] for each in rehearsal.build(kml=kml, status=3)["error"]["missing"]]
    assert [os.path.basename(path) for path in lacking] == ["libkvml.so", "libkm.so"]
    write(tmp_path, dict.fromkeys(lacking, ""))
    assert [step["name"] for step in rehearsal.build(kml=kml)["steps"]] == [
        "compile",
        "run paths",
        "package files",
    ]


@pytest.mark.full
def test_options_that_the_script_ignores_fail_verification(tmp_path):
    def older_script(repository, onednn):
        edit(repository / "build.sh", "--use_static_kdnn=*", "--static=*")
        edit(repository / "build.sh", "--compiler=clang", "--compiler=bisheng")

    chosen = {"static_kdnn": "on", "compiler": "clang", "bisheng": miniatures.bisheng(tmp_path / "bisheng")}
    report = Rehearsal(tmp_path, change=older_script).build(status=6, **chosen)
    assert set(failed(report)) == {"KDNN is linked in", "compiled by clang"}


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "problem"),
    [("gemm:acl", "no implementation that matches '^kdnn' ran a passed case"), ("kdnn", "was never called")],
)
def test_right_results_without_kdnn_fail_verification(tmp_path, name, problem):
    def bypass(repository, onednn):
        edit(onednn / "src/matmul.cpp", "m > 1", "m == 5")
        edit(onednn / "src/matmul.cpp", "gemm:acl", name)

    problems = failed(Rehearsal(tmp_path, change=bypass).build(status=6))
    assert list(problems) == ["matmul on KDNN"] and problem in problems["matmul on KDNN"]
