"""The eigen-kblas recipe on TensorFlow's real headers: with OpenBLAS, and rehearsed with a stand-in KML."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, write
from tests.support import blas_stand_ins as stand_ins
from tests.support.blas_stand_ins import KML_LAYOUTS, OFF_KUNPENG
from tests.support.blas_stand_ins.builds import (
    SharingProject,
    checks_of,
    consumers,
    copy_of_recipe,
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

RECIPE = "eigen-kblas"
OPENBLAS = options(blas="openblas")
HEADER = "tsl/framework/contraction/eigen_contraction_kernel.h"
FLOAT_CHECKS = {"float", "float on a thread pool", "headers"}
MACROS = ["-DTENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL", "-DTENSORFLOW_USE_MKLDNN_CONTRACTION_KERNEL_KML"]

C_PROGRAM = """
#include <eigen_kblas.h>
#include <stdio.h>
int main(void) {
  float a[] = {1, 2, 3, 4}, c[4];
  if (eigen_kblas_contract(NULL, EIGEN_KBLAS_ROW_MAJOR, 0, 0, 2, 2, 2, a, a, c)) return 1;
  printf("%g %g %g %g", c[0], c[1], c[2], c[3]);
}
"""
TENSOR_PROGRAM = """
#include <eigen_kblas_tensor.h>
#include <cstdio>
int main() {
  Eigen::Tensor<float, 3> a(2, 3, 4);
  Eigen::Tensor<float, 2> b(4, 5);
  const Eigen::array<Eigen::IndexPair<int>, 1> over = {{{2, 0}}};
  const Eigen::Tensor<float, 3> c = a.setConstant(2).contract(b.setConstant(3), over);
  std::printf("%g %g", c(0, 0, 0), c(1, 2, 4));
}
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    directory = tmp_path_factory.mktemp("eigen")
    return SharingProject(directory / "my project", directory / "my cache")


@pytest.fixture(scope="module")
def openblas(shared):
    return shared.build(*OPENBLAS, recipe=RECIPE)


@pytest.fixture(scope="module")
def kml(tmp_path_factory):
    return stand_ins.kml(tmp_path_factory.mktemp("my kml"), KML_LAYOUTS["since 2.5"])


@pytest.fixture(scope="module")
def kblas(shared, kml):
    return shared.build(*options(kml=kml), *OFF_KUNPENG, recipe=RECIPE)


@pytest.fixture
def spoiled(kblas, kml):
    stand_ins.spoiler(kml).touch()
    yield Path(kblas["kit"])
    stand_ins.spoiler(kml).unlink()


@pytest.fixture(scope="module")
def moved_kit(openblas, tmp_path_factory):
    return Path(shutil.copytree(openblas["kit"], tmp_path_factory.mktemp("moved") / "a kit", symlinks=True))


def blas_files(report):
    return {checks_of(report)[name]["details"]["calls"][0]["file"] for name in FLOAT_CHECKS}


@without_vendor_parts
def test_a_host_without_kml_learns_all_that_is_missing(project):
    said = missing(project.build(recipe=RECIPE, status=3))
    wanted = ["kblas.h", "libkblas.so", "Kunpeng BoostKit", "-o blas=openblas", "-o kml=PATH"]
    assert [text for text in wanted if text not in said] == []
    assert not (project.root / "kitbuild.lock").exists()


@pytest.mark.parametrize(
    ("layout", "isa", "directory"),
    [
        ("before 2.5", "sve", "lib/kblas/locking"),
        ("since 2.5", "sve", "lib/sve/kblas/locking"),
        ("since 2.5", "neon", "lib/neon/kblas/locking"),
        ("HPCKit", "sve", "lib/sve/kblas/multi"),
        ("HPCKit", "sme", "lib/sme/kblas/multi"),
    ],
)
@pytest.mark.parametrize("recipe", [RECIPE, "tensorflow-kblas-op"])
def test_kml_is_found_in_each_layout(tmp_path, recipe, layout, isa, directory):
    write(tmp_path, {f"{each}/libkblas.so": "" for each in KML_LAYOUTS[layout]})
    assert resolved_options(recipe, kml=tmp_path, kml_isa=isa)["kml_lib"] == str(tmp_path / directory)


