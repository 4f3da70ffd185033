"""A kit is exact only if a clean build would give the same files."""

import os
import subprocess

import pytest

from kitbuild.host import facts
from tests.support import KITBUILD, commit, diff, write

PRINTS_V = '#include <stdio.h>\nint main(void) { printf("%d", V); }\n'


def app(demo, files, build, **sections):
    demo.write({f"app/{name}": text for name, text in files.items()})
    more = "".join(f"{name}: {text}\n" for name, text in sections.items())
    demo.recipe(f"sources: {{app: {{path: ../../app}}}}\nbuild: {build}\n{more}")


def printed(demo):
    return subprocess.run([demo.kit / "main"], capture_output=True, text=True).stdout


def test_a_failed_step_that_was_edited_leaves_an_inexact_tree(demo):
    files = {
        "a.c": "int a(void) { return V; }\n",
        "m.c": '#include <stdio.h>\n#if V < 2\n#error\n#endif\nint a(); int main() { printf("%d", a()); }\n',
        "Makefile": "main: a.o m.o\n\t$(CC) $^ -o $(OUT)/main\n",
    }
    app(demo, files, "{in: app, run: make CFLAGS=-DV=1}")
    demo.fail(1)
    demo.edit("V=1", "V=2")
    assert (demo.make()["exact"], printed(demo)) == (False, "1")
    assert "wrote files" in demo.manifest()["inexact"][0] and not list(demo.cache.glob("kits/*"))
    assert "not exact" in demo.run("verify", demo.kit).stderr
    assert "needs an exact kit" in demo.run("image", "--kit", demo.kit, "--emit", "c", status=2).stderr
    assert (demo.make(locked=True)["exact"], printed(demo)) == (True, "2")


def test_a_failed_step_that_resumes_exactly_does_not_once_it_is_replaced(demo):
    lists = "cmake_minimum_required(VERSION 3.15)\nproject(m NONE)\n"
    lists += "add_custom_target(fail ALL COMMAND touch left.o COMMAND false)\n"
    app(demo, {"CMakeLists.txt": lists}, "{cmake: {source: app}}", artifacts="{copy: '**/*.o'}")
    demo.fail(1)
    demo.edit("{cmake: {source: app}}", "{run: touch made.o}")
    report = demo.make()
    assert (report["exact"], report["artifacts"]) == (False, ["build/left.o", "made.o"])
    assert demo.make(locked=True)["artifacts"] == ["made.o"]


def test_what_a_removed_step_left_in_out_is_deleted(demo):
    demo.recipe("build:\n- run: touch $OUT/kept\n- run: touch $OUT/left; false")
    demo.fail(1)
    demo.edit("- run: touch $OUT/left; false", "")
    assert demo.make()["artifacts"] == ["kept"]


def test_an_appended_step_runs_alone(built):
    built.edit("artifacts:", f"  - {{name: three, run: 'echo three >> {built.trace}'}}\nartifacts:")
    report = built.make(locked=True)
    assert (report["reasons"][0], built.ran()) == ("step 'three' is new", ["three", "check"])


@pytest.mark.parametrize("flags", [{}, {"locked": True}])
def test_an_edit_by_hand_is_neither_built_nor_lost(demo, flags):
    demo.broken.touch()
    demo.fail(1)
    demo.broken.unlink()
    (demo.work / "app/text").write_text("patched by hand\n")
    assert "app/text" in demo.fail(2, **flags).message
    demo.write({"nightly.yaml": "format: 1\nbuilds: [{recipe: demo}]\n"})
    demo.start("nightly", "nightly.yaml").communicate()
    assert (demo.work / "app/text").read_text() == "patched by hand\n"
    assert not demo.make(resume=True)["exact"]


