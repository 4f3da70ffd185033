"""`patch edit`, and `patch save` after it."""

import shutil
import subprocess

import pytest

from kitbuild.errors import PatchError, UsageError
from kitbuild.recipe import catalog
from kitbuild.upkeep import save
from tests.patching.bench import numbered
from tests.support import commit, diff, git, write
from tests.upkeep.conftest import MAIL, PATCHES, SERIES, TEXT, UPSTREAM

UNCHANGED = dict.fromkeys(PATCHES, "unchanged")


def record(desk, files, message, *flags):
    write(desk.dir, files)
    git(desk.dir, "add", "-A")
    git(desk.dir, "commit", "-q", "-m", message, *flags)


def amend(desk, revision, files):
    record(desk, files, "fixup! " + git(desk.dir, "log", "-1", "--format=%s", revision))
    git(desk.dir, "-c", "sequence.editor=true", "rebase", "-qi", "--autosquash", "upstream")


@pytest.mark.parametrize("kind", ["git", "archive", "wheel"])
def test_one_commit_per_patch_and_an_untouched_save(desk, kind):
    sources = {}
    if kind == "archive":
        sources = {"app": str(desk.archive("app.tar.gz", UPSTREAM))}
    elif kind == "wheel":
        files = {
            "app-1.dist-info/RECORD": "",
            **{f"pkg/include/{name}": text for name, text in UPSTREAM.items()},
        }
        sources = {"app": str(desk.archive("app-1-py3-none-any.whl", files))}
        desk.recipe("[{series: demo, in: app/pkg/include}]")
    before = desk.saved()
    desk.edit(sources=sources)
    assert git(desk.dir, "log", "--format=%an: %s", "upstream..").splitlines() == [
        "unknown: three",
        "unknown: 第二个",
        "张三: Change line ten",
    ]
    assert git(desk.dir, "log", "-1", "--format=%ae %ai %b", "HEAD~2") == (
        "zhang@example.org 2024-01-02 03:04:05 +0800 Because of 鲲鹏."
    )
    assert (desk.dir / "g").read_text() == numbered(40, l20="twenty") and not git(desk.dir, "status", "-s")
    assert desk.save() == UNCHANGED and desk.saved() == before


def test_the_whole_loop_through_the_command(desk):
    desk.project.run("patch", "edit", "demo", "--dir", desk.dir)
    amend(desk, "HEAD~2", {"f": numbered(40, l10="TEN")})
    record(desk, {"新/n": "n\n"}, "加速 GEMM: part 2\n\nWhy.", "--author=李四 <li@example.org>")
    before = desk.saved()
    assert "0004-加速-GEMM-part-2.patch" in desk.project.run("patch", "save", desk.dir).stdout

    after = desk.saved()
    assert after["series"].decode() == SERIES + "0004-加速-GEMM-part-2.patch\n"
    assert all(after[name] == before[name] for name in ("sub/two.diff", "three.patch"))
    assert after["one.patch"].decode().startswith(MAIL[: MAIL.index(" f |")] + "diff --git")
    assert (desk.dir / ".git/kitbuild/replaced/1/one.patch").read_bytes() == before["one.patch"]
    desk.project.build("--out", desk.root / "kit")
    assert (desk.root / "kit/app/f").read_text() == numbered(40, l10="TEN")
    assert (desk.root / "kit/app/新/n").read_text() == "n\n"

    git(desk.upstream, "am", desk.series / "0004-加速-GEMM-part-2.patch")
    assert git(desk.upstream, "log", "-1", "--format=%an|%s|%b") == "李四|加速 GEMM: part 2|Why."
    assert set(desk.save().values()) == {"unchanged"} and desk.saved() == after


def test_reordering_and_dropping_keep_bytes_and_comments(desk):
    one, two, three = (patch["commit"] for patch in desk.edit()["patches"])
    before = desk.saved()
    git(desk.dir, "reset", "-q", "--hard", "upstream")
    git(desk.dir, "cherry-pick", three, two)
    assert list(desk.save()) == ["three.patch", "sub/two.diff"]
    del before["one.patch"]
    series = b"# About the series\nthree.patch -p0  # old style\n\n# About two\nsub/two.diff\n"
    assert desk.saved() == {**before, "series": series}
    git(desk.dir, "cherry-pick", one)
    assert list(desk.save().values()) == ["unchanged", "unchanged", "new"]


