"""What `patch -pN` or `git apply` takes."""

import codecs
import os
import random
import textwrap

import pytest

from kitbuild.core import process
from kitbuild.trees.disk import scan
from tests.support import diff, git, write
from tests.support.patching_harness import Link, lay, numbered

OLD, NEW = "a\nb\nc\n", "a\nB\nc\n"
HUNK = "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n"


def test_only_the_named_file_changes_and_the_source_does_not(harness):
    applied = harness.load({"f": OLD, "g": OLD}).apply(diff("f", OLD, NEW))
    assert harness.files == {"f": NEW, "g": OLD}
    assert applied[:4] == (["app/f"], False, 0, [])
    assert (harness.source / "f").read_text() == OLD


@pytest.mark.parametrize("flags", ["-Nu", "-Nc", "-NU0", "-NC1", "-Nup", "-Nu --suppress-blank-empty"])
@pytest.mark.parametrize("zone", ["UTC", "CST-8", "PST8"])
def test_gnu_diff_edits_makes_and_deletes(harness, flags, zone):
    old = {"s/f": numbered(30, l3=""), "gone": "x\n", "end": "a\nb", "中 文.c": OLD, "one": "1\n"}
    new = {
        "s/f": numbered(29, l2="two\nmore", l3=""),
        "d/new": "n\n",
        "end": "a\nc",
        "中 文.c": NEW,
        "one": "2\n",
    }
    patch = harness.gnu_diff(old, new, *flags.split(), zone=zone)
    harness.load(old).apply(patch)
    assert harness.files == new


@pytest.mark.parametrize(
    ("header", "name", "strip"),
    [
        ("--- f\n+++ f\n", "f", 0),
        ("--- ./s/f\n+++ ./s/f\n", "s/f", 0),
        ("--- a/s/f.orig\n+++ b/s/f\n", "s/f", 1),
        ("--- s/f\n+++ s/f.new\n", "s/f", 0),
        (
            "--- include/f\t2025-10-25 10:00:00 +0800\n+++ include_bak/f\t2025-10-25 10:00:01 +0800\n",
            "include/f",
            0,
        ),
        ("--- ../original/f\n+++ f\n", "f", 0),
        ("--- /home/me/old//f\n+++ /home/me/new/f\n", "f", 4),
        ("--- a/my file\n+++ b/my file\n", "my file", 1),
        ("--- a/my file   2024-01-02 03:04:05.0 +0000\n+++ b/my file   2024-01-02 03:04:06\n", "my file", 1),
        ("--- a/f\t1970-01-01 00:00:00 +0000\n+++ b/f\t1970-01-01 00:00:00 +0000\n", "f", 1),
        ("--- a/f before\n+++ b/f after\n", "f", 1),
        ("--- a/矩阵.c\n+++ b/矩阵.c\n", "矩阵.c", 1),
        ('--- "a/q\\"\\t\\344\\270\\255"\n+++ "b/q\\"\\t\\344\\270\\255"\n', 'q"\t中', 1),
        ("Index: s/f\n=======\n--- s/f\t(revision 7)\n+++ s/f\t(working copy)\n", "s/f", 0),
        ("Index: s/f\n--- old-name\n+++ new-name\n", "s/f", 0),
        ("diff --git s/f s/f\n--- s/f\n+++ s/f\n", "s/f", 0),
        ("说明：修复。\n--- notes\n- a list\n\n--- a/f\n+++ b/f\n", "f", 1),
    ],
)
def test_names(harness, header, name, strip):
    harness.load({name: OLD}).apply(header + HUNK, strip=strip)
    assert harness.files == {name: NEW}


@pytest.mark.parametrize(
    "patch",
    [
        "Index: a/f\n2c2\n< b\n---\n> B\n",
        textwrap.indent(diff("f", OLD, NEW), "    "),
        diff("f", OLD, NEW).rstrip("\n"),
        diff("f", OLD, NEW) + "-- \n2.39.5\n\n",
        diff("f", OLD, NEW) + "--\n2.39.5\n",
        "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n# a remark\n-b\n+B\n c\n",
    ],
)
def test_forms_that_people_paste(harness, patch):
    harness.load({"f": OLD}).apply(patch)
    assert harness.files == {"f": NEW}


def test_blank_context_that_an_editor_trimmed(harness):
    old, new = "a\n\n\tb\nc\n\n\n", "a\n\n\tb\nC\n\n\n"
    harness.load({"f": old}).apply("--- a/f\n+++ b/f\n@@ -1,6 +1,6 @@\n a\n\n\tb\n-c\n+C\n")
    assert harness.files == {"f": new}


def test_uneven_context_and_hunks_out_of_order_as_git_takes_them(harness):
    late = "@@ -17,4 +17,4 @@\n line 17\n line 18\n-line 19\n+x\n line 20\n"
    early = "@@ -4,3 +4,3 @@\n line 4\n-line 5\n+y\n line 6\n"
    applied = harness.load({"f": "top\n" + numbered(30)}).apply("--- a/f\n+++ b/f\n" + late + early)
    assert harness.files == {"f": "top\n" + numbered(30, l19="x", l5="y")}
    assert applied.offset and not applied.fuzz


