"""Never stale, and never redone: what keys cover and what they leave out."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

import kitbuild
from kitbuild.engine import keys
from kitbuild.engine.build import Build
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from tests.support import commit, diff, write

ALL = ["one", "two", "check"]


def test_a_second_run_does_nothing(built):
    before = (built.kit / "manifest.json").stat()
    assert built.make()["action"] == "nothing"
    assert built.ran() == []
    assert (built.kit / "manifest.json").stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("name: one", "name: renamed"),
        ("name: one", "name: one\n    timeout: 1h"),
        ("build:", "# a comment\nbuild:"),
        ("build:", "build:\n  - {run: exit 1, when: {suite: [long], word: other}}"),
        ("options:", "summary: Words\nversion: 2\noptions:"),
        ("options:", "options:\n  unused: {default: 1}"),
    ],
)
def test_edits_that_cannot_change_the_result_run_nothing(built, old, new):
    built.edit(old, new)
    assert built.make(jobs=7)["action"] == "nothing"
    assert built.ran() == []


def test_the_manifest_follows_the_description_without_a_build(built):
    built.edit("options:", "version: 1.10\noptions:")
    shutil.rmtree(built.cache)
    built.make()
    assert (built.manifest()["version"], built.ran()) == ("1.10", [])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda demo: demo.write({"app/more": "x"}), "source app changed"),
        (lambda demo: (demo.root / "app/text").chmod(0o755), "source app changed"),
        (lambda demo: demo.patch("patched again"), "patch fix.patch changed"),
        (lambda demo: demo.edit("in: app", "in: app\n    fuzz: 1"), "patch fix.patch changed"),
        (lambda demo: demo.edit("mild", "hot"), "the environment changed"),
        (lambda demo: demo.edit("cp first", "cp -p first"), "step 'two' changed"),
        (lambda demo: demo.edit("build:", "build:\n  - {name: zero, run: ls}"), "step 'zero' is new"),
    ],
)
def test_any_other_change_builds_clean_and_says_why(built, change, reason):
    (built.work / "left-over").touch()
    change(built)
    assert built.make(dry_run=True)["reasons"] == [reason]
    assert built.ran() == []
    report = built.make()
    assert (report["action"], report["reasons"], built.ran()) == ("clean", [reason], ALL)
    assert not (built.work / "left-over").exists()


def test_an_edit_that_keeps_size_and_date_is_seen(built):
    built.write({"app/note": "aaa"})
    built.make()
    status = (built.root / "app/note").stat()
    built.write({"app/note": "bbb"})
    os.utime(built.root / "app/note", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert built.make()["action"] == "clean"


def test_the_order_of_patches_is_keyed(demo):
    demo.write({"app/other": "a\n", "patches/demo/other.patch": diff("other", "a\n", "b\n")})
    demo.write({"patches/demo/series": "fix.patch\nother.patch\n"})
    demo.make()
    demo.write({"patches/demo/series": "other.patch\nfix.patch\n"})
    assert demo.make()["reasons"] == ["the order of the patches or copies changed"]


def test_an_option_is_keyed_where_it_is_used(built):
    assert built.make(options={"suite": "long"})["action"] == "collect"
    assert built.ran() == ["check"]
    report = built.make(options={"word": "fancy"})
    assert (built.ran(), report["kit"]) == (ALL, f"{built.kit}-word-fancy")
    assert built.make(options={"word": "plain"})["kit"] == str(built.kit)
    assert built.ran() == []


def test_an_option_read_by_a_sourced_file_is_keyed(demo):
    demo.write({"app/settings.sh": 'echo "$word" > chosen\n'})
    demo.recipe("""
        options: {word: plain}
        sources: {app: {path: ../../app}}
        build: [{run: . app/settings.sh}]
        artifacts: [{copy: chosen}]
    """)
    for word in ("a", "b"):
        demo.make(options={"word": word}, out=demo.kit)
        assert (demo.kit / "chosen").read_text() == f"{word}\n"


@pytest.mark.parametrize(
    ("old", "new"), [("to: share}", "to: share}\n  - {copy: first}"), ("^patched", "^pat")]
)
def test_new_artifacts_or_checks_run_no_step(built, old, new):
    built.edit(old, new)
    assert (built.make()["action"], built.ran()) == ("collect", ["check"])


def test_an_earlier_kit_comes_back_from_the_cache(built):
    built.patch("patched again")
    built.make()
    built.ran()
    built.patch("patched")
    assert (built.make()["action"], built.ran(), built.result) == ("restore", [], "patched\nplain\n")


def test_a_moved_project_builds_nothing(built, tmp_path):
    shutil.rmtree(built.root / "out")
    built.root = built.root.rename(tmp_path / "moved")
    assert (built.make()["action"], built.ran()) == ("restore", [])
    built.file = built.root / "recipes/demo/recipe.yaml"
    built.edit("^patched", "^pat")
    assert (built.make()["action"], built.ran()) == ("collect", ["check"])


@pytest.mark.parametrize(
    "entry",
    [
        "requires: [{file: HOST/tool}]",
        "requires: [{tool: tool}]",
        "activate: HOST/tool",
        "prepare: [{copy: HOST/*}]",
    ],
)
def test_host_files_are_keyed(demo, tmp_path, monkeypatch, entry):
    host = write(tmp_path / "host", {"tool": "#!/bin/sh\nexport VERSION=1\n"})
    monkeypatch.setenv("PATH", f"{host}:{os.environ['PATH']}")
    demo.recipe(f"{entry.replace('HOST', str(host))}\nbuild: [{{run: echo one >> TRACE}}]")
    assert [demo.make()["action"], demo.make()["action"]] == ["clean", "nothing"]
    write(host, {"tool": "#!/bin/sh\nexport VERSION=2\n"})
    assert (demo.make()["action"], demo.ran()) == ("clean", ["one", "one"])


def test_a_host_artifact_is_keyed(demo, tmp_path):
    demo.edit("artifacts:", f"artifacts:\n  - copy: {tmp_path}/host/vendor.txt")
    for version in "12":
        write(tmp_path / "host", {"vendor.txt": version})
        demo.make()
        assert (demo.kit / "vendor.txt").read_text() == version


def test_the_compiler_behind_an_unchanged_wrapper_is_keyed(demo, tmp_path, monkeypatch):
    host = write(
        tmp_path / "host", {"cc": f"#!/bin/sh\ncat {tmp_path}/host/version\n", "version": "cc 11.1\n"}
    )
    monkeypatch.setenv("PATH", f"{host}:{os.environ['PATH']}")
    demo.make()
    write(host, {"version": "cc 12.1\n"})
    assert "the compiler cc changed" in demo.make()["reasons"]


def test_a_requirement_of_the_checks_alone_recompiles_nothing(built):
    built.edit("sources:", "requires: [{tool: sort, for: verify, when: {suite: long}}]\nsources:")
    built.make(options={"suite": "long"})
    assert built.ran() == ["check"]


def test_the_callers_environment_is_neither_passed_nor_keyed(built, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    assert built.make()["action"] == "nothing"
    built.edit('echo "$word"', 'echo "$CFLAGS"')
    built.make()
    assert built.result == "patched\n-O2\n"


def test_a_source_around_the_project_settles(demo):
    demo.edit("../../app}", "../../app}\n  everything: {path: ../..}")
    assert [demo.make()["action"] for _ in range(2)] == ["clean", "nothing"]


def test_a_pinned_git_source_needs_neither_upstream_nor_cache_when_nothing_changed(demo, tmp_path):
    commit(tmp_path / "upstream", {"text": "original\n"}, tag="v1")
    demo.edit("{path: ../../app}", f"{{git: 'file://{tmp_path}/upstream', ref: v1}}")
    demo.make()
    shutil.rmtree(tmp_path / "upstream")
    shutil.rmtree(demo.cache)
    assert demo.make()["action"] == "nothing"


def real_inputs(project):
    """Those of a real build, with fixed values for what differs between hosts."""
    project.recipe("""
        options: {a: b}
        requires: [{file: notes}, {tool: sort}, {tool: cat, for: verify}]
        sources: {app: {path: app}}
        prepare: [{patch: one.patch, in: app}, {copy: app/f, to: more}]
        build: [{run: echo $a, in: app}, {define: {X: "${WORK}"}}]
        artifacts: {copy: more/f}
        verify: {run: test -f "$OUT/f"}
    """)
    write(project.root / "recipes/demo", {"notes": "n", "app/f": "1\n", "one.patch": diff("f", "1\n", "2\n")})
    build = Build(Job.resolve(Request("demo", project.root)))
    inputs = build.inputs()
    varying = ("target", "compiler", "tool")
    return replace(
        inputs,
        host=[each._replace(key="") if each.kind in varying else each for each in inputs.host],
        checks="",
        audit="",
    )


def test_keys_do_not_drift_between_releases(project):
    """A new value here makes every user build everything again; change it only on purpose."""
    inputs = real_inputs(project)
    kinds = {each.kind for each in (*inputs.host, *inputs.tree, *inputs.steps)}
    assert kinds == {
        *["target", "environment", "sandbox", "compiler", "file", "tool", "source", "patch", "copy", "step"]
    }
    assert inputs.kit_key[:16] == "bb420bcedeb5f89a"


def test_rewording_a_label_changes_no_key(project, monkeypatch):
    before = real_inputs(project).kit_key
    monkeypatch.setattr(keys.Input, "label", "other words")
    assert real_inputs(project).kit_key == before


def test_a_compiler_that_one_step_names_is_keyed(project, tmp_path):
    project.recipe(f"build: [{{run: '$CC > $OUT/made', env: {{CC: {tmp_path}/mycc -O2}}}}]")
    for release in ("one", "two"):
        write(tmp_path, {"mycc": f"#!/bin/sh\necho {release}\n"})
        assert Path(project.build()["kit"], "made").read_text() == f"{release}\n"


@pytest.mark.parametrize(
    ("entry", "program"),
    [
        ("path: [{}]", "generate"),
        ("activate: [{}/setup.sh]", "generate"),
        ("path: [{}]", "${G:-generate}"),
        ("env: {{PATH: '{}:/usr/bin:/bin'}}", "generate"),
    ],
)
def test_a_program_on_the_recipes_own_path_is_keyed(project, tmp_path, entry, program):
    project.recipe(f"{entry.format(tmp_path)}\nbuild: [run: '{program} > $OUT/made']")
    for release in ("one", "two"):
        write(tmp_path, {"generate": f"#!/bin/sh\necho {release}\n", "setup.sh": f"PATH={tmp_path}:$PATH\n"})
        assert Path(project.build()["kit"], "made").read_text() == f"{release}\n"


def test_a_program_on_a_steps_own_path_is_keyed(project, tmp_path):
    project.recipe(f"build: [{{run: generate > $OUT/made, env: {{PATH: '{tmp_path}:/usr/bin:/bin'}}}}]")
    for release in ("one", "two"):
        write(tmp_path, {"generate": f"#!/bin/sh\necho {release}\n"})
        assert Path(project.build()["kit"], "made").read_text() == f"{release}\n"


def test_options_that_read_alike_get_directories_of_their_own(project):
    project.recipe("options: {a: none, b: none}\nbuild: [{run: echo $a $b > $OUT/made}]")
    given = [{"a": "x-b-y"}, {"a": "x", "b": "y"}, {"a": "x-y"}]
    names = [Path(kitbuild.build("demo", project=project.root, options=each)["kit"]).name for each in given]
    assert names[1:] == ["demo-a-x-b-y", "demo-a-x-y"] and names[0] not in names[1:]


def test_a_file_that_an_option_finds_is_keyed(project, tmp_path):
    project.recipe(f"options: {{v: {{find: ['{tmp_path}/v*.h']}}}}\nbuild: [{{run: cp $v $OUT/made}}]")
    for release in ("one", "two"):
        write(tmp_path, {"vendor.h": release})
        assert Path(project.build()["kit"], "made").read_text() == release


def test_a_compiler_in_cmakes_defines_is_keyed(project, tmp_path):
    lists = "cmake_minimum_required(VERSION 3.15)\nproject(m C)\nadd_executable(m m.c)\ninstall(TARGETS m)\n"
    write(tmp_path / "app", {"CMakeLists.txt": lists, "m.c": "int main(void) { return V; }\n"})
    project.recipe(f"""
        sources: {{app: {{path: {tmp_path}/app}}}}
        build: [{{cmake: {{source: app, install: true, defines: {{CMAKE_C_COMPILER: {tmp_path}/mycc}}}}}}]
    """)
    for release in (1, 2):
        write(tmp_path, {"mycc": f'#!/bin/sh\nexec cc -DV={release} "$@"\n'})
        assert subprocess.run([Path(project.build()["kit"], "bin/m")]).returncode == release


def test_why_names_the_variables_that_differ(built):
    built.edit("mild", "hot")
    assert built.make(dry_run=True)["variables"] == ["FLAVOUR"]


def test_a_record_without_variables_names_none():
    assert keys.changed_variables([], [keys.Input("variable", "PATH", "c")]) == []
