import json
import shutil
import signal
from pathlib import Path

import pytest

from tests.support import commit, diff, write
from tests.support.blas_stand_ins.builds import output_of, tool
from tests.support.nightly_harness import wait_for
from tests.support.stack import ANSWER, answer_of


def test_the_kit_stands_alone(stack, tmp_path):
    report = stack.build()
    assert [(each["recipe"], each["action"]) for each in report["needs"]] == [("lower", "clean")]
    assert report["artifacts"] == ["bin/app", "lib/libanswer.so.1", "licenses/base/LICENSE"]
    kit = shutil.move(report["kit"], tmp_path / "moved")
    for directory in (tmp_path / "cache", stack.project.root / "out"):
        shutil.rmtree(directory)
    assert answer_of(kit) == 51
    stack.project.run("verify", kit)
    (sbom,) = Path(kit).glob("*.cdx.json")
    parts = {each["name"]: each for each in json.loads(sbom.read_text())["components"]}
    assert parts["lower"]["version"] == "1.0"
    assert "more.patch" in json.dumps(parts["src"]) and stack.first in json.dumps(parts["src"])


@pytest.mark.full
def test_cmake_files_that_name_a_library_of_a_need_work_without_it(stack, tmp_path):
    lists = """cmake_minimum_required(VERSION 3.19)
        project(twice C)
        find_library(ANSWER answer REQUIRED)
        add_library(twice SHARED twice.c)
        target_link_libraries(twice PUBLIC ${ANSWER})
        install(TARGETS twice EXPORT twice-config)
        install(EXPORT twice-config DESTINATION lib/cmake/twice)
    """
    twice = "#include <answer.h>\nint twice(void) { return 2 * answer(); }\n"
    write(stack.project.root / "recipes/upper/app", {"CMakeLists.txt": lists, "twice.c": twice})
    steps = "sources: {app: {path: app}}\nbuild: [{cmake: {source: app, install: true}}]"
    stack.recipe(f"needs: {{base: lower}}\n{steps}", "upper")
    kit = shutil.move(stack.build()["kit"], tmp_path / "moved")
    for directory in (tmp_path / "cache", stack.project.root / "out"):
        shutil.rmtree(directory)
    lists = """cmake_minimum_required(VERSION 3.19)
        project(user C)
        find_package(twice REQUIRED)
        add_executable(app main.c)
        target_link_libraries(app twice)
    """
    main = '#include <stdio.h>\nint twice(), answer();\nint main() { printf("%d", twice() + answer()); }\n'
    user = write(tmp_path / "user", {"CMakeLists.txt": lists, "main.c": main})
    output_of(tool("cmake"), "-B", "bin", f"-DCMAKE_PREFIX_PATH={kit}", cwd=user)
    output_of(tool("cmake"), "--build", "bin", cwd=user)
    assert answer_of(user) == 153


def test_a_patch_below_reaches_the_kit_above(stack):
    stack.build()
    assert stack.built() == ["lower", "upper"]
    assert stack.build()["action"] == "nothing"
    stack.patch("60")
    why = stack.project.run("why", "upper").stdout
    assert "patch more.patch changed" in why and "need base is built first" in why
    assert answer_of(stack.build()["kit"]) == 61
    assert stack.built() == ["lower", "upper"]


def test_the_same_files_below_rebuild_nothing_above(stack):
    stack.build()
    stack.built()
    stack.patch("50 /* the same code */")
    assert stack.build()["action"] == "nothing"
    assert stack.built() == ["lower"]


def test_flags_reach_a_need(stack, tmp_path):
    report = stack.build("-o", "base.step=2")
    assert Path(report["kit"]).name == "upper-base.step-2"
    assert answer_of(report["kit"]) == 52
    patched = ANSWER.replace("40", "50")
    (tmp_path / "one.patch").write_text(diff("answer.c", patched, patched.replace("+", "-")))
    assert answer_of(stack.build("--patch", f"base.src={tmp_path}/one.patch")["kit"]) == 49
    newer = commit(stack.upstream, {"answer.h": "int answer(void);\n#define answer() 7\n"})
    assert answer_of(stack.build("--ref", f"base.src={newer}")["kit"]) == 7
    assert answer_of(stack.build("--source", f"base.src={stack.upstream}")["kit"]) == 7
    assert answer_of(stack.build()["kit"]) == 51


def test_a_finished_kit_supplies_a_need(stack, tmp_path):
    kit = stack.project.build("-o", "step=3", "--out", tmp_path / "kit", recipe="lower")["kit"]
    shutil.rmtree(stack.project.root / "recipes/lower")
    assert answer_of(stack.build("--use", f"base={kit}")["kit"]) == 53
    assert (
        "no flag can change"
        in stack.build("--use", f"base={kit}", "-o", "base.step=1", status=2)["error"]["message"]
    )
    assert "no need 'bsae'" in stack.build("--use", f"bsae={kit}", status=2)["error"]["message"]
    Path(kit, "include/answer.h").write_text("")
    assert "include/answer.h (changed)" in stack.build("--use", f"base={kit}", status=6)["error"]["message"]


def test_a_finished_kit_of_another_recipe_gets_a_warning(stack):
    stack.recipe("build: {run: 'touch $OUT/file'}", "other")
    stack.project.build(recipe="other")
    assert (
        "of the recipe other, not lower"
        in stack.project.run("why", "upper", "--use", "base=out/other").stderr
    )


def test_the_needs_of_a_need_are_linked_and_keyed(stack):
    stack.put_static_library_between()
    assert answer_of(stack.build()["kit"]) == 102
    stack.patch("60")  # the static library stays the same
    assert answer_of(stack.build()["kit"]) == 122


