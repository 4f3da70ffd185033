"""`patch edit`, and `patch save` after it."""

import shutil
import subprocess

import pytest

from kitbuild.commands.patch import save
from kitbuild.core.errors import PatchError, UsageError
from kitbuild.recipe import catalog, copies
from kitbuild.trees.disk import scan
from tests.support import commit, diff, git, write
from tests.support.patch_commands import MAIL, PATCHES, SERIES, TEXT, UPSTREAM
from tests.support.patching_harness import numbered

UNCHANGED = dict.fromkeys(PATCHES, "unchanged")


@pytest.mark.parametrize("kind", ["git", "archive", "wheel"])
def test_one_commit_per_patch_and_an_untouched_save(harness, kind):
    sources = {}
    if kind == "archive":
        sources = {"app": str(harness.archive("app.tar.gz", UPSTREAM))}
    elif kind == "wheel":
        files = {
            "app-1.dist-info/RECORD": "",
            **{f"pkg/include/{name}": text for name, text in UPSTREAM.items()},
        }
        sources = {"app": str(harness.archive("app-1-py3-none-any.whl", files))}
        harness.recipe("[{series: demo, in: app/pkg/include}]")
    before = harness.saved()
    harness.edit(sources=sources)
    assert git(harness.dir, "log", "--format=%an: %s", "upstream..").splitlines() == [
        "unknown: three",
        "unknown: 第二个",
        "张三: Change line ten",
    ]
    assert git(harness.dir, "log", "-1", "--format=%ae %ai %b", "HEAD~2") == (
        "zhang@example.org 2024-01-02 03:04:05 +0800 Because of 鲲鹏."
    )
    assert (harness.dir / "g").read_text() == numbered(40, l20="twenty") and not git(
        harness.dir, "status", "-s"
    )
    assert harness.save() == UNCHANGED and harness.saved() == before


def test_the_whole_loop_through_the_command(harness):
    harness.project.run("patch", "edit", "demo", "--dir", harness.dir)
    harness.amend("HEAD~2", {"f": numbered(40, l10="TEN")})
    harness.record({"新/n": "n\n"}, "加速 GEMM: part 2\n\nWhy.", "--author=李四 <li@example.org>")
    before = harness.saved()
    assert "0004-加速-GEMM-part-2.patch" in harness.project.run("patch", "save", harness.dir).stdout

    after = harness.saved()
    assert after["series"].decode() == SERIES + "0004-加速-GEMM-part-2.patch\n"
    assert all(after[name] == before[name] for name in ("sub/two.diff", "three.patch"))
    assert after["one.patch"].decode().startswith(MAIL[: MAIL.index(" f |")] + "diff --git")
    assert (harness.dir / ".git/kitbuild/replaced/1/one.patch").read_bytes() == before["one.patch"]
    harness.project.build("--out", harness.root / "kit")
    assert (harness.root / "kit/app/f").read_text() == numbered(40, l10="TEN")
    assert (harness.root / "kit/app/新/n").read_text() == "n\n"

    git(harness.upstream, "am", harness.series / "0004-加速-GEMM-part-2.patch")
    assert git(harness.upstream, "log", "-1", "--format=%an|%s|%b") == "李四|加速 GEMM: part 2|Why."
    assert set(harness.save().values()) == {"unchanged"} and harness.saved() == after


def test_reordering_and_dropping_keep_bytes_and_comments(harness):
    one, two, three = (patch["commit"] for patch in harness.edit()["patches"])
    before = harness.saved()
    git(harness.dir, "reset", "-q", "--hard", "upstream")
    git(harness.dir, "cherry-pick", three, two)
    assert list(harness.save()) == ["three.patch", "sub/two.diff"]
    del before["one.patch"]
    series = b"# About the series\nthree.patch -p0  # old style\n\n# About two\nsub/two.diff\n"
    assert harness.saved() == {**before, "series": series}
    git(harness.dir, "cherry-pick", one)
    assert list(harness.save().values()) == ["unchanged", "unchanged", "new"]


@pytest.mark.parametrize(
    ("strip", "line"), [(1, "three.patch  # old style"), (0, "three.patch -p1  # old style")]
)
def test_a_reworded_p0_patch_keeps_its_name_and_becomes_p1(harness, strip, line):
    harness.recipe(f"[{{series: demo, in: app, strip: {strip}}}]")
    write(harness.series, {"series": "three.patch -p0  # old style\n"})
    harness.edit()
    harness.record({}, "Say why\n\n" + diff("f", "a\n", "b\n"), "--amend")
    assert harness.save() == {"three.patch": "changed"}
    saved = harness.saved()
    assert saved["series"].decode() == f"{line}\n" and b"Subject: [PATCH] Say why\n" in saved["three.patch"]
    assert b"Date:" not in saved["three.patch"] and b"From:" not in saved["three.patch"]
    assert harness.verdicts() == ["applies"]


