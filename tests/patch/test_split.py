import pytest

from tests.support import commit, diff, git, write
from tests.support.patch_commands import TEXT, files_in
from tests.support.patching_harness import numbered

HEADER = "Description: Everything\nAuthor: 李四 <li@example.org>\nForwarded: no\n\n"


@pytest.fixture
def fork(harness):
    """Its changes are the series' only patch: a kernel, a fix, a mode and a deletion."""
    fork = harness.fork()
    (fork / "run.sh").chmod(0o644)
    commit(fork, {"kernel/k.c": "k\n", "kernel/k.h": "h\n", "f": numbered(40, l10="ten"), "g": None})
    patch = HEADER + git(fork, "diff", "v1") + "\n"
    write(harness.series, {"series": "# Theirs\n0001-all.patch  # big\n", "0001-all.patch": patch})
    return fork


def parts(report):
    return {patch["name"]: patch["files"] for patch in report["patches"]}


def test_the_parts_give_the_same_tree_and_keep_the_header(harness, fork):
    before = harness.saved()["0001-all.patch"]
    flags = ("--part", "kernel=*.c", "--part", "fix=f", "--part", "kernel=kernel/*.h", "--modes", "apart")
    expected = {
        "0001-kernel.patch": ["kernel/k.c", "kernel/k.h"],
        "0001-fix.patch": ["f"],
        "0001-all.patch": ["g"],
        "0001-modes.patch": ["run.sh"],
    }
    assert list(parts(harness.run("split", "0001-all", *flags)).items()) == list(expected.items())
    assert harness.built() == files_in(fork)
    assert harness.saved()["series"].decode() == "# Theirs\n" + "\n".join(expected) + "  # big\n"
    fix = HEADER.replace("Everything", "Everything (fix)") + git(fork, "diff", "v1", "f") + "\n"
    assert harness.saved()["0001-fix.patch"].decode() == fix
    assert (harness.project.root / "patches/.replaced/demo/1/0001-all.patch").read_bytes() == before


def test_noise_is_listed_dropped_and_named(harness, fork):
    kinds = {"f": "changed", "g": "deleted", "kernel/k.c": "new", "kernel/k.h": "new", "run.sh": "mode"}
    assert harness.run("list")["patches"][0]["changes"] == kinds
    report = harness.run("split", "0001-all.patch", "--modes", "drop", "--drop", "/g")
    assert report["dropped"] == ["g", "run.sh"]
    git(fork, "checkout", "v1", "g", "run.sh")
    assert harness.built() == files_in(fork)


def test_a_strip_level_and_a_files_changes_in_several_commits(harness):
    first = diff("f", TEXT, numbered(41)) + diff("g", TEXT, numbered(41))
    commits = (first, diff("f", numbered(41), numbered(42)))
    text = "".join(
        f"From {str(at) * 40} Mon Sep 17 00:00:00 2001\nSubject: Step {at}\n\n{each}"
        for at, each in enumerate(commits, 1)
    )
    write(harness.series, {"series": "x.diff -p0\n", "x.diff": text.replace(" a/", " ").replace(" b/", " ")})
    before = harness.built()
    assert parts(harness.run("split", "x", "--part", "own=f")) == {"own.patch": ["f"], "x.diff": ["g"]}
    assert harness.saved()["series"] == b"own.patch -p0\nx.diff -p0\n" and harness.built() == before
    assert b"Subject: Step 2" in harness.saved()["own.patch"]


def test_parts_that_would_give_another_tree_are_refused(harness):
    """A link is a second name of a file, so the order of the two sections matters."""
    (harness.upstream / "alias").symlink_to(".")
    commit(harness.upstream, {"f": "a\n"}, "v1")
    write(harness.series, {"series": "x\n", "x": diff("f", "a\n", "b\n") + diff("alias/f", "b\n", "c\n")})
    assert "Nothing was written" in harness.refusal("split", "x", "--part", "first=alias", status=5)


