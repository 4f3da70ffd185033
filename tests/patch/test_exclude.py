import json

import pytest

from kitbuild.core.errors import PatchError
from kitbuild.trees.patterns import matches
from tests.support import commit, diff, git, write
from tests.support.patch_commands import TEXT
from tests.support.patching_harness import numbered

NO_DATA = """diff --git a/logo.png b/logo.png
index 1234567..89abcde 100644
Binary files a/logo.png and b/logo.png differ
"""


@pytest.fixture(autouse=True)
def series(harness):
    patch = diff("f", TEXT, numbered(41)) + NO_DATA + diff("docs/gone", "a\n", "b\n")
    write(harness.series, {"series": "a\n", "a": patch})
    harness.recipe("[{series: demo, in: app, exclude: ['*.png', docs]}]")


def test_a_build_leaves_out_and_records(harness):
    harness.built()
    assert (harness.root / "kit/app/f").read_text() == numbered(41)
    manifest = harness.root / "kit/manifest.json"
    assert json.loads(manifest.read_text())["patches"][0]["excluded"] == ["docs/gone", "logo.png"]


def test_a_changed_pattern_rebuilds_and_a_useless_one_warns(harness):
    harness.built()
    harness.recipe("[{series: demo, in: app, exclude: ['*.png', docs, f, typo]}]")
    run = harness.project.run("build", "demo")
    assert (harness.project.root / "out/demo/app/f").read_text() == TEXT
    assert run.stderr.count("matches no file") == 1 and "`exclude: typo`" in run.stderr


def test_the_error_for_a_section_without_data_names_the_way_out(harness):
    harness.recipe()
    assert "`exclude: [logo.png]`" in harness.project.build(status=5)["error"]["hint"]


def test_a_saved_patch_keeps_its_excluded_sections(harness):
    harness.edit()
    assert harness.save() == {"a": "unchanged"}
    harness.amend("HEAD", {"f": numbered(42)})
    assert harness.save() == {"a": "changed"} and NO_DATA.encode() in harness.saved()["a"]
    harness.record({"new.png": "x"}, "Would be left out")
    with pytest.raises(PatchError, match=r"changes new\.png"):
        harness.save()


@pytest.mark.parametrize(
    ("pattern", "selected"),
    [
        ("a", ["a", "b/a", "a.d/a/c.c"]),
        ("/a", ["a"]),
        ("./a", ["a"]),
        ("*.c", ["a.d/a/c.c"]),
        ("a.d/*.c", []),
        ("a.d/**/*.c", ["a.d/a/c.c"]),
        ("b/", ["b/a"]),
    ],
)
def test_patterns(pattern, selected):
    assert [path for path in ("a", "b/a", "a.d/a/c.c") if matches(path, [pattern])] == selected


def test_a_dry_run_foresees_that_a_file_was_moved_to_an_excluded_name(harness):
    git(harness.upstream, "mv", "f", "f.png")
    commit(harness.upstream, {}, "v2")
    report = harness.run("rebase", "--ref", "app=v2", "--dry-run", status=5)
    assert "The save would fail" in report["next"] and "changes f.png" in report["next"]
    assert [each["outcome"] for each in report["patches"]] == ["rebased"]
