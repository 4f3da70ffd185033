"""Patches that must not apply, and what is said about them. `refuse` also requires an unchanged tree."""

import codecs
import gzip

import pytest

from kitbuild.trees.disk import scan
from kitbuild.trees.index import EMPTY_DIR, IndexEntry
from kitbuild.trees.tree import Node
from tests.support import diff
from tests.support.patching_harness import Link, numbered

OLD, NEW = "a\nb\nc\n", "a\nB\nc\n"
FIX = diff("f", OLD, NEW)


def create(name):
    return f"--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n"


def function(name, check=""):
    start = f"int {name}(int a, int b)\n{{\n  int r;\n  log();\n"
    return f"{start}{check}  r = a;\n  r = {name}_of(r, b);\n  return r;\n}}\n"


def test_a_conflict_names_file_and_hunk_and_shows_both_sides(harness):
    patch = FIX + diff("s/g", numbered(40), numbered(40, l9="x", l30="y"))
    error = harness.load({"f": OLD, "s/g": "0\n" + numbered(40, l29="\x1bupstream")}).refuse(
        patch, "conflict"
    )
    assert (error.details["file"], error.details["hunk"]) == ("s/g", 2)
    assert "s/g, hunk 2" in error.message
    expected, found = error.message.split("found at line 28:")
    assert "! line 29\n" in expected and "! \\x1bupstream\n" in found and "  line 28\n" in found


def test_a_later_commit_that_fails_takes_back_the_earlier_ones(harness):
    patch = harness.git_patch(
        {"f": OLD, "g": OLD, "d/h": "h\n"}, {"f": NEW, "d/h": None, "e/n": "n\n"}, {"g": NEW}
    )
    harness.load({"f": OLD, "g": "other\n", "d/h": "h\n"})
    harness.tree.put("app/e", Node(IndexEntry(EMPTY_DIR, ""), scan(harness.source), "e"))
    harness.refuse(patch, "conflict")
    assert harness.tree.is_dir("app/d") and not harness.tree.below("app/e")


@pytest.mark.parametrize("fuzz", [0, 2])
@pytest.mark.parametrize("shift", ["", "new\nlines\n"])
@pytest.mark.parametrize(
    "new", [numbered(20, l9="x"), numbered(20, l9="line 9\nx"), numbered(21), numbered(19)]
)
def test_already_applied_is_neither_reversed_nor_repeated(harness, new, shift, fuzz):
    error = harness.load({"f": shift + new}).refuse(
        diff("f", numbered(20), new), "already-applied", fuzz=fuzz
    )
    assert "already applied" in error.message


@pytest.mark.parametrize("new", [{"f": None}, {"n": "n\n"}, {"e": ""}, {"f": None, "g": OLD}, {"b": b"\0b"}])
def test_already_applied_without_context(harness, new):
    old = {"f": OLD, "b": b"\0a"}
    patch = harness.git_patch(old, new)
    harness.load(old).apply(patch)
    harness.refuse(patch, "already-applied")


def test_an_insertion_without_context_applies_once(harness):
    patch = "--- a/f\n+++ b/f\n@@ -1,0 +2 @@\n+x\n"
    harness.load({"f": OLD}).apply(patch)
    harness.refuse(patch, "already-applied")


def test_partly_applied(harness):
    harness.load({"f": NEW, "g": OLD, "h": numbered(30, l3="x")})
    made = diff("f", "", NEW) + diff("g", OLD, NEW)
    assert harness.refuse(made, "partly-applied").details["file"] == "f"
    for patch in (FIX + diff("g", OLD, NEW), diff("h", numbered(30), numbered(30, l3="x", l25="y"))):
        error = harness.refuse(patch, "partly-applied")
        assert "already applied" in error.message and error.details["hunk"] == 1


def test_a_result_in_another_function_is_not_already_applied(harness):
    body = "  a();\n  b();\n  c();\n{}  d();\n  e();\n  f();\n"
    broken, fixed = body.format("  leak();\n"), body.format("  free();\n")
    patch = diff("f", f"one\n{broken}two\n{fixed}", f"one\n{fixed}two\n{fixed}")
    harness.load({"f": f"one\n{broken.replace('c()', 'c(1)')}two\n{fixed}"}).refuse(patch, "conflict")
    with_heading = patch.replace(" @@\n", " @@ one\n")
    harness.load({"f": f"one\n  rewritten();\ntwo\n{fixed}"}).refuse(with_heading, "conflict")


