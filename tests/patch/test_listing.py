"""`patch list`, `rename` and `renumber`."""

import pytest

from tests.support import diff, write
from tests.support.patch_commands import PATCHES, SERIES, TEXT
from tests.support.patching_harness import numbered


def test_a_series_at_a_glance_without_its_source(harness):
    harness.recipe(source="{git: /nowhere}")
    write(harness.series, {"series": SERIES + "page\n", "page": "<html>"})
    assert harness.project.run("patch", "list", "demo", "--files").stdout.splitlines()[:13] == [
        "series demo in app:",
        "  one.patch (1 file, +1 -1)",
        "      Change line ten",
        "      by 张三 <zhang@example.org>; forwarded: no",
        "      changed  f",
        "  sub/two.diff (1 file, +1 -1)",
        "      第二个",
        "      forwarded: no",
        "      changed  g",
        "  three.patch (1 file, +1 -1)",
        "      three",
        "      forwarded: no",
        "      changed  h",
    ]
    assert "HTML" in harness.run("list")["patches"][3]["problem"]


@pytest.mark.parametrize(
    ("fields", "origin", "forwarded"),
    [
        ("Origin: backport,\n commit:abc1234\n", "backport, commit:abc1234", "not-needed"),
        ("Origin: vendor\nBug: 17\n", "vendor", "yes"),
        ("Bug-Debian: 17\n", None, "no"),
        ("\nMore text.\n\nForwarded: https://example.org/1\n", None, "https://example.org/1"),
    ],
)
def test_dep3_fields(harness, fields, origin, forwarded):
    write(
        harness.series, {"series": "a\n", "a": f"Description: A\n{fields}\n" + diff("f", TEXT, numbered(42))}
    )
    [patch] = harness.run("list")["patches"]
    assert (patch["origin"], patch["forwarded"], patch["added"]) == (origin, forwarded, 2)


def test_new_names_keep_contents_comments_and_levels(harness):
    write(harness.series, {"series": "\ufeff" + SERIES.replace("\n", "\r\n")})
    assert harness.run("rename", "three", "07-内核.patch")["renamed"] == {"three.patch": "07-内核.patch"}
    harness.run("renumber")
    names = ["0001-one.patch", "sub/0002-two.diff", "0003-内核.patch"]
    series = "\ufeff" + SERIES.replace("\n", "\r\n")
    for old, new in zip(PATCHES, names):
        series = series.replace(old, new)
    expected = {"series": series, **dict(zip(names, PATCHES.values()))}
    assert harness.saved() == {name: text.encode() for name, text in expected.items()}
    assert harness.run("renumber")["renamed"] == {}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("one.pach", "a", "one.patch"),
        ("one", "three.patch", "already has"),
        ("one", "notes", "exists with other contents"),
        ("one", "sub", "is a directory"),
        ("one", "three.patch/a", "three.patch"),
        ("one", "series", "cannot be the name"),
        ("one", "a b", "cannot be the name"),
    ],
)
def test_a_rename_loses_nothing(harness, old, new, said):
    write(harness.series, {"notes": "mine"})
    assert said in harness.refusal("rename", old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("64-bit a b", "0001-64-bit 0002-a 0003-b"),
        ("10_a 20_b 2023-05-01-c", "0001-a 0002-b 0003-2023-05-01-c"),
    ],
)
def test_renumber_keeps_digits_that_are_no_position(harness, old, new):
    write(harness.series, {"series": old.replace(" ", "\n"), **dict(zip(old.split(), PATCHES.values()))})
    assert list(harness.run("renumber")["renamed"].values()) == new.split()