def test_what_a_shell_built_makes_the_kit_inexact(demo):
    demo.broken.touch()
    demo.fail(1)
    demo.broken.unlink()
    demo.run("shell", "demo", "-c", "echo patched in a shell > first")
    assert (demo.make()["exact"], demo.result) == (False, "patched in a shell\n")
    assert (demo.make(locked=True)["action"], demo.result) == ("clean", "patched\nplain\n")


def test_a_shell_that_only_looked_costs_nothing(demo):
    demo.broken.touch()
    demo.fail(1)
    demo.broken.unlink()
    demo.run("shell", "demo", "-c", "cat first")
    assert demo.make(locked=True)["action"] == "resume"


@pytest.mark.full
def test_a_file_that_a_full_disk_cut_short_is_made_again(demo):
    app(
        demo,
        {"Makefile": "table:\n\tseq 200000 > table\n"},
        "{in: app, run: make}",
        artifacts="{copy: app/table}",
    )
    build = " ".join([*KITBUILD, "build", "demo"])
    script = f"""
        set -e; mkdir {demo.cache}; mount -t tmpfs -o size=8m tmpfs {demo.cache}
        head -c 7500000 /dev/zero > {demo.cache}/other
        if {build}; then exit 1; fi
        test -s {demo.cache}/work/*/live/work/app/table; rm {demo.cache}/other; {build}
    """
    subprocess.run(["unshare", "-rm", "bash", "-c", script], cwd=demo.root, check=True)
    assert (demo.kit / "table").read_text().endswith("\n200000\n")


def test_a_source_that_is_saved_during_a_download_is_not_built_under_its_old_key(demo, server):
    url = server.put("large.txt", b"x")
    demo.edit("sources:", f"sources:\n  large: {{url: '{url}'}}")
    demo.write({"app/note": "old"})
    server.on_request = lambda: demo.write({"app/note": "experiment"})
    assert "changed during this run" in demo.fail(4).message
    assert not demo.kit.exists()


def test_a_host_file_that_changes_during_the_build(demo, tmp_path):
    write(tmp_path, {"vendor.h": "1"})
    demo.recipe(f"requires: {{file: {tmp_path}/vendor.h}}\nbuild: {{run: echo 2 > {tmp_path}/vendor.h}}")
    assert not demo.make()["exact"]


@pytest.mark.parametrize("script", ["export word; env", "declare -p word", "word+=x; set"])
def test_an_option_that_is_named_without_a_dollar_is_keyed(demo, script):
    demo.recipe(f'options: {{word: plain}}\nbuild: {{run: "{script} > $OUT/word"}}')
    demo.make()
    demo.make(options={"word": "fancy"}, out=demo.kit)
    assert "fancy" in (demo.kit / "word").read_text()


@pytest.mark.parametrize("where", ["env: {CFLAGS: -march=native}", ""])
def test_a_tuned_build_is_not_shared_between_processors(demo, monkeypatch, where):
    """The flag is in the recipe, or only in upstream's files. ccache must not serve the object either."""
    compiler = f'#!/bin/sh\necho "$*" | grep -q -- "-c " && echo compiled >> {demo.trace}\n'
    host = write(demo.root / "host", {"cc": compiler + 'exec /usr/bin/cc "$@"\n'})
    monkeypatch.setenv("PATH", str(host), prepend=":")
    files = {"m.c": "int m;\n", "Makefile": "all:\n\tcc -march=native -c m.c -o $(OUT)/m.o\n"}
    demo.write({f"app/{name}": text for name, text in files.items()})
    demo.recipe(f"{where}\nsources: {{app: {{path: ../../app}}}}\nbuild: {{in: app, run: make}}")
    outcomes = []
    for name in ("newer", "older", "newer"):
        monkeypatch.setattr(facts, "tuning", lambda name=name: facts.Tuning(name, []))
        outcomes.append((demo.make()["action"], demo.ran(), demo.manifest()["floor"]["processor"]["name"]))
    assert outcomes == [
        ("clean", ["compiled"], "newer"),
        ("clean", ["compiled"], "older"),
        ("restore", [], "newer"),
    ]