@pytest.mark.parametrize(
    ("strip", "line"), [(1, "three.patch  # old style"), (0, "three.patch -p1  # old style")]
)
def test_a_reworded_p0_patch_keeps_its_name_and_becomes_p1(desk, strip, line):
    desk.recipe(f"[{{series: demo, in: app, strip: {strip}}}]")
    write(desk.series, {"series": "three.patch -p0  # old style\n"})
    desk.edit()
    record(desk, {}, "Say why\n\n" + diff("f", "a\n", "b\n"), "--amend")
    assert desk.save() == {"three.patch": "changed"}
    saved = desk.saved()
    assert saved["series"].decode() == f"{line}\n" and b"Subject: [PATCH] Say why\n" in saved["three.patch"]
    assert b"Date:" not in saved["three.patch"] and b"From:" not in saved["three.patch"]
    assert desk.verdicts() == ["applies"]


def test_every_kind_of_change_survives_attributes_and_user_settings(desk, tmp_path):
    odd = {
        ".gitattributes": "* text=auto eol=lf ident\n*.txt binary\n",
        ".gitignore": "*.o\n",
        "kept.o": "o\n",
    }
    files = {**UPSTREAM, **odd, "dos.txt": "$Id$\r\nb\r\n"}
    write(desk.project.root / "recipes/demo/src", files)
    desk.recipe(source="{path: src}")
    write(
        tmp_path,
        {"gitconfig": "[core]\nautocrlf = true\n[diff]\nnoprefix = true\n[commit]\ngpgsign = true\n"},
    )
    desk.edit()
    git(desk.dir, "mv", "g", "moved g")
    (desk.dir / "run.sh").chmod(0o644)
    (desk.dir / "link").symlink_to("f")
    changes = {"dos.txt": "$Id$\r\nB\r\n", "bin": b"\0\1", "empty": "", "h": None, "new.o": "x"}
    record(desk, changes, "All kinds", "--no-gpg-sign")
    assert desk.save() == {**UNCHANGED, "0004-All-kinds.patch": "new"}
    assert "quilt cannot" in desk.warnings and "new.o" in desk.warnings
    assert b"+B\r\n" in desk.saved()["0004-All-kinds.patch"]
    tree = git(desk.dir, "rev-parse", "HEAD^{tree}")
    shutil.rmtree(desk.dir)
    desk.edit()
    assert git(desk.dir, "rev-parse", "HEAD^{tree}") == tree and (desk.dir / "kept.o").exists()


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        (lambda desk: write(desk.dir, {"f": "work\n"}), "uncommitted changes.*: f"),
        (lambda desk: write(desk.dir, {"new.c": "work\n"}), "uncommitted changes.*: new.c"),
        (lambda desk: git(desk.dir, "checkout", "-q", "HEAD~2"), "on no branch"),
        (lambda desk: git(desk.dir, "rebase", "-q", "--root", "--force-rebase"), "upstream commit"),
        (
            lambda desk: write(desk.series, {"one.patch": "by hand\n" + PATCHES["one.patch"]}),
            "changed.*one.patch",
        ),
        (lambda desk: write(desk.series, {"series": "one.patch\n"}), "changed.*series"),
        (lambda desk: write(desk.dir, {".git/kitbuild/series.json": "{"}), "damaged"),
        (lambda desk: shutil.rmtree(desk.dir / ".git/kitbuild"), "not made by"),
    ],
)
def test_save_refuses_rather_than_lose_work(desk, trouble, said):
    desk.edit()
    record(desk, {"n": "n\n"}, "New")
    trouble(desk)
    before, status = desk.saved(), git(desk.dir, "status", "-s")
    with pytest.raises(UsageError, match=said):
        desk.save()
    assert desk.saved() == before and git(desk.dir, "status", "-s") == status


def test_a_save_that_fails_halfway_changes_nothing(desk, monkeypatch):
    desk.edit()
    amend(desk, "HEAD~2", {"f": numbered(40, l10="TEN")})
    record(desk, {"n": "n\n"}, "New")
    before, write_atomically = desk.saved(), save.write_atomically

    def full_disk(path, content):
        if path == desk.series / "series":
            raise OSError(28, "No space left on device")
        write_atomically(path, content)

    with monkeypatch.context() as patched, pytest.raises(OSError):
        patched.setattr(save, "write_atomically", full_disk)
        desk.save()
    assert desk.saved() == before
    assert desk.save()["one.patch"] == "changed"


