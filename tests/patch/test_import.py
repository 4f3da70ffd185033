"""`patch import`, and its inverse `patch export`."""

import re
import shutil

import pytest

from tests.support import commit, diff, git, write
from tests.support.patch_commands import TEXT, UPSTREAM, files_in
from tests.support.patching_harness import Link, lay, numbered

EVERY_KIND = {
    "g": None,
    "moved g": TEXT,
    "新/dos.txt": "a\r\nb\r\n",
    "binary": b"\0\1",
    "empty": "",
    "link": Link("f"),
    "run.sh": "no longer a script",
}


@pytest.fixture
def fork(harness):
    """Two commits on top of the source. The recipe's series does not exist yet."""
    shutil.rmtree(harness.series)
    fork = write(harness.fork(), {"f": numbered(40, l10="ten")})
    author = ("--author=李四 <li@example.org>", "--date=2024-01-02T03:04:05+0800")
    git(fork, "commit", "-qam", "[KDNN] 加速 GEMM\n\nWhy.", *author)
    commit(lay(fork, EVERY_KIND), {})
    return fork


def mbox_of(fork, *flags):
    git(fork, "format-patch", *flags, "--output=../fork.mbox", "v1")
    return fork.parent / "fork.mbox"


def names(report):
    return [patch["name"] for patch in report["patches"]]


@pytest.mark.parametrize("kind", ["clone", "url", "mbox"])
def test_commits_keep_their_files_author_and_message(harness, fork, kind):
    origin = {"clone": fork, "url": f"file://{fork}", "mbox": mbox_of(fork, "--cover-letter")}[kind]
    assert names(harness.run("import", "--from", origin)) == [
        "0001-KDNN-加速-GEMM.patch",
        "0002-change.patch",
    ]
    assert harness.built() == files_in(fork)
    first = harness.run("list")["patches"][0]
    assert (first["author"], first["subject"]) == ("李四 <li@example.org>", "[KDNN] 加速 GEMM")
    assert first["origin"] == f"vendor, commit:{git(fork, 'rev-parse', 'HEAD~')}"
    assert b"Date: Tue, 02 Jan 2024 03:04:05 +0800\n" in harness.saved()[first["name"]]


@pytest.mark.parametrize("kind", ["directory", "uncommitted clone", "archive", "diff"])
def test_a_copy_or_a_diff_is_one_patch(harness, fork, kind):
    origin = fork
    git(fork, "diff", "--binary", "--output=../all.diff", "v1")
    git(fork, "reset", "-q", "v1")
    if kind != "uncommitted clone":
        shutil.rmtree(fork / ".git")
    if kind == "archive":
        origin = shutil.make_archive(harness.root / "copy", "gztar", harness.root, "fork")
    elif kind == "diff":
        origin = harness.root / "all.diff"
    assert len(harness.run("import", "--from", origin)["patches"]) == 1
    assert harness.built() == files_in(fork)


def test_a_merge_is_one_patch_that_names_its_commits(harness, fork):
    git(fork, "checkout", "-qb", "side", "v1")
    side = commit(fork, {"h": numbered(41)}, "feature")
    git(fork, "checkout", "-q", "main")
    git(fork, "merge", "-q", "--no-commit", "side")
    commit(fork, {"only in the merge": "x\n"})
    assert len(harness.run("import", "--from", fork)["patches"]) == 3
    assert f"holds:\n{side:.12} feature\n".encode() in harness.saved()["0003-change.patch"]
    assert harness.built() == files_in(fork)


def test_a_range_and_excluded_files(harness, fork):
    flags = ("--range", "HEAD~..HEAD", "--exclude", "*.txt", "--exclude", "binary", "--exclude", "typo")
    said = harness.project.run("patch", "import", "demo", "--from", fork, *flags).stderr
    assert re.findall(r"(\S+) matches no changed file", said) == ["typo"]
    assert harness.run("list")["patches"][0]["files"] == ["empty", "g", "link", "moved g", "run.sh"]


