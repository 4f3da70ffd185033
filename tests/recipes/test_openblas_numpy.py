"""The recipes openblas and numpy, on Debian's OpenBLAS and NumPy's sdist. KBLAS is rehearsed."""

import json
import platform
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import blas_stand_ins as stand_ins
from tests.support import diff, write
from tests.support.blas_stand_ins.builds import (
    SharingProject,
    checks_of,
    failed,
    missing,
    on_x86,
    options,
    output_of,
    pkg_config,
    tool,
)
from tests.support.debian import arm_python, lapack_archive, openblas_archive

CPU, FOREIGN_CPU = ("haswell", "kunpeng920") if platform.machine() == "x86_64" else ("armv8", "haswell")

# Prints a product, and what the OpenBLAS that NumPy has loaded says of itself.
ASK_THE_BLAS = """
import ctypes, numpy
[path] = {line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if "libopenblas" in line}
config = ctypes.CDLL(path).openblas_get_config
config.restype = ctypes.c_char_p
print((numpy.ones((99, 99), "f") @ numpy.ones((99, 99), "f"))[0, 0], path, config().decode())
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    directory = tmp_path_factory.mktemp("numpy")
    return SharingProject(directory / "project", directory / "cache")


def openblas_flags(need=""):
    return ["-o", f"{need}cpu={CPU}", "--source", f"{need}openblas={openblas_archive()}"]


def openblas_patch(directory, name, old, new):
    with tarfile.open(openblas_archive()) as archive:
        text = archive.extractfile(f"OpenBLAS-0.3.29/{name}").read().decode()
    assert old in text
    return write(directory, {"ours.patch": diff(name, text, text.replace(old, new))}) / "ours.patch"


def installed(kit, directory):
    """Installs the kit's wheel as a user would, and returns that Python."""
    [wheel] = Path(kit).glob("wheels/*.whl")
    output_of(sys.executable, "-m", "venv", directory)
    output_of(directory / "bin/pip", "install", "--no-index", wheel)
    return directory / "bin/python"


def test_a_processor_of_another_architecture_is_refused(project):
    report = project.build("-o", f"cpu={FOREIGN_CPU}", "--offline", recipe="openblas", status=3)
    assert "-o cpu" in missing(report)


@pytest.mark.parametrize(
    ("option", "message"), [("lapack=on", "no lapack-netlib"), ("max_threads=all", "must be a number")]
)
def test_what_make_would_notice_late_is_refused_first(project, tmp_path, option, message):
    source = write(tmp_path / "source", {"Makefile": "shared:\n"})
    flags = ["-o", option, "--source", f"openblas={source}", "--waive", "tool", "--waive", "library"]
    assert message in project.run("build", "openblas", *flags, status=1).stderr


@pytest.mark.parametrize(("blas", "needed"), [("openblas", True), ("kblas", False)])
def test_numpy_needs_openblas_only_when_it_is_chosen(project, blas, needed):
    assert ("blas: openblas 0.3.29" in project.run("show", "numpy", "-o", f"blas={blas}").stdout) == needed


@pytest.mark.full
def test_one_command_builds_both_and_the_wheel_stands_alone(shared, tmp_path):
    """Half an hour on two cores."""
    flags = [*openblas_flags("blas."), "-o", "python={}.{}".format(*sys.version_info)]
    report = shared.build(*flags, recipe="numpy")
    assert checks_of(report)["speed"]["figures"]["gflops"] > 0
    assert shared.build(*flags, recipe="numpy")["action"] == "nothing"

    patch = openblas_patch(tmp_path, "driver/others/openblas_get_config.c", '"OpenBLAS "', '"OurBLAS "')
    patched = shared.build(*flags, "--patch", f"blas.openblas={patch}", recipe="numpy")
    kit = Path(patched["kit"]).rename(tmp_path / "moved")
    shutil.rmtree(shared.root / "out")
    hidden = shared.home.rename(tmp_path / "hidden")
    try:
        said = output_of(installed(kit, tmp_path / "venv"), "-c", ASK_THE_BLAS)
        SharingProject(tmp_path / "elsewhere", tmp_path / "empty").run("verify", kit)
    finally:
        hidden.rename(shared.home)
    assert said.startswith(f"99.0 {tmp_path}/venv/") and " OurBLAS 0.3.29 " in said
    assert (kit / "licenses/blas/LICENSE").is_file()


