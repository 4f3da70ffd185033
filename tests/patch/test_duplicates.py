"""A rebase adds no second copy of what upstream has adopted."""

import pytest

from tests.support import commit, diff, git, write
from tests.support.patch_commands import TEXT
from tests.support.patching_harness import numbered

GUARD = "  /* guard */\n  if (bad(x)) {\n    x = 0;\n  }\n\n"
HELPER = "int helper(void)\n{\n  return 1;\n}\n\n"
OLD = (
    "#include <a.h>\n#include <b.h>\n#include <c.h>\n\n"
    "int f(int x)\n{\n  int p, q;\n\n  one();\n  two();\n  three();\n}\n\n"
    "int g(int x)\n{\n  four();\n  five();\n}\n\nint last;\n"
)


def above(line, block, text=OLD):
    assert line in text
    return text.replace(line, block + line, 1)


GUARDED = above("  one", GUARD)


def rebase(harness, patched, upstream, old=OLD):
    commit(harness.upstream, {"f": old}, "v1")
    write(harness.series, {"series": "1\n", "1": diff("f", old, patched)})
    return harness.rebase({"f": upstream})


def test_an_adopted_block_below_a_changed_line_is_dropped(harness):
    upstream = GUARDED.replace("int p, q;", "long p;\n  int q;")
    assert rebase(harness, GUARDED, upstream)["dropped"] == ["1"]
    assert (harness.dir / "f").read_text() == upstream


def test_the_rest_of_the_patch_is_kept(harness):
    above_the_gap = OLD.replace("int p, q;\n", f"int p, q;\n{GUARD[:-1]}")
    rebase(harness, above_the_gap.replace("five", "six"), GUARDED)
    assert (harness.dir / "f").read_text() == GUARDED.replace("five", "six")
    assert b"+  if (bad" not in harness.saved()["1"] and "left out" in harness.warnings


@pytest.mark.parametrize(
    ("patched", "upstream"),
    [
        (GUARDED, above("  three", GUARD)),
        (GUARDED, above("  three", "\tif (bad (x)) {\n\t\tx = 0;\n\t}\n")),
        (GUARDED, above("  three", GUARD.replace("x = 0", "x = -1"))),
        (above("int f", HELPER), above("int last", HELPER)),
        (above("#include <a", "#include <x.h>\n#include <y.h>\n"), above("#include <c", "#include <y.h>\n")),
    ],
)
def test_a_copy_nearby_or_with_changes_is_a_conflict(harness, patched, upstream):
    report = rebase(harness, patched, upstream)
    assert (report["exit_code"], report["conflicts"], report["saved"]) == (5, ["f"], None)
    assert "<<<<<<< upstream, which has such lines" in (harness.dir / "f").read_text()


@pytest.mark.parametrize(
    ("old", "patched", "line", "block"),
    [
        (OLD, GUARDED, "  five", GUARD),
        (OLD, GUARDED, "  three", GUARD.replace("bad", "odd")),
        (GUARDED, above("  one", GUARD * 2), "  five", GUARD),
    ],
)
def test_a_block_may_repeat_what_is_elsewhere_or_was_there_before(harness, old, patched, line, block):
    report = rebase(harness, patched, above(line, block, old), old)
    assert [each["outcome"] for each in report["patches"]] == ["rebased"]
    assert (harness.dir / "f").read_text() == above(line, block, patched)


def test_patches_after_a_resolved_conflict_are_checked_too(harness):
    commit(harness.upstream, {"f": OLD, "shlex.py": "raise SystemExit(0)\n"}, "v1")
    files = {"1": diff("g", TEXT, numbered(40, l5="ours")), "2": diff("f", OLD, GUARDED)}
    write(harness.series, {**files, "series": "1\n2\n"})
    upstream = GUARDED.replace("int p, q;", "long p;\n  int q;")
    assert harness.rebase({"f": upstream, "g": numbered(40, l5="theirs")})["conflicts"] == ["g"]
    git(harness.dir, "rebase", "--skip")
    assert harness.save() == {} and (harness.dir / "f").read_text() == upstream


def test_a_binary_file_is_still_a_conflict(harness):
    commit(harness.upstream, {"b": b"\0old"}, "v1")
    commit(harness.upstream, {"b": b"\0ours"})
    write(harness.series, {"series": "1\n", "1": git(harness.upstream, "diff", "--binary", "v1") + "\n\n"})
    assert harness.rebase({"b": b"\0theirs"})["conflicts"] == ["b"]
    assert (harness.dir / "b").read_bytes() == b"\0theirs"


def test_a_file_that_upstream_deleted_is_explained(harness):
    assert harness.rebase({"f": None})["conflicts"] == ["f"]
    assert "upstream has deleted f" in harness.warnings


@pytest.mark.parametrize(("theirs", "outcome"), [("new\n", "dropped"), ("other\n", "conflicts")])
def test_a_new_file_that_upstream_has_too(harness, theirs, outcome):
    write(harness.series, {"series": "1\n", "1": diff("n", "", "new\n")})
    assert harness.rebase({"n": theirs})["patches"][0]["outcome"] == outcome
