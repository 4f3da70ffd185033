"""Patches that must not apply, and what is said about them. `refuse` also requires an unchanged tree."""

import codecs
import gzip

import pytest

from kitbuild.trees.folder import scan
from kitbuild.trees.index import EMPTY_FOLDER, Entry
from kitbuild.trees.tree import Node
from tests.patching.bench import Link, numbered
from tests.support import diff

OLD, NEW = "a\nb\nc\n", "a\nB\nc\n"
FIX = diff("f", OLD, NEW)


def create(name):
    return f"--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n"


def function(name, check=""):
    start = f"int {name}(int a, int b)\n{{\n  int r;\n  log();\n"
    return f"{start}{check}  r = a;\n  r = {name}_of(r, b);\n  return r;\n}}\n"


def test_a_conflict_names_file_and_hunk_and_shows_both_sides(bench):
    patch = FIX + diff("s/g", numbered(40), numbered(40, l9="x", l30="y"))
    error = bench.load({"f": OLD, "s/g": "0\n" + numbered(40, l29="\x1bupstream")}).refuse(patch, "conflict")
    assert (error.details["file"], error.details["hunk"]) == ("s/g", 2)
    assert "s/g, hunk 2" in error.message
    expected, found = error.message.split("found at line 28:")
    assert "! line 29\n" in expected and "! \\x1bupstream\n" in found and "  line 28\n" in found


def test_a_later_commit_that_fails_takes_back_the_earlier_ones(bench):
    patch = bench.git_patch(
        {"f": OLD, "g": OLD, "d/h": "h\n"}, {"f": NEW, "d/h": None, "e/n": "n\n"}, {"g": NEW}
    )
    bench.load({"f": OLD, "g": "other\n", "d/h": "h\n"})
    bench.tree.put("app/e", Node(Entry(EMPTY_FOLDER, ""), scan(bench.source), "e"))
    bench.refuse(patch, "conflict")
    assert bench.tree.is_folder("app/d") and not bench.tree.below("app/e")


@pytest.mark.parametrize("fuzz", [0, 2])
@pytest.mark.parametrize("shift", ["", "new\nlines\n"])
@pytest.mark.parametrize(
    "new", [numbered(20, l9="x"), numbered(20, l9="line 9\nx"), numbered(21), numbered(19)]
)
def test_already_applied_is_neither_reversed_nor_repeated(bench, new, shift, fuzz):
    error = bench.load({"f": shift + new}).refuse(diff("f", numbered(20), new), "already-applied", fuzz=fuzz)
    assert "already applied" in error.message


@pytest.mark.parametrize("new", [{"f": None}, {"n": "n\n"}, {"e": ""}, {"f": None, "g": OLD}, {"b": b"\0b"}])
def test_already_applied_without_context(bench, new):
    old = {"f": OLD, "b": b"\0a"}
    patch = bench.git_patch(old, new)
    bench.load(old).apply(patch)
    bench.refuse(patch, "already-applied")


def test_an_insertion_without_context_applies_once(bench):
    patch = "--- a/f\n+++ b/f\n@@ -1,0 +2 @@\n+x\n"
    bench.load({"f": OLD}).apply(patch)
    bench.refuse(patch, "already-applied")


def test_partly_applied(bench):
    bench.load({"f": NEW, "g": OLD, "h": numbered(30, l3="x")})
    made = diff("f", "", NEW) + diff("g", OLD, NEW)
    assert bench.refuse(made, "partly-applied").details["file"] == "f"
    for patch in (FIX + diff("g", OLD, NEW), diff("h", numbered(30), numbered(30, l3="x", l25="y"))):
        error = bench.refuse(patch, "partly-applied")
        assert "already applied" in error.message and error.details["hunk"] == 1


def test_a_result_in_another_function_is_not_already_applied(bench):
    body = "  a();\n  b();\n  c();\n{}  d();\n  e();\n  f();\n"
    broken, fixed = body.format("  leak();\n"), body.format("  free();\n")
    patch = diff("f", f"one\n{broken}two\n{fixed}", f"one\n{fixed}two\n{fixed}")
    bench.load({"f": f"one\n{broken.replace('c()', 'c(1)')}two\n{fixed}"}).refuse(patch, "conflict")
    with_heading = patch.replace(" @@\n", " @@ one\n")
    bench.load({"f": f"one\n  rewritten();\ntwo\n{fixed}"}).refuse(with_heading, "conflict")


def test_a_moved_file_or_an_unset_mode_is_not_already_applied(bench):
    deletion = bench.git_patch({"s/f": OLD, "k": ""}, {"s/f": None})
    assert "t/u/f" in bench.load({"t/u/f": OLD}).refuse(deletion, "missing").hint
    mode = "diff --git a/g b/g\nold mode 100644\nnew mode 100755\n"
    bench.load({"f": NEW, "g": ""}).refuse(FIX + mode, "partly-applied")


def test_an_applied_hunk_does_not_go_on_to_a_twin(bench):
    block = numbered(7)
    patch = diff("f", f"one\n{block}two\n{block}", f"one\n{numbered(7, l4='x')}two\n{block}")
    bench.load({"f": f"one\n{block}two\n{block}"}).apply(patch)
    assert "already applied" in bench.refuse(patch, "ambiguous").message