def test_a_tuned_build_says_so(project):
    project.recipe("build: {run: '$CC -march=native -c -x c /dev/null -o $OUT/m.o'}")
    assert "the kit is tuned with =native" in project.run("build", "demo").stderr


def test_a_build_that_is_not_tuned_is_shared_between_processors(built, monkeypatch):
    monkeypatch.setattr(facts, "tuning", lambda: facts.Tuning("another", []))
    assert built.make()["action"] == "nothing"


@pytest.mark.parametrize(
    ("build", "more"),
    [
        ("{cmake: {source: app}}", {"incremental": "true", "artifacts": "{copy: build/main}"}),
        pytest.param(
            "{in: app, run: $CC -Ituned -Igeneric -c m.c; $CC m.o -o $OUT/main}", {}, marks=pytest.mark.full
        ),  # with ccache
    ],
)
def test_a_new_header_that_shadows_an_old_one(demo, build, more):
    lists = "cmake_minimum_required(VERSION 3.15)\nproject(m C)\n"
    lists += "include_directories(tuned generic)\nadd_executable(main m.c)\n"
    files = {"m.c": f"#include <v.h>\n{PRINTS_V}", "generic/v.h": "#define V 1\n", "tuned/README": ""}
    app(demo, {**files, "CMakeLists.txt": lists}, build, **more)
    demo.make()
    demo.write({"app/tuned/v.h": "#define V 2\n"})
    demo.make()
    assert printed(demo) == "2"


GENERATED = {
    "Makefile": "all: a.out z.out\n%.out: %.in\n\techo $@ >> made; cp $< $@\n",
    **{f"{name}.{suffix}": "1\n" for name in "az" for suffix in ("in", "out")},
    "made": "",
}


@pytest.mark.parametrize("kind", ["git", "path"])
@pytest.mark.parametrize(("patched", "made"), [([], ""), (["z.in"], "z.out\n"), (["a.in", "a.out"], "")])
def test_make_regenerates_exactly_what_a_patch_made_stale(demo, tmp_path, kind, patched, made):
    commit(tmp_path / "upstream", GENERATED)
    os.utime(tmp_path / "upstream/a.out", (1e9, 1e9))
    patch = "".join(diff(name, "1\n", "2\n") for name in patched)
    demo.write({"patches/demo/fix.patch": patch, "patches/demo/series": "fix.patch\n" * bool(patched)})
    demo.recipe(f"""
        sources: {{app: {{{kind}: {tmp_path}/upstream}}}}
        prepare: {{series: demo, in: app}}
        build: {{in: app, run: make; cp made $OUT}}
    """)
    demo.make()
    assert (demo.kit / "made").read_text() == made


def test_a_copy_that_undoes_a_patch_is_named(demo):
    demo.edit("env:", "  - {copy: app/other, to: app, rename: text}\nenv:")
    demo.write({"app/other": "patched by a copy\n"})
    assert "fix.patch" in demo.run("build", "demo").stderr.partition("warning")[2]


def test_a_report_says_where_and_when_the_checks_ran(built):
    assert built.make()["checked"] == {
        "now": False,
        "on": os.uname().nodename,
        "at": built.manifest()["created"],
    }
    assert built.make(clean=True)["checked"]["now"]


@pytest.mark.parametrize("name", ["main", "libmain.a", "libmain.so.1"])
def test_a_binary_that_was_left_in_a_source_is_built_again(demo, name):
    files = {"Makefile": f"{name}: m.c\n\tcp m.c $@\n", "m.c": "edited", name: b"\x7fELF old"}
    app(demo, files, f"{{in: app, run: make; cp {name} $OUT}}")
    (demo.root / "app" / name).chmod(0o755 if name == "main" else 0o644)
    demo.make()
    assert (demo.kit / name).read_bytes() == b"edited"
