"""A hunk that fits is refused if the file has its result, and applied if it only adds similar code."""

import pytest

from tests.support import diff
from tests.support.patching_harness import numbered

REST = "  one();\n  two();\n  three();\n}\n"
GUARD = "  if (bad(x)) {\n    x = 0;\n  }\n\n"


def check(name):
    return f"  if ({name}) {{\n    return 0;\n  }}\n\n"


def code(*blocks, above=10, name="f"):
    return numbered(above) + f"int {name}(void)\n{{\n" + "".join(blocks) + REST


def gnu(harness, old, new, flags="-u"):
    return harness.gnu_diff({"f": old}, {"f": new}, flags)


@pytest.mark.parametrize("fuzz", [0, 2])
@pytest.mark.parametrize("above", [0, 7, 10, 11, 30])
def test_a_block_that_ends_like_its_context_is_added_once(harness, above, fuzz):
    patch = gnu(harness, code(check("a")), code(check("a"), check("b")))
    harness.load({"f": code(check("a"), above=above)}).apply(patch, fuzz=fuzz)
    assert harness.files == {"f": code(check("a"), check("b"), above=above)}
    error = harness.refuse(patch, "ambiguous", fuzz=fuzz)
    assert f"seems already applied at line {above + 7}" in error.message


def test_a_block_that_starts_like_its_context_is_added_once(harness):
    patch = "--- a/f\n+++ b/f\n@@ -1,2 +1,4 @@\n a\n+b\n+new\n b\n"
    harness.load({"f": "a\nb\nc\n"}).apply(patch)
    harness.refuse(patch, "ambiguous")


def test_one_hunk_of_several_and_one_half_of_a_hunk(harness):
    old, adopted = code(check("a")), code(check("a"), check("b"))
    for other, number in ((("line 4\n", "four\n"), 2), (("three()", "four()"), 1)):
        patch = gnu(harness, old, adopted.replace(*other))
        assert harness.load({"f": "top\n" + adopted}).refuse(patch, "ambiguous").details["hunk"] == number


def test_other_applied_hunks_settle_the_doubt(harness):
    new = code(check("a"), check("b")).replace("line 4\n", "four\n")
    harness.load({"f": "top\n" + new}).refuse(gnu(harness, code(check("a")), new), "already-applied")


@pytest.mark.parametrize("above", [2, 10, 15])
@pytest.mark.parametrize(
    "upstream", [("  long p;\n\n", GUARD), ("  int p;\n", GUARD), ("  int p;\n\n", GUARD, "  zero();\n\n")]
)
def test_fuzz_does_not_hide_a_block_whose_context_changed(harness, upstream, above):
    patch = gnu(harness, code("  int p;\n\n"), code("  int p;\n\n", GUARD))
    harness.load({"f": code(*upstream, above=above)}).refuse(patch, "ambiguous", fuzz=2)


@pytest.mark.parametrize("new", ["x", "line 4\nx"])
def test_an_applied_hunk_at_an_offset_does_not_go_on_to_a_twin(harness, new):
    old = f"one\n{numbered(7)}two\n{numbered(7)}"
    patch = diff("f", old, old.replace("line 4", new, 1))
    harness.load({"f": "top\n" + old}).apply(patch)
    harness.refuse(patch, "ambiguous")


def test_the_function_in_the_hunks_heading_decides_between_twins(harness):
    def both(first, second, above):
        body = "  a();\n  b();\n  c();\n"
        return code(body, first, above=above) + code(body, second, above=0, name="g")

    patch = gnu(harness, both("", "", 10), both("  new();\n", "", 10), "-up")
    harness.load({"f": both("  new();\n", "", 2)}).refuse(patch, "ambiguous")
    harness.load({"f": both("", "  new();\n", 2)}).apply(patch)
    assert harness.files == {"f": both("  new();\n", "  new();\n", 2)}


@pytest.mark.parametrize("block", [check("a"), "  step();\n"])
@pytest.mark.parametrize("copies", [1, 2, 5])
@pytest.mark.parametrize("step", [1, -1])
def test_a_patch_may_add_or_remove_a_copy_of_a_block(harness, block, copies, step):
    old, new = code(block * copies), code(block * (copies + step))
    harness.load({"f": old}).apply(gnu(harness, old, new))
    assert harness.files == {"f": new}


def test_a_copy_may_go_above_its_original(harness):
    harness.load({"f": "a\nb\nb\nb\n"}).apply("--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n a\n+b\n b\n")
    assert harness.files == {"f": "a\nb\nb\nb\nb\n"}


@pytest.mark.parametrize("above", [3, 11, 40])
def test_a_second_copy_and_a_deletion_apply_at_an_offset(harness, above):
    for old, new in ((GUARD, GUARD * 2), (check("a") + check("b"), check("a"))):
        harness.load({"f": code(old, above=above)}).apply(gnu(harness, code(old), code(new)))
        assert harness.files == {"f": code(new, above=above)}


def test_a_third_copy_at_an_offset_follows_the_hunk_before_it(harness):
    old, new = code(GUARD * 2), code(GUARD * 3).replace("line 4\n", "four\n")
    harness.load({"f": "top\n" + old}).apply(gnu(harness, old, new))
    assert harness.files == {"f": "top\n" + new}


def test_gits_blob_id_settles_the_doubt(harness):
    old, new = code(GUARD * 2), code(GUARD * 3)
    patch = harness.git_patch({"f": old}, {"f": new}).replace(b"@@ -", b"@@ -1")
    harness.load({"f": old}).apply(patch)
    assert harness.files == {"f": new}
    harness.refuse(patch, "already-applied")


def test_a_block_without_context_is_not_put_inside_its_own_copy(harness):
    patch = gnu(harness, code(), code(GUARD), "-U0")
    harness.load({"f": code(GUARD, above=9)}).refuse(patch, "already-applied")


@pytest.mark.parametrize(
    ("upstream", "is_adopted"), [("refuse_a_duplicate", True), ("something_else", False)]
)
def test_fuzz_does_not_repeat_a_block_that_upstream_has_edited(harness, upstream, is_adopted):
    block = "  if (is_duplicate(list)) {\n    refuse_a_duplicate(list);\n  }\n\n"
    patch = gnu(harness, code("  int p;\n\n"), code("  int p;\n\n", block))
    theirs = block.replace("(list)", "(list, 1)").replace("refuse_a_duplicate", upstream)
    harness.load({"f": code("  int p;\n\n", theirs)})
    if is_adopted:
        harness.refuse(patch, "ambiguous", fuzz=2)
    else:
        harness.apply(patch, fuzz=2)
        assert harness.files == {"f": code("  int p;\n\n", theirs, block)}


def test_fuzz_does_not_move_a_hunk_to_another_function(harness):
    def both(first, second):
        return code("  a;\n  b;\n  c;\n", first) + code("  other;\n  b;\n  c;\n", second, above=0, name="g")

    patch = gnu(harness, both("  v[2];\n", "  v[2];\n"), both("  v[4];\n", "  v[2];\n"), "-up")
    error = harness.load({"f": both("  v[8];\n", "  v[2];\n")}).refuse(patch, "ambiguous", fuzz=1)
    assert "not in the function" in error.message