@pytest.mark.full
def test_a_wrong_sgemm_fails_upstreams_tests(shared, tmp_path):
    patch = openblas_patch(
        tmp_path, "interface/gemm.c", "args.alpha = (void *)&alpha;", "args.alpha = &beta;"
    )
    report = shared.build(*openblas_flags(), "--patch", f"openblas={patch}", recipe="openblas", status=6)
    assert set(failed(report)) == {"CBLAS tests, levels 2 and 3", "speed"}


@pytest.mark.full
def test_a_program_builds_on_a_moved_kit(shared, tmp_path):
    kit = shutil.copytree(shared.build(*openblas_flags(), recipe="openblas")["kit"], tmp_path / "moved", True)
    listing = """
        cmake_minimum_required(VERSION 3.19)
        project(user C)
        find_package(OpenBLAS 0.3.29 REQUIRED)
        add_executable(user main.c)
        target_include_directories(user PRIVATE ${OpenBLAS_INCLUDE_DIRS})
        target_link_libraries(user ${OpenBLAS_LIBRARIES})
    """
    main = "#include <cblas.h>\nint main(void) { return puts(openblas_get_config()) < 0; }\n"
    write(tmp_path, {"CMakeLists.txt": listing, "main.c": main})
    output_of(tool("cmake"), "-B", "build", f"-DCMAKE_PREFIX_PATH={kit}", cwd=tmp_path)
    output_of(tool("cmake"), "--build", "build", cwd=tmp_path)
    flags = pkg_config(kit, "openblas", "--cflags", "--libs")
    output_of("cc", "main.c", *flags, cwd=tmp_path)
    for program in ("build/user", "a.out"):
        assert output_of(tmp_path / program).startswith("OpenBLAS 0.3.29 NO_LAPACK")
    assert not json.loads((kit / "manifest.json").read_text())["floor"].get("processor")


@pytest.mark.full
def test_kblas_rehearsal(shared, tmp_path):
    """NumPy calls much of CBLAS, so the stand-in for KBLAS is OpenBLAS under that name."""
    openblas = Path(shared.build(*openblas_flags(), recipe="openblas")["kit"])
    kml = write(tmp_path / "kml", {"include/kblas.h": "", "version.c": "void KBLASGetVersion(void) {}\n"})
    everything = ["-Wl,--whole-archive", openblas / "lib/libopenblas.a", "-Wl,--no-whole-archive", "-lm"]
    stand_ins.library(kml / "lib/sve/kblas/multi", "libkblas", kml / "version.c", *everything)
    report = shared.build(*options(blas="kblas", kml=kml), *stand_ins.OFF_KUNPENG, recipe="numpy")
    assert "cblas_sgemm of libkblas" in checks_of(report)["speed"]["summary"]


@pytest.mark.full
@on_x86
def test_for_the_kunpeng_920_without_threads(shared, tmp_path):
    flags = [
        "-o",
        "blas.cpu=kunpeng920",
        "-o",
        "blas.threads=off",
        "-o",
        "python=3.11",
        "--target",
        "aarch64",
    ]
    report = shared.build(*flags, "--source", f"blas.openblas={openblas_archive()}", recipe="numpy")
    assert report["checks_not_run"] == ["NumPy's tests", "speed"]
    [wheel] = Path(report["kit"]).glob("wheels/*.whl")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    said = output_of(*arm_python(tmp_path / "python"), "-c", ASK_THE_BLAS, cwd=tmp_path / "site")
    assert said.startswith(f"99.0 {tmp_path}/site/") and " TSV110 SINGLE_THREADED" in said


@pytest.mark.full
def test_every_kernel_with_openmp_and_lapack(shared, tmp_path):
    """Netlib's LAPACK stands where Debian has removed OpenBLAS's copy of it."""
    for archive, directory in [(openblas_archive(), "source"), (lapack_archive(), "source/lapack-netlib")]:
        (tmp_path / directory).mkdir()
        output_of("tar", "-xf", archive, "--strip-components=1", cwd=tmp_path / directory)
    # OpenBLAS exports scombssq and dcombssq, which its copy has and Netlib's no longer does.
    output_of("sed", "-i", "/combssq$/d", tmp_path / "source/exports/gensymbol")
    flags = [*options(threads="openmp", lapack="on"), "--source", f"openblas={tmp_path / 'source'}"]
    assert checks_of(shared.build(*flags, recipe="openblas"))["LAPACK"]["passed"]