def test_edit_leaves_a_used_folder_alone_and_nothing_after_a_failure(desk):
    commit(desk.upstream, {"g": "other\n"}, "v2")
    with pytest.raises(PatchError, match=r"two\.diff"):
        desk.edit(refs={"app": "v2"})
    assert not desk.dir.exists()
    write(desk.dir, {"mine": "x"})
    with pytest.raises(UsageError, match="not an empty folder"):
        desk.edit()
    assert [path.name for path in desk.dir.iterdir()] == ["mine"]


def test_a_shipped_series_is_copied_into_the_project(desk, monkeypatch):
    before, shipped = desk.saved(), desk.project.root / ".venv/shipped"
    shipped.mkdir(parents=True)
    shutil.move(desk.project.root / "patches", shipped)
    monkeypatch.setattr(catalog, "SHIPPED", shipped)
    desk.edit()
    assert desk.saved() == before
    amend(desk, "HEAD~2", {"f": numbered(40, l10="TEN")})
    assert desk.save()["one.patch"] == "changed"
    assert (shipped / "patches/demo/one.patch").read_bytes() == before["one.patch"]


@pytest.mark.parametrize("named", [True, False])
def test_a_new_series_starts_on_top_of_the_earlier_steps(desk, named):
    both = "[{series: demo, in: app}, {series: mine, in: app}]"
    if named:
        desk.recipe(both)
        with pytest.raises(UsageError, match="several series"):
            desk.edit()
    assert desk.edit("mine")["patches"] == []
    record(desk, {"f": numbered(40, l10="ten", l11="eleven")}, "Eleven")
    report = save.save(desk.dir, desk.reporter)
    assert ("{series: mine, in: app}" in report["next"]) != named
    assert (desk.project.root / "patches/mine/series").read_text() == "0001-Eleven.patch\n"
    desk.recipe(both)
    assert desk.verdicts() == ["applies"] * 4


def test_dep3_headers_and_several_commits_in_one_file(desk):
    dep3 = "Description: Short\n Long text.\nAuthor: Wang <w@example.org>\nForwarded: no\n\nIndex: a/g\n"
    for number in (1, 2):
        commit(desk.upstream, {"f": numbered(40, l5=f"v{number}")}, f"step{number}")
    mbox = git(desk.upstream, "format-patch", "--stdout", "v1") + "\n"
    write(desk.series, {"series": "a\nb\n", "a": dep3 + diff("g", TEXT, numbered(39)), "b": mbox})
    desk.edit()
    assert (
        git(desk.dir, "log", "-1", "--format=%an|%B", "HEAD~") == "Wang|Short\n\nLong text.\n\nForwarded: no"
    )
    assert git(desk.dir, "log", "-1", "--format=%B") == "step1\n\nstep2"
    assert desk.save() == {"a": "unchanged", "b": "unchanged"}


@pytest.mark.full
def test_plain_quilt_uses_a_saved_series_and_kitbuild_uses_quilts(desk):
    assert shutil.which("quilt"), "this test needs quilt"

    def quilt(*arguments):
        command = ["env", f"QUILT_PATCHES={desk.series}", "quilt", "--quiltrc=-", *arguments]
        done = subprocess.run(command, cwd=desk.upstream, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    desk.edit()
    amend(desk, "HEAD", {"h": numbered(40, l30="THIRTY")})
    git(desk.dir, "mv", "g", "moved")
    (desk.dir / "run.sh").chmod(0o644)
    record(desk, {"新 文件": "n\n", "f": None}, "改动 everything")
    desk.save()
    quilt("push", "-a", "--fuzz=0")
    git(desk.upstream, "add", "-A", "--", ":!.pc")
    assert git(desk.upstream, "write-tree") == git(desk.dir, "rev-parse", "HEAD^{tree}")

    quilt("new", "by-quilt.patch")
    quilt("add", "h", "added")
    write(desk.upstream, {"h": numbered(41, l30="THIRTY"), "added": "a\n"})
    quilt("refresh")
    quilt("pop", "-a")
    assert {name: (desk.upstream / name).read_text() for name in UPSTREAM} == UPSTREAM
    assert desk.verdicts() == ["applies"] * 5
