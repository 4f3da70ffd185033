import json
import re
import shutil

import pytest

import kitbuild
from kitbuild.commands.compare.comparison import compare
from kitbuild.commands.compare.rounds import Limits
from kitbuild.core.errors import HostError, UsageError, VerifyError
from kitbuild.core.events import Reporter
from tests.compat import sample
from tests.support import Project, diff, write

SOURCE = "int kept(void) { return 1; }\nint old(void) { return 2; }\n"
NEWER = """#include <stdlib.h>
int kept(void) { return 1; }
void *fresh(void) { return reallocarray(0, 1, 1); }
"""
RECIPE = """
    options:
      major: {default: "1"}
      speed: {default: "100"}
      needed: {default: /bin/sh}
      extra: {default: "true"}
    requires: [{file: "${needed}", for: verify}]
    sources:
      src: {path: src}
    build:
      - run: |
          mkdir "$OUT/lib" "$OUT/tests"
          cc -shared -fPIC src/a.c -Wl,-soname,liba.so.$major -o "$OUT/lib/liba.so.$major"
          cc -shared -fPIC src/a.c -o "$OUT/tests/libhelper.so"
          echo "$speed" > "$OUT/tests/speed"
    verify:
      - name: <speed>
        run: read -r speed < "$OUT/tests/speed"; echo "$speed GFLOPS in $((1000 / speed)) ms"; eval "$extra"
        figures:
          gflops: (\\d+) GFLOPS
          time: {match: (\\d+) ms, better: lower}
      - {name: second, when: {major: "2"}, run: "true"}
"""


@pytest.fixture(scope="module")
def kits(tmp_path_factory):
    root = tmp_path_factory.mktemp("kits")
    project = Project(root / "project")
    project.recipe(RECIPE)
    project.write({"recipes/demo/src/a.c": SOURCE, "new.patch": diff("a.c", SOURCE, NEWER)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KITBUILD_HOME", str(root / "cache"))
        kitbuild.build("demo", project=project.root, out=root / "a")
        more = {"options": {"major": 2, "speed": 50}, "patches": [("src", str(project.root / "new.patch"))]}
        kitbuild.build("demo", project=project.root, out=root / "b", **more)
    return root / "a", root / "b"


def compared(*paths, runs=3, options=None, **more):
    return compare(paths, Reporter(), Limits(runs=runs), options=options or {}, **more)


def test_everything_that_differs(project, kits):
    flags = ["--json", "--runs", 3, "--html", "page.html", "--fail-on", "slower,results", "--fail-on", "abi"]
    report = project.run("compare", *kits, *flags, status=6).json
    assert [each["text"] for each in report["inputs"] if each["kind"] in ("patch", "option")] == [
        "patch new.patch is new",
        "option major 1 -> 2",
        "option speed 100 -> 50",
    ]
    assert report["files"] == {
        "added": ["lib/liba.so.2"],
        "removed": ["lib/liba.so.1"],
        "changed": ["tests/libhelper.so", "tests/speed"],
    }
    assert report["abi"] == {
        "added": [{"file": "lib/liba.so.2", "symbol": "fresh"}],
        "removed": [{"file": "lib/liba.so.1", "symbol": "old"}],
        "sonames": [{"file": "lib/liba.so.1", "a": "liba.so.1", "b": "liba.so.2"}],
        "unread": [],
        "floor": [{"name": "glibc", "a": None, "b": "2.26", "raised": True}],
    }
    assert report["results"] == [{"check": "second", "a": "absent", "b": "passed", "problem": None}]
    keys = ("check", "name", "a", "b", "speedup", "low", "high", "verdict")
    assert [[each[key] for key in keys] for each in report["figures"]] == [
        ["<speed>", "gflops", 100, 50, 0.5, 0.5, 0.5, "slower"],
        ["<speed>", "time", 10, 20, 0.5, 0.5, 0.5, "slower"],
    ]
    assert [each.partition(":")[0] for each in report["failures"]] == ["slower", "abi"]

    page = (project.root / "page.html").read_text()
    assert "&lt;speed&gt;" in page and "<speed>" not in page and "lib/liba.so.1: old" in page
    assert re.findall(r'<circle cx="([^"]*)"', page) == ["9.68%"] * 2  # 0.5, from 1.5 ** -2 to 1.5
    assert not re.search(r"<script|src=|href=\"(?!data:)", page)


def test_the_text_of_an_improvement(project, kits):
    shown = project.run("compare", *kits[::-1], "--runs", 3, "--fail-on", "slower").stdout
    assert re.search(r"time \(lower is better\) +20.0 +10.0 +2.00x +2.00 to 2.00 +faster", shown)
    assert "glibc 2.26 -> (none)" in shown and shown.endswith("B against A: 2 faster\n")


def test_a_kit_is_the_same_as_itself(kits):
    report = compared(kits[0], kits[0], fail_on=["slower", "abi", "results"])
    assert (report["exit_code"], report["inputs"], report["results"]) == (0, [], [])
    assert not any([*report["files"].values(), *report["abi"].values()])
    assert [each["verdict"] for each in report["figures"]] == ["same", "same"]


@pytest.mark.parametrize("failing_run", [1, 3])
def test_a_kit_that_fails_once_has_no_speed(kits, tmp_path, failing_run):
    script = f"echo >> {tmp_path}/$speed; test $speed$(wc -l < {tmp_path}/$speed) != 50{failing_run}"
    report = compared(*kits, options={"extra": script}, fail_on=["slower", "results"])
    assert (report["figures"], len(report["failures"])) == ([], 2)
    assert report["not_measured"] == "B failed the check '<speed>': the script exited with status 1"
    assert [report["results"][0][key] for key in ("check", "a", "b")] == ["<speed>", "passed", "failed"]


def test_kits_that_cannot_run_here_are_compared_as_files_but_pass_no_gate(kits):
    report = compared(*kits, options={"needed": "/absent"})
    assert report["abi"]["removed"] and report["not_measured"] == "a kit cannot run on this host"
    with pytest.raises(HostError, match="/absent"):
        compared(*kits, options={"needed": "/absent"}, fail_on=["results"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"sped": "1"}}, "neither kit has an option 'sped'"),
        ({"fail_on": ["slow"]}, "'slow' is not"),
        ({"fail_on": ["slower"], "runs": 2}, "slower needs --runs 3"),
        ({"fail_on": ["results"], "runs": 0}, "results needs --runs 1"),
    ],
)
def test_wrong_flags(kits, arguments, message):
    with pytest.raises(UsageError, match=message):
        compared(*kits, **arguments)


def test_a_modified_kit_is_refused(kits, tmp_path):
    copy = write(shutil.copytree(kits[1], tmp_path / "copy"), {"tests/speed": "900\n"})
    with pytest.raises(VerifyError, match="tests/speed"):
        compared(kits[0], copy)


def test_a_kit_of_the_first_release(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sample.PATH)
    sample.lay_out(project)
    old = sample.restore_kit(tmp_path / "old")
    assert "floor" not in json.loads((old / "manifest.json").read_text())
    report = compared(old, project.root / project.build("-o", "speed=60")["kit"])
    assert "option speed 120 -> 60" in [each["text"] for each in report["inputs"]]
    assert not [each for each in report["inputs"] if each["kind"] in ("source", "patch")]
    assert not any(report["abi"].values())
    assert [(each["name"], each["speedup"]) for each in report["figures"]] == [("gflops", 0.5)]


def test_the_page_is_not_written_into_a_kit(project, kits):
    run = project.run("compare", *kits, "--runs", 0, "--html", kits[1] / "manifest.json", status=2)
    assert "would change a kit" in run.stderr