def test_a_moved_file_or_an_unset_mode_is_not_already_applied(harness):
    deletion = harness.git_patch({"s/f": OLD, "k": ""}, {"s/f": None})
    assert "t/u/f" in harness.load({"t/u/f": OLD}).refuse(deletion, "missing").hint
    mode = "diff --git a/g b/g\nold mode 100644\nnew mode 100755\n"
    harness.load({"f": NEW, "g": ""}).refuse(FIX + mode, "partly-applied")


def test_an_applied_hunk_does_not_go_on_to_a_twin(harness):
    block = numbered(7)
    patch = diff("f", f"one\n{block}two\n{block}", f"one\n{numbered(7, l4='x')}two\n{block}")
    harness.load({"f": f"one\n{block}two\n{block}"}).apply(patch)
    assert "already applied" in harness.refuse(patch, "ambiguous").message


def test_fuzz_only_when_asked_and_then_recorded(harness):
    patch = diff("f", function("mul"), function("mul", "  check();\n"))
    harness.load({"f": function("add")}).refuse(patch, "conflict")
    applied = harness.apply(patch, fuzz=2)
    assert harness.files == {"f": function("add", "  check();\n")}
    assert (applied.fuzz, applied.notes) == (2, ["f: hunk 1 applied at line 2 (fuzz 2)"])


def test_a_match_elsewhere_is_recorded(harness):
    patch = diff("f", numbered(9), numbered(9, l5="x"))
    applied = harness.load({"f": "1\n2\n" + numbered(9) * 2}).apply(patch)
    assert applied.offset
    assert applied.notes == ["f: hunk 1 applied at line 4 (offset +2, the nearest of 2 places that match)"]


@pytest.mark.parametrize(
    ("names", "given", "right"), [("s/f", 1, 0), ("a/s/f", 0, 1), ("a/s/f", 5, 1), ("x/y/s/f", 1, 2)]
)
@pytest.mark.parametrize("content", [OLD, NEW])
def test_a_wrong_strip_level_names_the_right_one(harness, names, given, right, content):
    patch = FIX.replace("a/f", names).replace("b/f", names)
    error = harness.load({"s/f": content}).refuse(patch, "strip", strip=given)
    assert error.details["strip"] == right and f"-p{right}" in error.hint and "strip level" in error.message


@pytest.mark.parametrize("at_top", [OLD, "other\n"])
def test_a_p0_patch_does_not_edit_a_namesake_at_the_top(harness, at_top):
    harness.load({"s/f": OLD, "f": at_top})
    assert harness.refuse(FIX.replace("a/f", "s/f").replace("b/f", "s/f"), "strip").details["strip"] == 0
    harness.refuse(create("s/new"), "strip")


@pytest.mark.parametrize(("file", "patch"), [("CRLF", "LF"), ("LF", "CRLF")])
def test_line_endings_say_which_side_has_crlf(harness, file, patch):
    old, new = ({"LF": text, "CRLF": text.replace("\n", "\r\n")} for text in (OLD, NEW))
    error = harness.load({"f": old[file]}).refuse(diff("f", old[patch], new[patch]), "line-endings")
    assert f"the file has {file}, the patch has {patch}" in error.message


def test_invisible_differences_are_named(harness):
    assert "only the file" in harness.load({"f": codecs.BOM_UTF8 + OLD.encode()}).refuse(FIX, "bom").message
    harness.load({"f": "a\n\tb\nc\n"}).refuse(FIX, "whitespace")


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        ("", "empty"),
        (codecs.BOM_UTF8 + b"\r\n", "empty"),
        (f"<!DOCTYPE html>\n<pre>\n{FIX}</pre>\n", "HTML"),
        ("404: Not Found\n", "no diff"),
        ("Index: f\n2c\nB\n.\n", "no diff"),
        (FIX.encode("utf-16"), "not plain text"),
        (gzip.compress(FIX.encode(), mtime=0), "not plain text"),
        (FIX[: FIX.index("+B")], "truncated"),
        (FIX[: FIX.index(" c")], "truncated"),
        (FIX[: FIX.index("@@")], "truncated"),
        (FIX + "--- a/g\n", "truncated"),
        (FIX + "diff --git a/g b/g\nindex 1234567..89abcde 100644\n", "truncated"),
        (FIX + "diff --git a/g b/g\nnew file mode 100644\nindex 0000000..89abcde\n", "truncated"),
        (FIX + create("b/g").rstrip(), "truncated"),
        (FIX.replace("+B\n", "+B\n\\ No newline\n"), "continues after"),
        (FIX + "+forgotten\n", "more lines"),
        (FIX.replace("+B\n", "+B\n+C\n"), "counts"),
        (FIX + "remark\n@@ -9 +9 @@\n-x\n+y\n", "no file header"),
        (FIX + "Binary files a/g and b/g differ\n", "no data"),
        (FIX + "二进制文件 a/g 和 b/g 不同\n", "no data"),
        ("diff --git a/g b/g\nnew file mode 100644\nBinary files /dev/null and b/g differ\n", "no data"),
        ("diff --git a/f b/f\ndeleted file mode 100644\nBinary files a/f and /dev/null differ\n", "no data"),
        ("diff --cc f\n--- a/f\n+++ b/f\n@@@ -1 -1 +1 @@@\n", "combined"),
        ("diff --git a/f b/f\nold mode 100644\nnew mode rwx\n", "file mode"),
        (create("b/" + "n" * 300), "too long"),
    ],
)
def test_files_that_are_not_whole_patches(harness, patch, said):
    assert said in harness.load({"f": OLD}).refuse(patch, "malformed").message