def test_fuzz_only_when_asked_and_then_recorded(bench):
    patch = diff("f", function("mul"), function("mul", "  check();\n"))
    bench.load({"f": function("add")}).refuse(patch, "conflict")
    applied = bench.apply(patch, fuzz=2)
    assert bench.files == {"f": function("add", "  check();\n")}
    assert (applied.fuzz, applied.notes) == (2, ["f: hunk 1 applied at line 2 (fuzz 2)"])


def test_a_match_elsewhere_is_recorded(bench):
    patch = diff("f", numbered(9), numbered(9, l5="x"))
    applied = bench.load({"f": "1\n2\n" + numbered(9) * 2}).apply(patch)
    assert applied.offset
    assert applied.notes == ["f: hunk 1 applied at line 4 (offset +2, the nearest of 2 places that match)"]


@pytest.mark.parametrize(
    ("names", "given", "right"), [("s/f", 1, 0), ("a/s/f", 0, 1), ("a/s/f", 5, 1), ("x/y/s/f", 1, 2)]
)
@pytest.mark.parametrize("content", [OLD, NEW])
def test_a_wrong_strip_level_names_the_right_one(bench, names, given, right, content):
    patch = FIX.replace("a/f", names).replace("b/f", names)
    error = bench.load({"s/f": content}).refuse(patch, "strip", strip=given)
    assert error.details["strip"] == right and f"-p{right}" in error.hint and "strip level" in error.message


@pytest.mark.parametrize("at_top", [OLD, "other\n"])
def test_a_p0_patch_does_not_edit_a_namesake_at_the_top(bench, at_top):
    bench.load({"s/f": OLD, "f": at_top})
    assert bench.refuse(FIX.replace("a/f", "s/f").replace("b/f", "s/f"), "strip").details["strip"] == 0
    bench.refuse(create("s/new"), "strip")


@pytest.mark.parametrize(("file", "patch"), [("CRLF", "LF"), ("LF", "CRLF")])
def test_line_endings_say_which_side_has_crlf(bench, file, patch):
    old, new = ({"LF": text, "CRLF": text.replace("\n", "\r\n")} for text in (OLD, NEW))
    error = bench.load({"f": old[file]}).refuse(diff("f", old[patch], new[patch]), "line-endings")
    assert f"the file has {file}, the patch has {patch}" in error.message


def test_invisible_differences_are_named(bench):
    assert "only the file" in bench.load({"f": codecs.BOM_UTF8 + OLD.encode()}).refuse(FIX, "bom").message
    bench.load({"f": "a\n\tb\nc\n"}).refuse(FIX, "whitespace")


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
        (FIX.replace("+B\n", "+B\n\\ No newline\n"), "goes on after"),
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
def test_files_that_are_not_whole_patches(bench, patch, said):
    assert said in bench.load({"f": OLD}).refuse(patch, "malformed").message


def test_a_binary_change_that_fails_leaves_the_text_part_out_too(bench):
    old = {"f": OLD, "b": bytes(range(256))}
    patch = bench.git_patch(old, {"f": NEW, "b": bytes(range(255, -1, -1))})
    assert bench.load({"f": OLD, "b": b"\0other"}).refuse(patch, "conflict").details["file"] == "b"
    start = patch.index(b"literal") + 30
    bench.load(old).refuse(patch[:start] + patch[start + 7 :], "malformed")


@pytest.mark.parametrize("flags", [[], ["--full-index"], ["--abbrev=4"]])
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_binary_deletion_without_data_applies_to_that_very_file(bench, flags, ending):
    old = {"a.png": bytes(range(256)), "f": OLD}
    patch = bench.git_patch(old, {"a.png": None, "f": NEW}, flags=["--no-binary", *flags])
    assert b"Binary files a/a.png and /dev/null differ" in patch
    patch = patch.replace(b"\n", ending)
    assert bench.load({**old, "a.png": b"\0other"}).refuse(patch, "conflict").details["file"] == "a.png"
    bench.load(old).apply(patch)
    assert bench.files == {"f": NEW}
    bench.refuse(patch, "already-applied")


def test_new_and_deleted_files_overwrite_and_lose_nothing(bench):
    bench.load({"f": OLD, "g": NEW, "d/e": "", "link": Link("f")})
    bench.refuse(create("b/f"), "exists")
    bench.refuse("diff --git a/f b/g\nrename from f\nrename to g\n", "exists")
    bench.refuse(create("b/d"), "conflict")
    bench.refuse(create("b/f/below"), "conflict")
    bench.refuse("diff --git a/f b/f\ndeleted file mode 100644\n", "conflict")
    bench.refuse("--- a/f\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-a\n-b\n", "conflict")
    assert "a link to f" in bench.refuse(diff("link", OLD, NEW), "conflict").message
    assert "app" in bench.refuse(FIX, "folder", folder="ap").hint


def test_nothing_is_written_outside_the_folder(bench):
    outside = bench.folder()
    (outside / "f").write_text(OLD)
    bench.load(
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
        bench.refuse(patch, "outside", folder="app/in")
    bench.refuse(create(f"{outside}/new"), "outside", strip=0)
    bench.refuse(diff("in/one", OLD, NEW), "conflict")
    bench.refuse(FIX, "folder", folder="app/in/far")
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("f", OLD)]