def test_rename_copy_binary_mode_link_and_empty_file_together(harness):
    old = {
        "from": numbered(20),
        "src": numbered(9, l1="s"),
        "bin": b"\0\1" * 99,
        "old.bin": b"\0",
        "x y": "1\n",
    }

    def change(repo):
        (repo / "from").rename(repo / "到 here")
        (repo / "x y").chmod(0o755)
        lay(repo, {"src": numbered(9, l1="s", l9="a"), "zcopy": numbered(9, l1="s", l8="b"), "old.bin": None})
        lay(repo, {"bin": b"\0\1" * 98, "new.bin": b"\0new", "empty": "", "link": Link("src")})

    harness.load(old).apply(harness.git_patch(old, change, flags=["-C"]))
    assert harness.files == {
        "到 here": numbered(20),
        "src": numbered(9, l1="s", l9="a"),
        "zcopy": numbered(9, l1="s", l8="b"),
        "bin": "\0\1" * 98,
        "new.bin": "\0new",
        "empty": "",
        "link": "-> src",
        "x y": "1\n",
    }
    assert harness.executables == {"x y"}


def test_several_commits_build_on_each_other(harness):
    steps = [{"f": numbered(9, l5="x"), "brief": "1\n"}, {"f": numbered(9, l5="y"), "brief": None}]
    patch = harness.git_patch({"f": numbered(9)}, *steps, lambda repo: (repo / "f").rename(repo / "g"))
    bare = b"".join(line for line in patch.splitlines(True) if not line.startswith(b"From "))
    for content in (patch, bare):
        harness.load({"f": numbered(9)}).apply(content)
        assert harness.files == {"g": numbered(9, l5="y")}


def test_two_files_swap_names(harness):
    move = "diff --git a/{0} b/{1}\nsimilarity index 100%\nrename from {0}\nrename to {1}\n"
    harness.load({"x": "1\n", "y": "2\n"}).apply(move.format("x", "y") + move.format("y", "x"))
    assert harness.files == {"x": "2\n", "y": "1\n"}


@pytest.mark.parametrize(("keep_modes", "executables"), [(False, set()), (True, {"configure", "edited.sh"})])
def test_a_vendor_patch_that_drops_modes_and_replaces_links(harness, keep_modes, executables):
    old = {
        "configure": "#!/bin/sh\n",
        "edited.sh": "#!/bin/sh\na\n",
        ".pylintrc": Link("ci/rc"),
        "ci/rc": "rc\n",
    }

    def change(repo):
        lay(
            repo,
            {
                ".pylintrc": "ci/rc",
                "edited.sh": "#!/bin/sh\nb\n",
                "inner.patch": diff("ci/rc", "rc\n", "x\n"),
            },
        )
        for name in ("configure", "edited.sh"):
            (repo / name).chmod(0o644)

    harness.load(old).apply(harness.git_patch(old, change), keep_modes=keep_modes)
    assert harness.executables == executables
    harness.apply(harness.tree.read("app/inner.patch"))
    assert (harness.files[".pylintrc"], harness.files["ci/rc"]) == ("ci/rc", "x\n")


def test_paths_through_inner_links(harness):
    harness.load({"real/f": OLD, "alias": Link("real")})
    applied = harness.apply(diff("alias/f", OLD, NEW) + diff("real/f", NEW, "a\nX\nc\n"))
    assert harness.files == {"real/f": "a\nX\nc\n", "alias": "-> real"}
    assert applied.files == ["app/real/f"]
    harness.apply(diff("f", "a\nX\nc\n", OLD), directory="app/alias")
    harness.apply(diff("app/real/f", OLD, NEW), directory="")
    assert harness.files["real/f"] == NEW


@pytest.mark.parametrize("git_style", [False, True])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("bom", [b"", codecs.BOM_UTF8])
def test_a_patch_saved_with_crlf_or_bom_keeps_the_files_endings(harness, git_style, ending, bom):
    old, new = {"f": "甲\n乙\n\nend"}, {"f": "甲\n丙\n\nEND"}
    patch = harness.git_patch(old, new) if git_style else harness.gnu_diff(old, new, "-u")
    patch = patch[patch.index(b"diff --git" if git_style else b"--- ") :]
    harness.load({"f": old["f"].replace("\n", ending)}).apply(bom + patch.replace(b"\n", b"\r\n"))
    assert harness.files == {"f": new["f"].replace("\n", ending)}