def test_the_variant_without_locks_is_never_taken(project, tmp_path):
    kml = write(tmp_path / "kml", {"include/kblas.h": "", "lib/kblas/nolocking/libkblas.so": ""})
    assert "-o kml_lib=PATH" in missing(
        project.build(*options(kml=kml), *OFF_KUNPENG, recipe=RECIPE, status=3)
    )


@pytest.mark.real
def test_openblas(openblas):
    checks = checks_of(openblas)
    assert set(checks) == {"library", "int8", "speed", *FLOAT_CHECKS}
    assert blas_files(openblas) == {"libscipy_openblas.so"}
    assert min(checks["speed"]["figures"][name] for name in ("gflops", "stock_gflops")) > 0
    assert f"(-O2 {' '.join(MACROS)}, libscipy_openblas)" in checks["speed"]["summary"]
    assert checks["speed"]["summary"].endswith("GFLOPS (-O2)")


@pytest.mark.real
def test_a_second_run_does_nothing(shared, openblas):
    again = shared.build(*OPENBLAS, "--offline", recipe=RECIPE)
    assert (again["action"], again["steps"], again["key"]) == ("nothing", [], openblas["key"])


@pytest.mark.real
def test_a_moved_kit_verifies_with_the_cache_and_the_first_kit_gone(project, shared, moved_kit):
    directory = shared.root.parent
    hidden = directory.rename(directory.with_name("hidden"))
    try:
        report = project.run("verify", moved_kit, "--json").json
    finally:
        hidden.rename(directory)
    assert blas_files(report) == {"libscipy_openblas.so"}


@pytest.mark.real
def test_both_names_of_the_header_are_patched_and_the_licences_travel(moved_kit):
    for directory in ("include", "include/tensorflow"):
        assert "cblas_sgemm(" in (moved_kit / directory / HEADER).read_text()
    texts = {file.name: file.read_bytes() for file in (moved_kit / "licenses").rglob("*") if file.is_file()}
    assert b"Mozilla Public License" in texts["THIRD_PARTY_NOTICES.txt"]
    assert b"Apache License" in texts["LICENSE"]
    assert b"OpenBLAS" in texts["LICENSE.txt"]


@pytest.mark.real
def test_a_c_program_builds_with_pkg_config_and_cmake(moved_kit, tmp_path):
    write(tmp_path, {"main.c": C_PROGRAM})
    strict = ["-std=c99", "-Wall", "-Werror"]
    programs = consumers(moved_kit, RECIPE, "eigen-kblas::eigen-kblas", tmp_path / "main.c", *strict)
    assert list(map(output_of, programs)) == ["7 10 15 22"] * 2


