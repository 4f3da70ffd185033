"""The tensorflow-kblas-op recipe beside real TensorFlow: with OpenBLAS, and rehearsed with a stand-in KML."""

import platform
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT, write
from tests.support import blas_stand_ins as stand_ins
from tests.support.blas_stand_ins import KML_LAYOUTS, OFF_KUNPENG
from tests.support.blas_stand_ins.builds import (
    SharingProject,
    checks_of,
    failed,
    files_of,
    missing,
    options,
    output_of,
    rebuilt_elsewhere,
    without_vendor_parts,
)

RECIPE = "tensorflow-kblas-op"
SOURCES = ROOT / "recipes" / RECIPE / "src"
CHECK = "beside TensorFlow"
# TensorFlow 2.15 has wheels for Python 3.9 to 3.11.
PYTHON = options(python=f"3.{min(sys.version_info.minor, 11)}")
OPENBLAS = [*options(blas="openblas"), *PYTHON]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    directory = tmp_path_factory.mktemp("op")
    return SharingProject(directory / "my project", directory / "my cache")


@pytest.fixture(scope="module")
def openblas(shared):
    return shared.build(*OPENBLAS, recipe=RECIPE)


@pytest.fixture(scope="module")
def kml(tmp_path_factory):
    return stand_ins.kml(tmp_path_factory.mktemp("my kml"), KML_LAYOUTS["HPCKit"])


def on_kblas(kml):
    return [*options(kml=kml), *PYTHON, *OFF_KUNPENG]


def wheel_of(directory):
    (wheel,) = Path(directory).glob("*.whl")
    return wheel


def libraries_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {Path(name).name: archive.read(name) for name in archive.namelist() if "/lib/" in name}


@without_vendor_parts
def test_a_host_without_kml_learns_all_that_is_missing(project):
    said = missing(project.build(recipe=RECIPE, status=3))
    wanted = ["kblas.h", "libkblas.so", "Kunpeng BoostKit", "-o blas=openblas", "-o kml=PATH"]
    assert [text for text in wanted if text not in said] == []
    assert not (project.root / "kitbuild.lock").exists()


def test_the_wheel_holds_each_needed_library_once_and_ignores_file_times_and_modes(tmp_path):
    write(tmp_path, {"src/package.py": "", "licenses/upstream/LICENSE": "terms"})
    directory, empty = tmp_path / "blas/lib", ["-x", "c", "/dev/null", "-Wl,--no-as-needed"]
    stand_ins.library(directory, "libunused", *empty)
    stand_ins.library(directory, "libinner", *empty)
    stand_ins.library(directory, "libouter", *empty, f"-L{directory}", "-linner")
    (tmp_path / "build").mkdir()
    output_of("cc", "-shared", *empty, f"-L{directory}", "-louter", "-o", tmp_path / "build/matmul_op.so")

    def pack():
        epoch = {"SOURCE_DATE_EPOCH": "315532800"}
        output_of(sys.executable, SOURCES / "pack.py", "aarch64", "outer", cwd=tmp_path, env=epoch)
        return wheel_of(tmp_path / "dist").read_bytes()

    first = pack()
    assert wheel_of(tmp_path / "dist").name == "tensorflow_kblas_op-2.15.0-py3-none-linux_aarch64.whl"
    assert set(libraries_in(wheel_of(tmp_path / "dist"))) == {"libouter.so.1.2", "libinner.so.1.2"}
    output_of("touch", "-d", "2001-02-03", tmp_path / "src/package.py")
    (tmp_path / "build/matmul_op.so").chmod(0o600)
    assert pack() == first


def test_another_tensorflow_is_refused_by_name(tmp_path):
    write(tmp_path, {"tensorflow.py": "__version__ = '2.16.1'\n"})
    script = "try: import package\nexcept ImportError as error: print(error)"
    said = output_of(sys.executable, "-B", "-c", script, cwd=tmp_path, env={"PYTHONPATH": str(SOURCES)})
    assert "needs TensorFlow 2.15, not 2.16.1" in said


@pytest.mark.full
def test_openblas(shared, openblas):
    check = checks_of(openblas)[CHECK]
    assert check["details"]["calls"][0]["file"] == "libscipy_openblas.so"
    assert min(check["figures"][name] for name in ("gflops", "tensorflow_gflops")) > 0
    assert wheel_of(openblas["kit"]).name.endswith(f"-py3-none-linux_{platform.machine()}.whl")
    assert shared.build(*OPENBLAS, recipe=RECIPE)["action"] == "nothing"


@pytest.mark.full
def test_two_builds_give_the_same_bytes(openblas, tmp_path):
    assert rebuilt_elsewhere(tmp_path, RECIPE, *OPENBLAS) == files_of(openblas)


@pytest.mark.full
def test_kblas_rehearsal_passes_until_its_sgemm_is_wrong(shared, kml):
    kit = shared.build(*on_kblas(kml), recipe=RECIPE)["kit"]
    variants = {name: stand_ins.variant_of(content) for name, content in libraries_in(wheel_of(kit)).items()}
    assert variants == {"libkblas.so.1.2": "lib/sve/kblas/multi"}
    stand_ins.spoiler(kml).touch()
    try:
        report = shared.run("verify", kit, "--json", status=6).json
    finally:
        stand_ins.spoiler(kml).unlink()
    assert "36 of 36 passed" in failed(report)[CHECK]


@pytest.mark.full
def test_a_bypassed_blas_fails_verification(shared, kml, tmp_path):
    # Right answers from Eigen's own kernel, in an op that still imports cblas_sgemm.
    switch = "namespace Eigen::internal { bool UseCustomContractionKernels() { return false; } }\n"
    bypass = ["--source", f"switch={write(tmp_path, {'kernel_switch.cc': switch}) / 'kernel_switch.cc'}"]
    report = shared.build(*on_kblas(kml), *bypass, recipe=RECIPE, status=6)
    assert failed(report)[CHECK].startswith("cblas_sgemm of libkblas was never called")
