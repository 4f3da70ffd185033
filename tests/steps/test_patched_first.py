"""Patched files compile first, and that neither changes a kit nor fails a build that would have passed."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support import diff, real_bazel

# `slow` stands for the hours before the patched file's turn, and `unused` for what the targets do not need.
CODE = {
    "slow.c": "int slow;\n",
    "late.h": "#define VALUE 1\n",
    "late.c": '#include "late.h"\nint late(void) { return VALUE; }\n',
    "unused.c": "int unused;\n",
    "main.c": '#include <stdio.h>\nint late(void);\nint main(void) { printf("%d\\n", late()); }\n',
}
LISTS = """\
cmake_minimum_required(VERSION 3.15)
project(demo C)
add_library(code STATIC slow.c late.c)
add_library(unused STATIC unused.c)
add_executable(main main.c)
target_link_libraries(main code)
"""
BUILD = """
cc_library(name = "slow", srcs = ["slow.c"])
cc_library(name = "late", srcs = ["late.c"], hdrs = ["late.h"])
cc_library(name = "unused", srcs = ["unused.c"])
filegroup(name = "headers_only", srcs = [":unused"], output_group = "headers")
cc_binary(name = "main", srcs = ["main.c"], deps = [":late", ":slow"])
"""
STEPS = {
    "cmake": ("{cmake: {source: app, targets: main}}", "build/main"),
    "bazel": ("{bazel: {targets: ['//:main', '//:headers_only']}, in: app}", "app/bazel-bin/main"),
}
both = pytest.mark.parametrize("tool", ["cmake", pytest.param("bazel", marks=pytest.mark.full)])


@pytest.fixture
def build(project, tmp_path, tool):
    path = real_bazel.on_path(tmp_path / "bin")["PATH"] if tool == "bazel" else os.environ["PATH"]
    files = {**CODE, **real_bazel.workspace(), "BUILD": BUILD, "CMakeLists.txt": LISTS}

    def run(name, text, *, status=0, more=(), step=STEPS[tool][0]):
        project.write({f"app/{name}": text for name, text in {**files, **dict(more)}.items()})
        project.write({"fix.patch": diff(name, CODE[name], text)})
        project.recipe(f"""
            incremental: true
            sources: {{app: {{path: ../../app}}}}
            prepare: [{{patch: fix.patch, in: app}}]
            build: [{step}]
            artifacts: [{{copy: {STEPS[tool][1]}}}]
            verify: [{{run: $OUT/main, expect: .+}}]
        """)
        env = {"PATH": f"{path}:{os.path.dirname(sys.executable)}"}
        return project.run("build", "demo", "--json", "-j", 1, status=status, env=env)

    return run


def objects_in(tmp_path):
    return {file.name.partition(".")[0] for file in (tmp_path / "cache/work").rglob("*.o")} & {"slow", "late"}


@both
@pytest.mark.parametrize("name", ["late.c", "late.h"])
def test_a_broken_patch_fails_before_anything_else_compiles(build, tmp_path, name):
    error = build(name, f"{CODE[name]}int broken = ;\n", status=1).json["error"]
    assert re.search(rf"{name}:\d+:\d+: error: expected expression", error["excerpt"][0])
    assert objects_in(tmp_path) == set()
    report = build(name, f"{CODE[name]}#undef VALUE\n#define VALUE 2\n").json
    assert report["checks"][0]["summary"] == {"late.c": "1", "late.h": "2"}[name]
    assert objects_in(tmp_path) == {"slow", "late"}


@both
def test_a_broken_file_that_the_targets_do_not_need_fails_nothing(build):
    assert "warning" not in build("unused.c", "int broken = ;\n").stderr


@both
def test_the_patched_file_is_compiled_once(build):
    warns = f"{CODE['late.c']}#warning compiled\n"
    log = Path(build("late.c", warns).json["steps"][0]["log"]).read_text()
    assert "patched files first" in log and "usual order" not in log
    assert log.count("warning: #warning compiled") == 1


@pytest.mark.parametrize("tool", ["cmake"])
def test_a_cache_path_with_spaces(build, tmp_path, monkeypatch):
    monkeypatch.setenv("KITBUILD_HOME", str(tmp_path / "my 缓存"))
    log = Path(build("late.c", "int broken = ;\n", status=1).json["error"]["log"]).read_text()
    assert "slow.c" not in log


@pytest.mark.parametrize("tool", ["cmake"])
@pytest.mark.parametrize(
    "include", ['#include "made.h"', '#if __has_include("made.h")\n#include "made.h"\n#endif']
)
def test_a_header_that_the_project_generates_without_saying_so(build, include):
    """With one job, Ninja happens to make the header in time: it starts the longest chain of commands."""
    generator = """
add_custom_target(header COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/made.in made.h)
include_directories(${CMAKE_BINARY_DIR})
set(last header)
foreach(next RANGE 1 9)
  add_custom_target(step${next} COMMAND true DEPENDS ${last})
  set(last step${next})
endforeach()
"""
    more = {
        "CMakeLists.txt": LISTS.replace("(demo C)\n", f"(demo C){generator}"),
        "made.in": "#undef VALUE\n#define VALUE 7\n",
    }
    text = CODE["late.c"].replace("\n", f"\n{include}\n", 1)
    run = build("late.c", text, more=more, step="{cmake: {source: app, targets: [step9, main]}}")
    assert run.json["checks"][0]["summary"] == "7"
    assert "warning" not in run.stderr
    assert "error" not in Path(run.json["steps"][0]["log"]).read_text()


@pytest.mark.parametrize("tool", ["cmake"])
def test_an_error_beside_an_unordered_custom_command_is_shown_at_once(build):
    more = {"CMakeLists.txt": f"{LISTS}add_custom_command(TARGET main POST_BUILD COMMAND true)\n"}
    said = build("late.c", "int broken = ;\n", more=more, status=1).stderr
    assert re.search("warning .* does not compile yet.*late.c:1:14: error", said)


@pytest.mark.parametrize("tool", ["cmake"])
def test_a_custom_target_before_the_patched_file_runs_once(build):
    once = "add_custom_target(once COMMAND mkdir made)\nadd_dependencies(code once)\n"
    report = build("late.c", f"{CODE['late.c']}// edited\n", more={"CMakeLists.txt": LISTS + once}).json
    assert re.findall(r"(late|slow)\.c\.o", Path(report["steps"][0]["log"]).read_text()) == ["late", "slow"]


@pytest.mark.full
@pytest.mark.parametrize("tool", ["bazel"])
def test_a_bazelrc_that_asks_for_other_outputs(build):
    more = {".bazelrc": "build:headers --output_groups=headers\n"}
    step = "{bazel: {targets: '//:main', args: --config=headers}, in: app}"
    error = build("late.c", "int broken = ;\n", more=more, step=step, status=1).json["error"]
    assert "step" not in error and "bazel-bin/main" in error["message"]  # only the artifact is missing
