"""Rehearsals: CATLASS and CANN are miniatures, and the compiler is the host's."""

import json
import os
import re
import runpy
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, commit, miniatures, write
from tests.support.blas_stand_ins.builds import checks_of, consumers, failed, files_of, missing, output_of
from tests.support.miniatures import edit

SHARED_LIB = "examples/shared_lib"
GLOB = "file(GLOB sources ${CMAKE_CURRENT_SOURCE_DIR}/src/kernels/*.cpp)"
OPERATORS = {
    "include/custom_matmul.h": """\ufeff// 自定义算子\r
namespace CatlassKernel {\r
// void Retired(uint32_t blockNum, aclrtStream stream);\r
void CustomMatmul(uint32_t blockNum, aclrtStream stream,\r
                  KernelInfo kernelInfo);\r
}\r
""",
    "src/kernel/custom_matmul.hpp": "inline int custom_matmul(int m, int n) { return m * n; }\n",
    "src/host/custom_matmul.cpp": """#include "catlass_kernel.h"
#include "kernel/custom_matmul.hpp"
namespace CatlassKernel {
void CustomMatmul(uint32_t, aclrtStream stream, KernelInfo info) {
  Launch(stream, custom_matmul(info.m, info.n));
}
}
""",
}
PROGRAM = """#include <cstdio>
#include "catlass_kernel.h"
int main() { int result; CatlassKernel::CustomMatmul(1, &result, {6, 7, 8}); std::printf("%d", result); }
"""


@pytest.fixture(scope="module")
def cann(tmp_path_factory):
    return miniatures.cann(tmp_path_factory.mktemp("ascend-toolkit"))


@pytest.fixture
def upstream(tmp_path):
    return miniatures.copy("catlass", tmp_path / "catlass")


@pytest.fixture
def build(project, cann, upstream):
    def run(*args, status=0):
        commit(upstream, {}, "v1.4.0")
        given = ["--source", f"catlass=file://{upstream}", "-o", f"cann={cann}", *args]
        given += ["--waive", "tool"]  # the host's GCC may be too new for the real CATLASS
        return project.build(*given, recipe="catlass", status=status, env=miniatures.with_cmake())

    return run


def in_src_host(upstream):
    (upstream / SHARED_LIB / "src/kernels").rename(upstream / SHARED_LIB / "src/host")
    edit(upstream / SHARED_LIB / "CMakeLists.txt", "src/kernels", "src/host")


def as_in_the_guide(upstream):
    """Sources are listed, and the static library has the shared one's name."""
    rules = upstream / SHARED_LIB / "CMakeLists.txt"
    listed = """macro(catlass_add_kernel name arch source)
  list(APPEND sources ${source})
endmacro()
catlass_add_kernel(examples dav-c220
  ${CMAKE_CURRENT_SOURCE_DIR}/src/kernels/examples.cpp)"""
    edit(rules, GLOB, listed)
    renamed = "set_target_properties(catlass_kernel_static PROPERTIES OUTPUT_NAME catlass_kernel)\n"
    edit(rules, "add_custom_target", renamed + "add_custom_target")
    in_src_host(upstream)


@pytest.mark.skipif(os.path.exists("/usr/local/Ascend"), reason="this host has CANN")
def test_a_host_without_cann_is_told_where_to_get_it(project, tmp_path):
    lacking = missing(project.build(recipe="catlass", status=3))
    for text in ("/usr/local/Ascend/ascend-toolkit", "hiascend.com", "libascendcl.so", "-o cann=PATH"):
        assert text in lacking
    assert not (tmp_path / "cache/git").exists()


def test_the_kit_has_the_header_and_both_libraries(build, project):
    report = build("-j", 3)
    assert re.search(r"make has: .*-j3\b", Path(report["steps"][2]["log"]).read_text())
    manifest = json.loads(Path(report["kit"], "manifest.json").read_text())
    assert {"name": "libascend_hal.so", "path": None, "sha256": None} in manifest[
        "host_libraries"
    ]  # no driver
    libraries = {"lib/libcatlass_kernel.so", "lib/libcatlass_kernel_static.a"}
    files = {name for name in files_of(report) if not name.startswith(("lib/cmake/", "lib/pkgconfig/"))}
    assert files == {"include/catlass_kernel.h", "tests/declared.txt", *libraries}
    assert checks_of(report)["header and libraries agree"]["summary"] == "3 operators are declared"
    project.run("verify", report["kit"])


