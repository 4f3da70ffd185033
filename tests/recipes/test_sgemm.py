"""The sgemm recipe: real with OpenBLAS, rehearsed with stand-ins for KML and HPCKit."""

import ctypes
import shutil
from pathlib import Path

import pytest

from tests.support import blas_stand_ins as stand_ins
from tests.support import write
from tests.support.blas_stand_ins import KML_LAYOUTS, OFF_KUNPENG
from tests.support.blas_stand_ins.builds import (
    SharingProject,
    checks_of,
    consumers,
    failed,
    files_of,
    missing,
    on_x86,
    options,
    output_of,
    pkg_config,
    rebuilt_elsewhere,
    resolved_options,
    tool,
    without_vendor_parts,
)

RUNNING_CHECKS = {"known answers", "random shapes", "static library, from four threads", "speed"}
OK, BAD_ARGUMENT = 0, 1

PROGRAM = """
#include <sgemm.h>
#include <stdio.h>
int main(void) {
  float a[] = {1, 2, 3, 4}, c[4];
  if (matrix_multiply(a, a, c, 2, 2, 2)) return 1;
  printf("%s %g %g %g %g", sgemm_backend(), c[0], c[1], c[2], c[3]);
}
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sgemm")
    return SharingProject(directory / "my project", directory / "my cache")


@pytest.fixture(scope="module")
def kml(tmp_path_factory):
    return stand_ins.kml(tmp_path_factory.mktemp("my kml"), KML_LAYOUTS["before 2.5"])


@pytest.fixture(scope="module")
def kblas(shared, kml):
    return shared.build(*on_kblas(kml), recipe="sgemm")


@pytest.fixture(scope="module")
def openblas(shared):
    return shared.build(recipe="sgemm")


def on_kblas(kml):
    return [*options(backend="kblas", kml=kml), *OFF_KUNPENG]


def calls_of(report):
    (calls,) = checks_of(report)["random shapes"]["details"]["calls"]
    return calls


def test_kblas_rehearsal_takes_the_threaded_variant(kblas):
    assert set(checks_of(kblas)) == {"library", "the BLAS is Huawei's", *RUNNING_CHECKS}
    assert calls_of(kblas)["file"].startswith("libkblas.so")
    assert stand_ins.variant_of(Path(kblas["kit"], "lib/libkblas.so").read_bytes()) == "lib/kblas/omp"
    assert {"include/sgemm.h", "lib/libsgemm.so", "lib/libsgemm.a"} <= set(kblas["artifacts"])


@pytest.mark.parametrize(
    ("layout", "isa", "directory"),
    [
        ("before 2.5", "sve", "lib/kblas/omp"),
        ("since 2.5", "sve", "lib/sve/kblas/omp"),
        ("since 2.5", "neon", "lib/neon/kblas/omp"),
        ("HPCKit", "sme", "lib/sme/kblas/multi"),
    ],
)
def test_kml_is_found_in_each_layout(tmp_path, layout, isa, directory):
    write(tmp_path, {f"{each}/libkblas.so": "" for each in KML_LAYOUTS[layout]})
    found = resolved_options("sgemm", backend="kblas", kml=tmp_path, kml_isa=isa)
    assert found["kml_lib"] == str(tmp_path / directory)


@pytest.mark.parametrize(("build", "isa"), [("gcc", "sme"), ("bisheng", "matrix")])
def test_kudnn_rehearsal_gives_a_kit_that_outlives_hpckit(project, tmp_path, build, isa):
    hpckit = stand_ins.hpckit(tmp_path / "my opt", build, isa)
    chosen = options(backend="kudnn", hpckit=hpckit, hpckit_build=build)
    report = project.build(*chosen, *OFF_KUNPENG, recipe="sgemm")
    assert calls_of(report)["file"].startswith("libkudnn.so")
    shutil.rmtree(tmp_path / "my opt")
    assert "NN: 3 4 5 9 14 19" in output_of(Path(report["kit"], "tests/check"), "known")
    project.run("verify", report["kit"])


def test_an_exception_of_kudnn_becomes_a_status(project, tmp_path):
    chosen = options(backend="kudnn", hpckit=stand_ins.hpckit(tmp_path), kudnn_threads=-1)
    report = project.build(*chosen, *OFF_KUNPENG, recipe="sgemm", status=6)
    assert "FAILED: KuDNN: a negative number of threads" in report["error"]["excerpt"]
    threads = checks_of(report)["static library, from four threads"]
    assert threads["details"]["status"] == 1
    assert Path(threads["log"]).read_text().count("FAILED: KuDNN") == 1


def test_a_wrong_sgemm_fails_verification(project, tmp_path):
    kml = stand_ins.kml(tmp_path / "kml", ["lib/kblas/omp"])
    stand_ins.spoiler(kml).touch()
    report = project.build(*on_kblas(kml), recipe="sgemm", status=6)
    assert set(failed(report)) >= RUNNING_CHECKS - {"speed"}  # that one samples a few values only
    assert not (project.root / "out").exists() or not list((project.root / "out").iterdir())


def test_a_bypassed_vendor_library_fails_verification(project, tmp_path, kml):
    # Right answers, and the library is still linked and imported.
    loop = """
      for (int j = 0; j < p->n; ++j) for (int i = 0; i < p->m; ++i) {
        float sum = 0, *c = p->c + i + j * p->ldc;
        for (int q = 0; q < p->k; ++q)
          sum += p->a[p->transpose_a ? q + i * p->lda : i + q * p->lda] *
                 p->b[p->transpose_b ? j + q * p->ldb : q + j * p->ldb];
        *c = p->alpha * sum + (p->beta ? p->beta * *c : 0);
      }
      if (p->m < 0) cblas_sgemm(CblasColMajor,"""
    bypass = stand_ins.edited_sources(
        "sgemm", tmp_path / "src", "cblas.c", "cblas_sgemm(CblasColMajor,", loop
    )
    problems = failed(project.build(*on_kblas(kml), *bypass, recipe="sgemm", status=6))
    assert set(problems) == RUNNING_CHECKS - {"speed"}
    assert all(text.startswith("cblas_sgemm of libkblas was never called") for text in problems.values())


def test_another_blas_under_the_name_of_kblas_fails_verification(project, tmp_path):
    kml = stand_ins.kml(tmp_path / "kml", ["lib/kblas/omp"], "-DIMPOSTOR")
    assert set(failed(project.build(*on_kblas(kml), recipe="sgemm", status=6))) == {"the BLAS is Huawei's"}


def test_another_kblas_on_the_library_path_is_not_loaded(kblas, tmp_path):
    other = stand_ins.kml(tmp_path, ["lib"])
    stand_ins.spoiler(other).touch()
    said = output_of(Path(kblas["kit"], "tests/check"), "known", env={"LD_LIBRARY_PATH": str(other / "lib")})
    assert "NN: 3 4 5 9 14 19" in said


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"transa": b"X"}, "transa"),
        ({"transb": b"\0"}, "transb"),
        ({"k": -1}, "m, n or k"),
        ({"lda": 2}, "lda"),
        ({"transb": b"t", "ldb": 1}, "ldb"),
        ({"ldc": 2}, "ldc"),
        ({"a": None}, "A or B"),
        ({"c": None}, "C"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(kblas, change, cause):
    library = ctypes.CDLL(f"{kblas['kit']}/lib/libsgemm.so")
    library.sgemm_error.restype = ctypes.c_char_p
    ones, c = (ctypes.c_float * 6)(*[1] * 6), (ctypes.c_float * 6)(*[7] * 6)
    good = {"transa": b"N", "transb": b"n", "m": 3, "n": 2, "k": 2, "alpha": ctypes.c_float(1)}
    good |= {"a": ones, "lda": 3, "b": ones, "ldb": 2, "beta": ctypes.c_float(0), "c": c, "ldc": 3}

    def call(arguments):
        values = (ctypes.c_char(each) if isinstance(each, bytes) else each for each in arguments.values())
        return library.sgemm_colmajor(*values)

    assert call(good | change) == BAD_ARGUMENT
    assert library.sgemm_error().decode().startswith(f"{cause}: ")
    assert list(c) == [7] * 6
    assert call(good) == OK
    assert list(c) == [2] * 6


def test_two_builds_give_the_same_bytes(kblas, kml, tmp_path):
    assert rebuilt_elsewhere(tmp_path, "sgemm", *on_kblas(kml)) == files_of(kblas)


@without_vendor_parts
@pytest.mark.parametrize(
    ("backend", "wanted"),
    [
        ("kblas", ["kblas.h", "libkblas.so", "Kunpeng BoostKit", "-o kml=PATH"]),
        ("kudnn", ["kudnn.hpp", "libkudnn.so", "libkblas.so", "libkupl.so", "0xd22", "Kunpeng HPCKit"]),
    ],
)
def test_a_host_without_the_vendor_parts_learns_all_that_is_missing(project, backend, wanted):
    said = missing(project.build(*options(backend=backend), recipe="sgemm", status=3))
    assert [text for text in wanted if text not in said] == []


def test_kudnn_asks_for_the_libnuma_that_kupl_links(project):
    wanted = project.run("show", "sgemm", "-o", "backend=kudnn", "--json").json["plan"]["requires"]
    [numa] = [need for need in wanted if need.get("library") == "libnuma.so.1"]
    assert (numa["runtime"], numa["dnf"]) == (True, ["numactl-libs"])


def test_a_host_without_cuda_learns_all_that_is_missing(project, tmp_path):
    said = missing(project.build(*options(backend="cublas", cuda=tmp_path / "no"), recipe="sgemm", status=3))
    assert [text for text in ["cublas_v2.h", "libcublas.so", "CUDA toolkit"] if text not in said] == []


@pytest.mark.real
def test_openblas(shared, openblas):
    assert set(checks_of(openblas)) == {"library", *RUNNING_CHECKS}
    assert calls_of(openblas)["file"] == "libscipy_openblas.so"
    assert checks_of(openblas)["speed"]["figures"]["gflops"] > 0
    assert shared.build(recipe="sgemm")["action"] == "nothing"


@pytest.mark.real
def test_a_program_builds_against_a_moved_kit(openblas, tmp_path):
    kit = Path(shutil.copytree(openblas["kit"], tmp_path / "moved kit", symlinks=True))
    write(tmp_path, {"main.c": PROGRAM})
    programs = consumers(kit, "sgemm", "sgemm::sgemm", tmp_path / "main.c", "-Wall", "-Werror")
    assert list(map(output_of, programs)) == ["openblas 7 10 15 22"] * 2

    (kit / "lib/libsgemm.so").unlink()
    flags = pkg_config(kit, "sgemm", "--cflags", "--libs", "--static")
    output_of("cc", "main.c", *flags, "-o", "static", cwd=tmp_path)
    assert output_of(tmp_path / "static") == "openblas 7 10 15 22"


@pytest.mark.full
@on_x86
def test_openblas_for_aarch64(shared):
    report = shared.build("--target", "aarch64", recipe="sgemm")
    assert "aarch64" in checks_of(report)["library"]["summary"]
    assert calls_of(report)["file"] == "libscipy_openblas.so"


@pytest.mark.full
@on_x86
def test_kblas_rehearsal_for_aarch64_needs_no_waiver(project, tmp_path):
    kml = stand_ins.kml(tmp_path / "kml", ["lib/sve/kblas/multi"], compiler=tool("aarch64-linux-gnu-gcc"))
    report = project.build(*options(backend="kblas", kml=kml), "--target", "aarch64", recipe="sgemm")
    assert calls_of(report)["file"].startswith("libkblas.so")
