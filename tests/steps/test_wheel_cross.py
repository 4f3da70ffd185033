"""Wheels for aarch64, built on x86_64 by real backends and imported by a real Python under qemu."""

import os
import zipfile

import pytest

from tests.support import python_project
from tests.support.blas_stand_ins.builds import on_x86, output_of
from tests.support.debian import arm_python
from tests.support.kind_examples import write_recipe
from tests.support.python_project import wheel_of

pytestmark = [pytest.mark.full, on_x86]

MODULE = """#include <Python.h>
int answer(void);
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tiny", 0, -1};
PyMODINIT_FUNC PyInit_tiny(void) {
    printf("%d", answer() + MORE);
    return PyModule_Create(&definition);
}
"""
LOWER = """
    build:
      - run: |
          mkdir "$OUT/lib"
          echo 'int answer(void) { return 40; }' | $CC -shared -fPIC -x c - -o "$OUT/lib/libanswer.so"
"""
# requirement: its backend, and the project's build file
BACKENDS = {
    "setuptools": (
        "setuptools.build_meta",
        "setup.py",
        "from setuptools import *\nsetup(ext_modules=[Extension('tiny', ['tiny.c'], libraries=['answer'])])",
    ),
    "meson-python": (
        "mesonpy",
        "meson.build",
        """project('tiny', 'c')
        import('python').find_installation(pure: false).extension_module('tiny', 'tiny.c', install: true,
          dependencies: meson.get_compiler('c').find_library('answer'))
        """,
    ),
    "scikit-build-core": (
        "scikit_build_core.build",
        "CMakeLists.txt",
        """cmake_minimum_required(VERSION 3.19)
        project(tiny C)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        find_library(ANSWER answer REQUIRED)
        python_add_library(tiny MODULE tiny.c WITH_SOABI)
        target_link_libraries(tiny PRIVATE ${ANSWER})
        install(TARGETS tiny DESTINATION .)
        """,
    ),
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return arm_python(tmp_path_factory.mktemp("python"))


@pytest.mark.parametrize("requirement", BACKENDS)
def test_a_wheel_with_a_define_and_a_need_runs_on_the_target(project, python, tmp_path, requirement):
    backend, file, text = BACKENDS[requirement]
    pyproject = f'[build-system]\nrequires = ["{requirement}"]\nbuild-backend = "{backend}"\n'
    files = {"pyproject.toml": f'{pyproject}[project]\nname = "tiny"\nversion = "1"\n', file: text}
    project.write({f"recipes/demo/src/{name}": each for name, each in {**files, "tiny.c": MODULE}.items()})
    project.recipe(LOWER, "lower")
    step = {"wheel": {"source": "src", "python": "3.11", "repair": True}}
    write_recipe(project, needs={"base": "lower"}, build=[{"define": {"MORE": "2"}}, step])
    # Debian's Python has headers for each architecture.
    env = {"PATH": f"/usr/bin:{os.environ['PATH']}"}
    wheel = wheel_of(project.run("build", "demo", "--target", "aarch64", "--json", env=env).json)
    assert "manylinux" in wheel.name and wheel.stem.endswith("_aarch64")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert output_of(*python, "-c", "import tiny", cwd=tmp_path / "site") == "42"


def test_a_backend_that_ignores_the_target_is_refused(project, index):
    python_project.write(project)
    project.write({"recipes/demo/src/native.c": "int n;\n"})
    write_recipe(project, build=[{"wheel": {"source": "src", "settings": {"link": "-lm"}}}])
    message = project.build("--target", "aarch64", status=1)["error"]["message"]
    assert "sample-1.0-py3-none-linux_x86_64.whl is for x86_64, not aarch64" in message