@pytest.mark.parametrize("layout", [lambda upstream: None, in_src_host, as_in_the_guide])
def test_a_program_calls_the_users_operator(build, project, upstream, cann, tmp_path, layout):
    layout(upstream)
    write(project.root / "我的 算子", OPERATORS)
    report = build("-o", "operators=我的 算子")
    assert checks_of(report)["header and libraries agree"]["summary"] == "4 operators are declared"
    kit, home = Path(report["kit"]), cann / "latest"
    write(tmp_path, {"use.cpp": PROGRAM})
    for library in kit.glob("lib/lib*"):
        flags = [f"-I{kit}/include", f"-I{home}/include", f"-L{home}/lib64", "-lascendcl"]
        flags.append(f"-Wl,-rpath-link,{home}/devlib")
        output_of("g++", "use.cpp", library, *flags, "-o", "use", cwd=tmp_path)
        env = {"LD_LIBRARY_PATH": f"{kit}/lib:{home}/lib64:{home}/devlib"}
        assert output_of(tmp_path / "use", env=env) == "42"


def test_a_program_builds_against_a_moved_kit(build, cann, tmp_path):
    report = build("-o", f"operators={write(tmp_path / 'operators', OPERATORS)}")
    kit, home = Path(report["kit"]).rename(tmp_path / "moved kit"), cann / "latest"
    source = write(tmp_path / "app", {"use.cpp": PROGRAM}) / "use.cpp"
    flags = [f"-I{home}/include", f"-L{home}/lib64", "-lascendcl", f"-Wl,-rpath-link,{home}/devlib"]
    for program in consumers(kit, "catlass", "catlass::catlass", source, *flags):
        assert output_of(program, env={"LD_LIBRARY_PATH": f"{home}/lib64:{home}/devlib"}) == "42"


def test_a_definition_that_differs_from_its_declaration_and_a_lost_example_fail(build, upstream, tmp_path):
    operators = write(tmp_path / "operators", OPERATORS)
    edit(operators / "src/host/custom_matmul.cpp", "KernelInfo info", "const KernelInfo &info")
    edit(upstream / SHARED_LIB / "src/kernels/examples.cpp", "void GroupedMatmul", "void Renamed")
    report = build("-o", f"operators={operators}", status=6)
    assert set(failed(report)) == {"shared library", "static library", "header and libraries agree"}
    assert "GroupedMatmul" in failed(report)["static library"]
    log = Path(checks_of(report)["header and libraries agree"]["log"]).read_text()
    assert "the shared library lacks CatlassKernel::CustomMatmul(" in log


def test_operators_in_the_wrong_directories_are_refused_before_compiling(build, tmp_path):
    operators = write(tmp_path / "operators", {"custom_matmul.cpp": ""})
    error = build("-o", f"operators={operators}", status=1)["error"]
    assert error["step"] == "register the operators"
    assert "src/host/NAME.cpp and include/NAME.h" in error["excerpt"][0]


def test_registering_twice_changes_nothing_more(upstream, tmp_path):
    as_in_the_guide(upstream)
    operators = write(tmp_path / "operators", OPERATORS)
    shared_lib = shutil.copytree(operators, upstream / SHARED_LIB, dirs_exist_ok=True)
    register = runpy.run_path(ROOT / "recipes/catlass/src/register.py")["main"]
    for _ in range(2):
        register(operators, shared_lib)
    assert (shared_lib / "CMakeLists.txt").read_text().count("catlass_add_kernel(custom_matmul dav-c220") == 1
    assert (shared_lib / "include/catlass_kernel.h").read_text().count("custom_matmul.h") == 1