def test_every_kind_of_change_survives_attributes_and_user_settings(harness, tmp_path):
    odd = {
        ".gitattributes": "* text=auto eol=lf ident\n*.txt binary\n",
        ".gitignore": "*.o\n",
        "kept.o": "o\n",
    }
    files = {**UPSTREAM, **odd, "dos.txt": "$Id$\r\nb\r\n"}
    write(harness.project.root / "recipes/demo/src", files)
    harness.recipe(source="{path: src}")
    write(
        tmp_path,
        {"gitconfig": "[core]\nautocrlf = true\n[diff]\nnoprefix = true\n[commit]\ngpgsign = true\n"},
    )
    harness.edit()
    git(harness.dir, "mv", "g", "moved g")
    (harness.dir / "run.sh").chmod(0o644)
    (harness.dir / "link").symlink_to("f")
    changes = {"dos.txt": "$Id$\r\nB\r\n", "bin": b"\0\1", "empty": "", "h": None, "new.o": "x"}
    harness.record(changes, "All kinds", "--no-gpg-sign")
    assert harness.save() == {**UNCHANGED, "0004-All-kinds.patch": "new"}
    assert "quilt cannot" in harness.warnings and "new.o" in harness.warnings
    assert b"+B\r\n" in harness.saved()["0004-All-kinds.patch"]
    tree = git(harness.dir, "rev-parse", "HEAD^{tree}")
    shutil.rmtree(harness.dir)
    harness.edit()
    assert git(harness.dir, "rev-parse", "HEAD^{tree}") == tree and (harness.dir / "kept.o").exists()


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        (lambda harness: write(harness.dir, {"f": "work\n"}), "uncommitted changes.*: f"),
        (lambda harness: write(harness.dir, {"new.c": "work\n"}), "uncommitted changes.*: new.c"),
        (lambda harness: git(harness.dir, "checkout", "-q", "HEAD~2"), "detached HEAD"),
        (lambda harness: git(harness.dir, "rebase", "-q", "--root", "--force-rebase"), "upstream commit"),
        (
            lambda harness: write(harness.series, {"one.patch": "by hand\n" + PATCHES["one.patch"]}),
            "changed.*one.patch",
        ),
        (lambda harness: write(harness.series, {"series": "one.patch\n"}), "changed.*series"),
        (lambda harness: write(harness.dir, {".git/kitbuild/series.json": "{"}), "damaged"),
        (lambda harness: shutil.rmtree(harness.dir / ".git/kitbuild"), "not created by"),
    ],
)
def test_save_refuses_rather_than_lose_work(harness, trouble, said):
    harness.edit()
    harness.record({"n": "n\n"}, "New")
    trouble(harness)
    before, status = harness.saved(), git(harness.dir, "status", "-s")
    with pytest.raises(UsageError, match=said):
        harness.save()
    assert harness.saved() == before and git(harness.dir, "status", "-s") == status


def test_commits_with_one_subject_and_date_keep_their_own_files(harness):
    harness.edit()
    for name in ("x", "y"):
        harness.record({name: "new\n"}, "Fix", "--date=2024-01-01T00:00:00")
    harness.save()
    git(harness.dir, "rebase", "-q", "--onto", "HEAD~2", "HEAD~")
    assert harness.save() == {**UNCHANGED, "0005-Fix.patch": "unchanged"}


def test_edit_leaves_a_used_directory_alone_and_nothing_after_a_failure(harness):
    commit(harness.upstream, {"g": "other\n"}, "v2")
    with pytest.raises(PatchError, match=r"two\.diff"):
        harness.edit(refs={"app": "v2"})
    assert not harness.dir.exists()
    write(harness.dir, {"mine": "x"})
    with pytest.raises(UsageError, match="not an empty directory"):
        harness.edit()
    assert [path.name for path in harness.dir.iterdir()] == ["mine"]