@pytest.mark.parametrize("name", ["g", "moved*"])
def test_a_rename_is_excluded_whole(harness, fork, name):
    harness.run("import", "--from", fork, "--exclude", name)
    assert {"g", "moved g"} & harness.built().keys() == {"g"}


def test_files_that_a_diff_only_names_give_a_warning(harness, fork):
    write(harness.root, {"r.diff": "Only in b/src: k.c\n" + diff("f", TEXT, numbered(41))})
    assert (
        "no data for b/src: k.c" in harness.project.run("patch", "import", "demo", "--from=../r.diff").stderr
    )


def test_a_series_below_the_top_of_the_source(harness, fork):
    commit(harness.upstream, {"sub/a": "a\n"}, "v1")
    git(fork, "fetch", "-q")
    git(fork, "reset", "-q", "--hard", "origin/main")
    commit(fork, {"sub/a": "b\n", "f": "outside\n"})
    harness.recipe("[{series: demo, in: app/sub}]")
    assert "cannot reach: f" in harness.project.run("patch", "import", "demo", "--from", fork).stderr
    assert harness.built() == {**files_in(harness.upstream), "sub/a": files_in(fork)["sub/a"]}


def test_an_existing_series_is_extended_or_replaced_only_on_request(harness):
    before, file = harness.saved(), write(harness.root, {"n.diff": diff("f", TEXT, numbered(41))}) / "n.diff"
    assert "already has 3 patches" in harness.refusal("import", "--from", file)
    assert names(harness.run("import", "--from", file, "--append")) == ["0004-n.patch"]
    assert harness.saved()["series"] == before["series"] + b"0004-n.patch\n"
    assert harness.verdicts() == ["applies"] * 4
    appended, report = harness.saved(), harness.run("import", "--from", file, "--replace")
    assert set(harness.saved()) == {"series", "0001-n.patch"} and len(report["removed"]) == 4
    backup = harness.project.root / "patches/.replaced/demo/2"
    assert report["backup"] == str(backup)
    assert {name: (backup / name).read_bytes() for name in appended} == appended


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["absent"], 2, "there is no"),
        (["fork", "--range", "v1"], 2, "not a range"),
        (["fork", "--range", "v9..main"], 4, "no commit v9"),
        (["fork", "--range", "main..main"], 2, "no change to import"),
        (["fork", "--source", "app=other"], 2, "no commit to start from"),
        (["fork.mbox", "--source", "app=other"], 5, "does not apply"),
        (["fork/新"], 2, "not a copy"),
        (["fork/f"], 5, "no diff"),
    ],
)
def test_refusals(harness, fork, arguments, status, said):
    mbox_of(fork)
    write(harness.project.root, {f"other/{name}": "other\n" for name in UPSTREAM})
    assert said in harness.refusal(
        "import", "--from", harness.root / arguments[0], *arguments[1:], status=status
    )


def test_git_am_takes_an_exported_series_of_any_format(harness):
    expected, mbox = harness.built(), harness.root / "out.mbox"
    harness.run("export", "--to", mbox)
    git(harness.upstream, "am", mbox)
    assert files_in(harness.upstream) == expected
    log = git(harness.upstream, "log", "--format=%an: %s", "v1..")
    assert log == "unknown: three\nunknown: 第二个\n张三: Change line ten"


def test_export_is_the_inverse_of_import(harness, fork):
    harness.run("import", "--from", fork)
    before, mbox = harness.saved(), write(harness.root, {"out.mbox": "mine"}) / "out.mbox"
    harness.run("export", "--to", mbox)
    assert (harness.project.root / "patches/.replaced/demo/1/out.mbox").read_text() == "mine"
    git(harness.upstream, "am", mbox)
    assert files_in(harness.upstream) == files_in(fork)
    harness.run("import", "--from", mbox, "--replace")
    assert harness.saved() == before