def test_a_crlf_patch_with_binary_data_renames_and_mixed_endings(harness):
    old = {"b": b"\0a", "r": numbered(5), "mixed": "a\r\nb\nc\nd\r\n"}
    new = {"b": b"\0b", "r": None, "s": numbered(5), "mixed": "a\r\nA\r\nb\nC\nd\r\n"}
    patch = harness.git_patch(old, new).replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    harness.load(old).apply(patch)
    assert harness.files == {"b": "\0b", "s": numbered(5), "mixed": new["mixed"]}


def test_crlf_in_hunks_only_is_content(harness):
    dos = OLD.replace("\n", "\r\n")
    harness.load({"f": dos, "g": dos}).apply(diff("f", dos, NEW.replace("\n", "\r\n")) + diff("g", dos, OLD))
    assert harness.files == {"f": "a\r\nB\r\nc\r\n", "g": OLD}


def test_text_in_another_encoding_is_bytes(harness):
    harness.load({"f": "甲\n".encode("gbk")}).apply(diff("f", "甲\n", "乙\n").encode("gbk"))
    assert harness.tree.read("app/f") == "乙\n".encode("gbk")


def test_settings_attributes_and_an_enclosing_repository_have_no_say(harness, tmp_path, monkeypatch):
    old = {"f": OLD, "bin": b"\0a\n", ".gitattributes": "* text\n"}
    new = {"f": "a\nB \nc\n", "bin": b"\0b\n", ".gitattributes": "* text eol=crlf\n"}
    patch = harness.git_patch({**old, ".gitattributes": "#\n"}, {**new, ".gitattributes": "#\n"})
    git(tmp_path, "init", "-q")
    settings = "[core]\nautocrlf = true\n[apply]\nwhitespace = fix\n"
    write(
        tmp_path, {"gitconfig": settings, ".gitconfig": settings, ".git/info/attributes": "* text eol=crlf\n"}
    )
    for name, value in {
        "HOME": tmp_path,
        "POSIXLY_CORRECT": 1,
        "VERSION_CONTROL": "t",
        "LANGUAGE": "zh_CN",
    }.items():
        monkeypatch.setenv(name, str(value))
    harness.load(old).apply(patch + diff(".gitattributes", "* text\n", new[".gitattributes"]).encode())
    assert harness.files == {**new, "bin": "\0b\n"}


def test_a_submodules_commit_is_noted_and_left(harness):
    moved = "diff --git a/s b/s\nindex 1111111..2222222 160000\n--- a/s\n+++ b/s\n@@ -1 +1 @@\n-1\n+2\n"
    harness.load({"f": OLD, "s/g": OLD}).refuse(moved, "malformed")
    assert "submodule" in harness.apply(moved + diff("f", OLD, NEW)).notes[0]


def test_a_patch_of_many_files_starts_one_process_and_writes_only_them(harness, monkeypatch):
    started, capture = [], process.capture
    monkeypatch.setattr(
        process, "capture", lambda argv, **how: started.append(how["cwd"]) or capture(argv, **how)
    )
    harness.load({f"d{number % 9}/{number}": OLD for number in range(1500)})
    applied = harness.apply("".join(diff(f"d{number % 9}/{number}", OLD, NEW) for number in range(1200)))
    assert len(applied.files) == 1200 and len(started) == 1 and len(os.listdir(started[0])) == 1200


@pytest.mark.parametrize("seed", range(12))
def test_random_histories_give_gits_own_tree_once(harness, seed):
    pick = random.Random(seed)
    names = ["a", "a/b", "b c", "d/e", "d", "中/文", "z"]

    def content():
        lines = [
            f"{pick.randrange(999)}\n" if pick.random() < 0.1 else f"{n}\n" for n in range(pick.randrange(40))
        ]
        text = "".join(lines)
        return pick.choice([text, text, text + "end", "#!\n" + text, b"\0" + text.encode(), Link("nowhere")])

    def scramble(repo):
        for name in pick.sample(names, 4):
            path = repo / name
            if path.is_symlink() or path.is_file():
                path.unlink()
            for directory in (path, path.parent):
                if directory.is_dir() and not any(directory.iterdir()):
                    directory.rmdir()
            free = not path.exists() and (path.parent.is_dir() or not os.path.lexists(path.parent))
            if free and pick.random() < 0.8:
                lay(repo, {name: content()})
        last[:] = [repo]

    old, last = {name: content() for name in ("a", "b c", "d/e", "z")}, []
    patch = harness.git_patch(old, scramble, scramble, scramble, flags=["-C"][: seed % 2])
    harness.load(old).apply(patch)
    wanted = {name: entry for name, entry in scan(last[0]).index().items() if not name.startswith(".git/")}
    assert {name: node.entry for name, node in harness.tree.below("app").items()} == wanted
    harness.refuse(patch, "already-applied")


@pytest.mark.parametrize("text", [numbered(20), numbered(21)])
def test_a_rename_inside_one_directory(harness, text):
    old = {"src/from": numbered(20)}
    harness.load(old).apply(harness.git_patch(old, {"src/from": None, "src/to": text}, flags=["-M"]))
    assert harness.files == {"src/to": text}