def test_a_copy_that_would_be_made_from_a_changed_file_is_refused(harness):
    copies = "".join(
        f"diff --git a/f b/{name}\nsimilarity index 100%\ncopy from f\ncopy to {name}\n" for name in "c"
    )
    write(
        harness.series,
        {"series": "x\n", "x": copies + "diff --git a/f b/f\n" + diff("f", TEXT, numbered(41))},
    )
    before = harness.built()
    assert parts(harness.run("split", "x", "--part", "first=f")) == {"first.patch": ["c", "f"]}
    assert harness.built() == before


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "nothing to split by"),
        (["--part", "a=kernal"], "'kernal' matches no file"),
        (["--part", "a=kernel", "--part", "b=*.c"], "'*.c' matches no file"),
        (["--part", "../a=f"], "cannot be the name"),
        (["--part", "all=f"], "two patches would be named"),
        (["--part", "mine=f"], "exists with other contents"),
        (["--drop", "*"], "nothing would be left"),
        (["--modes", "yes"], "not keep, apart or drop"),
    ],
)
def test_refusals(harness, fork, flags, said):
    write(harness.series, {"0001-mine.patch": "not listed, but mine"})
    assert said in harness.refusal("split", "0001-all", *flags)


def test_a_change_that_a_later_patch_needs_is_not_dropped(harness, fork):
    write(harness.series, {"series": "0001-all.patch\nlater\n", "later": diff("kernel/k.c", "k\n", "K\n")})
    assert "needs the change to app/kernel/k.c" in harness.refusal(
        "split", "0001-all", "--drop", "*.c", status=5
    )


@pytest.mark.parametrize("extends", [False, True])
def test_a_patch_in_a_source_becomes_a_series_of_the_project(harness, fork, extends):
    commit(harness.root / "vendor", {"v1/0001-all.patch": harness.saved()["0001-all.patch"]})
    more = f"  vendor: {{git: {harness.root}/vendor}}\noptions: {{set: {{default: v1}}}}\n"
    entry = '{patch: "vendor/${set}/0001-all.patch", in: app, keep_modes: true, when: {set: v1}}'
    harness.recipe(f"\n  - {entry}", more=more)
    before = harness.built()
    report = harness.run("split", "0001-all", "--part", "kernel=kernel")
    assert (harness.project.root / "patches/all/series").read_text() == "0001-kernel.patch\n0001-all.patch\n"
    entry = report["next"].splitlines()[-1]
    if extends:
        harness.project.recipe(f"extends: demo\nprepare:\n{entry}\n", name="ours")
    else:
        harness.recipe(f"\n{entry}", more=more)
    recipe = "ours" if extends else "demo"
    assert harness.built(recipe) == before
    assert harness.built(recipe, "-o", "set=none") == files_in(harness.upstream)


def test_a_patch_that_applies_in_two_places_is_chosen_with_in(harness):
    harness.project.write({"both.patch": diff("f", TEXT, numbered(41)) + diff("g", TEXT, numbered(41))})
    harness.recipe("[{copy: 'app/*', to: two}, {patch: both.patch, in: app}, {patch: both.patch, in: two}]")
    assert "in app and two Choose one with --in" in harness.refusal("split", "both", "--part", "a=f")
    assert "no patch applies in typo" in harness.refusal("split", "both", "--part", "a=f", "--in", "typo")
    advice = harness.run("split", "both", "--part", "a=f", "--in", "two")["next"]
    assert "in: two" in advice and "extending" not in advice


def test_a_series_that_applies_in_two_places_is_tried_in_both(harness):
    write(
        harness.series, {"series": "a\n", "a": diff("f", TEXT, numbered(41)) + diff("g", TEXT, numbered(41))}
    )
    harness.project.write({"later.patch": diff("g", numbered(41), numbered(42))})
    uses = "{series: demo, in: app}, {series: demo, in: two}, {patch: later.patch, in: two}"
    harness.recipe(f"[{{copy: 'app/*', to: two}}, {uses}]")
    assert "needs the change to two/g" in harness.refusal(
        "split", "a", "--in", "app", "--drop", "g", status=5
    )