def test_a_binary_change_that_fails_leaves_the_text_part_out_too(harness):
    old = {"f": OLD, "b": bytes(range(256))}
    patch = harness.git_patch(old, {"f": NEW, "b": bytes(range(255, -1, -1))})
    assert harness.load({"f": OLD, "b": b"\0other"}).refuse(patch, "conflict").details["file"] == "b"
    start = patch.index(b"literal") + 30
    harness.load(old).refuse(patch[:start] + patch[start + 7 :], "malformed")


@pytest.mark.parametrize("flags", [[], ["--full-index"], ["--abbrev=4"]])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_binary_deletion_without_data_applies_to_that_very_file(harness, flags, ending):
    old = {"a.png": bytes(range(256)), "f": OLD}
    patch = harness.git_patch(old, {"a.png": None, "f": NEW}, flags=["--no-binary", *flags])
    assert b"Binary files a/a.png and /dev/null differ" in patch
    patch = patch.replace(b"\n", ending)
    assert harness.load({**old, "a.png": b"\0other"}).refuse(patch, "conflict").details["file"] == "a.png"
    harness.load(old).apply(patch)
    assert harness.files == {"f": NEW}
    harness.refuse(patch, "already-applied")


def test_new_and_deleted_files_overwrite_and_lose_nothing(harness):
    harness.load({"f": OLD, "g": NEW, "d/e": "", "link": Link("f")})
    harness.refuse(create("b/f"), "exists")
    harness.refuse("diff --git a/f b/g\nrename from f\nrename to g\n", "exists")
    harness.refuse(create("b/d"), "conflict")
    harness.refuse(create("b/f/below"), "conflict")
    harness.refuse("diff --git a/f b/f\ndeleted file mode 100644\n", "conflict")
    harness.refuse("--- a/f\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-a\n-b\n", "conflict")
    assert "a link to f" in harness.refuse(diff("link", OLD, NEW), "conflict").message
    assert "app" in harness.refuse(FIX, "folder", directory="ap").hint


def test_nothing_is_written_outside_the_directory(harness):
    outside = harness.directory()
    (outside / "f").write_text(OLD)
    harness.load(
        {"in/f": OLD, "f": OLD, "in/up": Link(".."), "in/far": Link(outside), "in/one": Link(outside / "f")}
    )
    link = (
        f"diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+{outside}\n\\ \n"
    )
    for patch in (
        diff("../f", OLD, NEW),
        create("b/../new"),
        diff("up/f", OLD, NEW),
        diff("far/f", OLD, NEW),
        create("b/far/new"),
        link + create("b/l/new"),
        "diff --git a/f b/../g\nrename from f\nrename to ../g\n",
        "diff --git a/../f b/g\ncopy from ../f\ncopy to g\n",
    ):
        harness.refuse(patch, "outside", directory="app/in")
    harness.refuse(create(f"{outside}/new"), "outside", strip=0)
    harness.refuse(diff("in/one", OLD, NEW), "conflict")
    harness.refuse(FIX, "folder", directory="app/in/far")
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("f", OLD)]


def test_long_lines_are_shown_where_they_differ(harness):
    old, new, found = ("x" * 500 + f" {word} " + "y" * 500 + "\n" for word in ("old", "new", "theirs"))
    message = harness.load({"f": found}).refuse(diff("f", old, new), "conflict").message
    assert "x old y" in message and "x theirs y" in message and len(message) < 700


def test_a_file_that_upstream_deleted_is_explained(harness):
    error = harness.load({"f": OLD}).refuse(FIX + diff("gone", OLD, NEW), "missing")
    assert "gone: the patch changes this file, but the source has no such file" in error.message
    assert "deleted or renamed" in error.hint and "strip level" not in error.hint
    assert "strip level" in harness.refuse(diff("gone", OLD, NEW), "missing").hint