@pytest.mark.real
def test_a_tensor_program_builds_with_cmake(moved_kit, tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.16)
        project(outside CXX)
        find_package(eigen-kblas REQUIRED)
        add_executable(main main.cc)
        target_link_libraries(main eigen-kblas::eigen-kblas)
    """
    write(tmp_path, {"main.cc": TENSOR_PROGRAM, "CMakeLists.txt": lists})
    output_of(tool("cmake"), "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={moved_kit}", cwd=tmp_path)
    output_of(tool("cmake"), "--build", "build", cwd=tmp_path)
    assert output_of(tmp_path / "build/main") == "24 24"
    assert "U scipy_cblas_sgemm" in output_of("nm", "-D", tmp_path / "build/main")


@pytest.mark.real
def test_a_tensor_program_built_with_pkg_config_uses_the_blas_until_switched_off(spoiled, tmp_path):
    write(tmp_path, {"main.cc": TENSOR_PROGRAM})
    output_of(
        "c++", "main.cc", *pkg_config(spoiled, RECIPE, "--cflags", "--libs"), "-o", "main", cwd=tmp_path
    )
    assert output_of(tmp_path / "main") == "25 24"
    assert output_of(tmp_path / "main", env={"TENSORFLOW_USE_CUSTOM_CONTRACTION_KERNEL": "0"}) == "24 24"


@pytest.mark.real
@pytest.mark.parametrize(
    ("flags", "message"),
    [(MACROS[:1], "macros are missing"), ([*MACROS, "-include", "stock.h"], "An unpatched")],
)
def test_a_mistake_that_would_avoid_the_blas_does_not_compile(moved_kit, tmp_path, flags, message):
    stock = "#define TENSORFLOW_TSL_FRAMEWORK_CONTRACTION_EIGEN_CONTRACTION_KERNEL_H_\n"
    write(tmp_path, {"main.cc": "#include <eigen_kblas_tensor.h>\n", "stock.h": stock})
    command = ["c++", "-fsyntax-only", *flags, f"-I{moved_kit}/include", "main.cc"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert message in done.stderr


@pytest.mark.real
def test_the_c_interface_on_empty_and_bad_sizes(moved_kit):
    library = ctypes.CDLL(str(moved_kit / "lib/libeigen_kblas.so"))
    a, c = (ctypes.c_float * 4)(1, 2, 3, 4), (ctypes.c_float * 4)(7, 7, 7, 7)

    def contract(layout, m, n, k, operand=a):
        return library.eigen_kblas_contract(None, layout, 0, 0, m, n, k, operand, operand, c)

    assert [contract(0, -1, 2, 2), contract(2, 2, 2, 2), contract(0, 2, 2, 2, None)] == [1, 1, 1]
    assert (contract(0, 0, 2, 2), list(c)) == (0, [7, 7, 7, 7])
    assert (contract(0, 2, 2, 0, None), list(c)) == (0, [0, 0, 0, 0])
    assert library.eigen_kblas_pool_create(0) == 0


@pytest.mark.real
def test_kblas_rehearsal(kblas):
    assert "the BLAS is Huawei's" in checks_of(kblas)
    assert blas_files(kblas) == {"libkblas.so.1.2"}
    assert stand_ins.variant_of(Path(kblas["kit"], "lib/libkblas.so").read_bytes()) == "lib/sve/kblas/locking"


@pytest.mark.real
def test_a_wrong_sgemm_fails_the_checks(project, spoiled):
    report = project.run("verify", spoiled, "--json", status=6).json
    assert set(failed(report)) == {"speed", *FLOAT_CHECKS}


@pytest.mark.full
@on_x86  # on Arm, the int8 code does not even compile without the macro
def test_without_the_kml_macro_the_answers_are_right_and_the_checks_fail(shared, tmp_path):
    recipe = copy_of_recipe(RECIPE, tmp_path / "recipes", "_KERNEL_KML:", "_KERNEL_KLM:", "eigen-contraction")
    project = SharingProject(tmp_path / "project", shared.home)
    problems = failed(project.build(*OPENBLAS, recipe=recipe, status=6))
    assert "does not import scipy_cblas_sgemm" in problems["library"]
    for name in FLOAT_CHECKS:
        assert problems[name].startswith("scipy_cblas_sgemm of libscipy_openblas was never called")


@pytest.mark.full
def test_the_guides_empty_int8_kernel_fails_the_int8_check(shared, tmp_path):
    project = SharingProject(tmp_path, shared.home)
    series = Path(shutil.copytree(ROOT / "patches" / RECIPE, tmp_path / "patches" / RECIPE))
    patch = series / "0001-int8-without-onednn.patch"
    patch.write_text(patch.read_text().replace("j < n; ++j", "j < 0; ++j"))
    assert set(failed(project.build(*OPENBLAS, recipe=RECIPE, status=6))) == {"int8"}


@pytest.mark.full
def test_two_builds_give_the_same_bytes(openblas, tmp_path):
    assert rebuilt_elsewhere(tmp_path, RECIPE, *OPENBLAS) == files_of(openblas)


@pytest.mark.full
@on_x86
def test_openblas_for_aarch64(shared):
    report = shared.build(*OPENBLAS, "--target", "aarch64", recipe=RECIPE)
    assert "aarch64" in checks_of(report)["library"]["summary"]
    assert blas_files(report) == {"libscipy_openblas.so"}
