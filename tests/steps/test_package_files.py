"""The `package_files` step, with the real CMake and pkg-config."""

import shutil
import subprocess

import pytest

from tests.support import write
from tests.support.blas_stand_ins.builds import SharingProject, consumers, output_of, pkg_config, tool

RECIPE = r"""
build:
  - run: |
      mkdir -p "$OUT/lib/cmake/other" "$OUT/my headers"
      echo 'int answer(void);' >"$OUT/my headers/answer.h"
      echo 'int answer(void) { return 42; }' >answer.c
      $CC -shared -fPIC answer.c -Wl,-soname,libanswer.so -o "$OUT/lib/libanswer.so"
      echo upstream >"$OUT/lib/cmake/other/other-config.cmake"
  - package_files: {name: answer, version: 2.4, include: my headers, defines: 'TEXT="it''s a b"'}
  - package_files:
      name: other
      version: 1
      libraries: answer
      cmake: false
      static_dirs: /opt/my toolkit
      static_flags: -la -lb
"""
PROGRAM = '#include <answer.h>\n#include <stdio.h>\nint main(void) { printf("%d %s", answer(), TEXT); }\n'


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package-files")
    project = SharingProject(directory / "project", directory / "cache")
    project.recipe(RECIPE)
    moved = shutil.move(project.build()["kit"], directory / "moved kit")
    shutil.rmtree(project.home)
    return moved


def test_a_program_builds_against_a_moved_kit(kit, tmp_path):
    programs = consumers(kit, "answer", "answer::answer", write(tmp_path, {"main.c": PROGRAM}) / "main.c")
    assert list(map(output_of, programs)) == ["42 it's a b"] * 2


def test_static_flags_and_a_project_with_its_own_cmake_files(kit):
    private = ["-L/opt/my toolkit", "-Wl,-rpath,/opt/my toolkit", "-la", "-lb"]
    assert set(private) <= set(pkg_config(kit, "other", "--libs", "--static"))
    assert set(private).isdisjoint(pkg_config(kit, "other", "--libs"))
    assert [file.read_text() for file in (kit / "lib/cmake/other").iterdir()] == ["upstream\n"]


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        *((each, True) for each in ("", "2", "2.4 EXACT", "1...3", "1...2.4")),
        *((each, False) for each in ("1", "2.5", "2.3 EXACT", "1...<2.4")),
    ],
)
def test_cmake_checks_the_version(kit, tmp_path, wanted, found):
    lists = f"cmake_minimum_required(VERSION 3.19)\nproject(a NONE)\nfind_package(answer {wanted} REQUIRED)\n"
    write(tmp_path, {"CMakeLists.txt": lists})
    command = [tool("cmake"), "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={kit}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0, "version: 2.4" in done.stderr) == (found, not found), done.stderr