def test_the_needs_of_a_finished_kit_are_supplied_too(stack):
    stack.put_static_library_between()
    other = stack.project.build("-o", "step=3", recipe="lower")["kit"]
    stack.project.build(recipe="middle")
    run = stack.project.run("build", "upper", "--use", "mid=out/middle", status=1)
    assert "add --use mid.base=KIT" in run.stderr
    error = stack.build("--use", "mid=out/middle", "--use", f"mid.base={other}", status=2)["error"]
    assert "mid was not built on" in error["message"]
    assert answer_of(stack.build("--use", "mid=out/middle", "--use", "mid.base=out/lower")["kit"]) == 102


def test_a_changed_need_is_not_built_on_incrementally(stack):
    link = "[ -e app ] || cp base/lib/libanswer.so.1 app; cp app $OUT"  # like a link with a plain -l
    stack.recipe(f"incremental: true\nneeds: {{base: lower}}\nbuild: [{{run: '{link}'}}]", "upper")
    stack.build()
    stack.patch("60")
    report = stack.build()
    assert (report["action"], report["reasons"]) == ("clean", ["need base changed"])
    assert (
        Path(report["kit"], "app").read_bytes()
        == Path(report["needs"][0]["kit"], "lib/libanswer.so.1").read_bytes()
    )


@pytest.mark.parametrize("out", ["out", "out/lower", "out/lower/below"])
def test_the_output_is_apart_from_the_kits_of_needs(stack, out):
    kit = stack.project.build(recipe="lower")["kit"]
    for flags in ([], ["--use", f"base={kit}"]):
        assert "the kit of need base" in stack.build("--out", out, *flags, status=2)["error"]["message"]


def test_a_shared_need_is_built_once(stack):
    stack.upper("other")
    report = stack.build("other")
    assert [each["recipe"] for each in report["builds"]] == ["lower", "upper", "other"]
    assert sorted(stack.built()) == ["lower", "other", "upper"]


def test_a_failure_stops_only_what_stands_on_it(stack):
    stack.patch("no such C")
    stack.recipe("build: [{run: 'echo NAME >> TALLY; touch $OUT/file'}]", "apart")
    run = stack.project.run("build", "upper", "apart", "-j1", status=1)
    assert stack.built() == ["lower", "apart"]
    assert "error: lower: " in run.stderr and "not built, because a need failed: upper" in run.stderr
    assert "Resume with: kitbuild build upper apart -j 1" in run.stderr


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ("requires: [{tool: no-such-tool}]", 3),
        ("sources: {gone: {path: gone}}", 4),
        ("sources: {app: {path: app}}\nprepare: [{series: fixes, in: app}]", 5),
    ],
)
def test_the_whole_stack_is_checked_before_the_first_step(stack, more, status):
    stack.recipe(f"needs: {{base: lower}}\n{more}\nbuild: [{{run: 'true'}}]", "upper")
    assert stack.build(status=status)["error"]["kit"] == "upper"
    assert stack.built() == []


def test_a_cycle(stack):
    stack.recipe("needs: {top: upper}", "lower")
    error = stack.build(status=2)["error"]
    assert "upper -> lower -> upper" in error["message"] and "recipe.yaml:" in error["message"]


def test_a_need_is_read_only(stack):
    stack.recipe(
        "needs: {base: lower}\nbuild: [{run: 'echo >> base/include/answer.h; touch $OUT/a'}]", "upper"
    )
    assert "changed base/include/answer.h" in stack.build(status=1)["error"]["message"]
    assert (stack.project.root / "out/lower/include/answer.h").read_text() == "int answer(void);\n"


def test_two_libraries_of_one_name(stack):
    stack.upper("upper", "{one: lower, two: {recipe: lower, options: {step: 2}}}")
    assert "different libraries named libanswer.so.1" in stack.build(status=1)["error"]["message"]


def test_an_inexact_need_makes_an_inexact_kit(stack):
    stack.project.build(recipe="lower")
    stack.project.run("shell", "lower", "-c", "touch stray.o")
    stack.patch("60")
    stack.project.build("--resume", recipe="lower")
    assert not stack.build()["exact"]
    assert stack.build("--locked")["exact"]


MEET = """
    build:
      - run: |
          echo "$JOBS" > "$OUT/jobs"; touch "TALLY-NAME"
          for i in $(seq 600); do [ -e TALLY-a -a -e TALLY-b -a ! -e TALLY-hold ] && exit; sleep 0.1; done
          false
"""


def test_independent_builds_share_the_jobs(stack):
    for name in "ab":
        stack.recipe(MEET, name)
    builds = stack.project.build("b", "-j5", recipe="a")["builds"]
    assert [Path(each["kit"], "jobs").read_text() for each in builds] == ["3\n", "2\n"]


def test_an_interrupt_stops_every_build(stack):
    for name in "ab":
        stack.recipe(MEET, name)
    hold = Path(f"{stack.tally}-hold")
    hold.touch()
    process = stack.project.start("build", "a", "b", "-j2")
    wait_for(lambda: all(Path(f"{stack.tally}-{name}").exists() for name in "ab"))
    process.send_signal(signal.SIGINT)
    assert "Resume with: kitbuild build a b -j 2" in process.communicate()[1]
    assert process.returncode == 130
    hold.unlink()
    assert [each["action"] for each in stack.project.build("b", "-j2", recipe="a")["builds"]] == [
        "resume"
    ] * 2