def test_a_shipped_series_is_copied_into_the_project(harness, monkeypatch):
    before, shipped = harness.saved(), harness.project.root / ".venv/shipped"
    shipped.mkdir(parents=True)
    shutil.move(harness.project.root / "patches", shipped)
    monkeypatch.setattr(catalog, "SHIPPED", shipped)
    harness.edit()
    assert harness.saved() == {**before, "copied-from": f"{copies.mark('series', 'demo')}\n".encode()}
    harness.amend("HEAD~2", {"f": numbered(40, l10="TEN")})
    assert harness.save()["one.patch"] == "changed"
    assert (shipped / "patches/demo/one.patch").read_bytes() == before["one.patch"]


@pytest.mark.parametrize("named", [True, False])
def test_a_new_series_starts_on_top_of_the_earlier_steps(harness, named):
    both = "[{series: demo, in: app}, {series: mine, in: app}]"
    if named:
        harness.recipe(both)
        with pytest.raises(UsageError, match="several series"):
            harness.edit()
    assert harness.edit("mine")["patches"] == []
    harness.record({"f": numbered(40, l10="ten", l11="eleven")}, "Eleven")
    report = save.save(harness.dir, harness.reporter)
    assert ("{series: mine, in: app}" in report["next"]) != named
    assert (harness.project.root / "patches/mine/series").read_text() == "0001-Eleven.patch\n"
    harness.recipe(both)
    assert harness.verdicts() == ["applies"] * 4


def test_dep3_headers_and_several_commits_in_one_file(harness):
    dep3 = "Description: Short\n Long text.\nAuthor: Wang <w@example.org>\nForwarded: no\n\nIndex: a/g\n"
    for number in (1, 2):
        commit(harness.upstream, {"f": numbered(40, l5=f"v{number}")}, f"step{number}")
    mbox = git(harness.upstream, "format-patch", "--stdout", "v1") + "\n"
    write(harness.series, {"series": "a\nb\n", "a": dep3 + diff("g", TEXT, numbered(39)), "b": mbox})
    harness.edit()
    assert (
        git(harness.dir, "log", "-1", "--format=%an|%B", "HEAD~")
        == "Wang|Short\n\nLong text.\n\nForwarded: no"
    )
    assert (
        git(harness.dir, "log", "-1", "--format=%B")
        == f"step1\n\nstep2\n\nCommit: {git(harness.upstream, 'rev-parse', 'HEAD')}"
    )
    assert harness.save() == {"a": "unchanged", "b": "unchanged"}


@pytest.mark.full
def test_plain_quilt_uses_a_saved_series_and_kitbuild_uses_quilts(harness):
    assert shutil.which("quilt"), "this test needs quilt"

    def quilt(*arguments):
        command = ["env", f"QUILT_PATCHES={harness.series}", "quilt", "--quiltrc=-", *arguments]
        done = subprocess.run(command, cwd=harness.upstream, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    harness.edit()
    harness.amend("HEAD", {"h": numbered(40, l30="THIRTY")})
    git(harness.dir, "mv", "g", "moved")
    (harness.dir / "run.sh").chmod(0o644)
    harness.record({"新 文件": "n\n", "f": None}, "改动 everything")
    harness.save()
    quilt("push", "-a", "--fuzz=0")
    git(harness.upstream, "add", "-A", "--", ":!.pc")
    assert git(harness.upstream, "write-tree") == git(harness.dir, "rev-parse", "HEAD^{tree}")

    quilt("new", "by-quilt.patch")
    quilt("add", "h", "added")
    write(harness.upstream, {"h": numbered(41, l30="THIRTY"), "added": "a\n"})
    quilt("refresh")
    quilt("pop", "-a")
    assert {name: (harness.upstream / name).read_text() for name in UPSTREAM} == UPSTREAM
    assert harness.verdicts() == ["applies"] * 5


def test_the_callers_repository_is_left_alone(harness, tmp_path, monkeypatch):
    """Git sets these variables when kitbuild runs from a hook."""
    theirs = tmp_path / "theirs"
    commit(theirs, {"f": "committed\n"})
    write(theirs, {"f": "not committed\n"})
    before = scan(theirs).index()
    places = {"DIR": ".git", "COMMON_DIR": ".git", "WORK_TREE": ".", "INDEX_FILE": ".git/index"}
    for name, place in {**places, "OBJECT_DIRECTORY": ".git/objects"}.items():
        monkeypatch.setenv(f"GIT_{name}", str(theirs / place))
    harness.edit()
    assert list(harness.save().values()) == ["unchanged"] * 3
    assert "ten" in (harness.dir / "f").read_text()
    assert scan(theirs).index() == before
