"""Headers, origins and comments stay with their patch."""

import pytest

from kitbuild.commands.patch.series_file import updated_lines
from kitbuild.patching.series import read_lines
from tests.support import diff, git, write
from tests.support.patch_commands import TEXT
from tests.support.patching_harness import numbered

CHANGE = diff("f", TEXT, numbered(40, l10="ten"))
DEP3 = (
    "Origin: vendor\nDescription: Use ten\n Because it is short.\n .\n More text.\n"
    "Author: A <a@example.org>\nForwarded: no\nLast-Update: 2024-01-01\n\nIndex: a/f\n"
)


def mail(number, subject="Fix", author="ann"):
    return (
        f"From {str(number) * 40} Mon Sep 17 00:00:00 2001\nFrom: {author} <{author}@example.org>\n"
        f"Date: Mon, 1 Jan 2024 00:00:00 +0000\nSubject: [PATCH {number}/3] {subject}\n"
        f"Forwarded: no\n\nReason {number}.\n---\n"
    )


def reword(harness, old, new, *flags):
    message = git(harness.dir, "log", "-1", "--format=%B")
    git(harness.dir, "commit", "-q", "--amend", "-m", message.replace(old, new), *flags)


@pytest.mark.parametrize(
    ("header", "old", "new"),
    [
        (DEP3, "Forwarded: no", "Forwarded: yes"),
        (DEP3.replace("\n", "\r\n"), "Forwarded: no", "Forwarded: yes"),
        (DEP3, "Forwarded: no\n", ""),
        (DEP3, "2024-01-01", "2024-01-01\nBug: 7"),
        (DEP3, "Use ten", "Use a word"),
        (DEP3, "More text", "Other text"),
        (mail(1) + " f | 2 +-\n\n", "Fix", "Correct"),
        (mail(1), "Reason 1.", "Reason 1.\n\nAnd another."),
        (mail(1), "Forwarded: no", "Forwarded: yes"),
        ("# Use ten\nOrigin: vendor\nForwarded: no\n\n", "Forwarded: no", "Forwarded: yes"),
    ],
)
def test_rewording_changes_only_those_words(harness, header, old, new):
    write(harness.series, {"series": "1\n", "1": header + CHANGE})
    harness.edit()
    reword(harness, old, new)
    assert harness.save() == {"1": "changed"}
    assert harness.saved()["1"].decode() == header.replace(old, new) + CHANGE


def test_a_new_author_changes_one_field(harness):
    write(harness.series, {"series": "1\n", "1": DEP3 + CHANGE})
    harness.edit()
    reword(harness, "", "", "--author=B <b@example.org>")
    harness.save()
    assert harness.saved()["1"].decode() == DEP3.replace("A <a@", "B <b@") + CHANGE


def test_a_rebase_tells_apart_patches_with_the_same_header(harness):
    files = {name: mail(1) + diff(name, TEXT, numbered(40, l10="ten")) for name in "fgh"}
    write(harness.series, {**files, "series": "f\n# Backport\ng\n# Ours\nh\n"})
    report = harness.rebase({"f": None, "g": numbered(40, l10="ten"), "moved": TEXT + "more\n"})
    assert report["dropped"] == ["g"]
    saved = harness.saved()
    assert saved["series"] == b"f\n# Ours\nh\n" and saved["h"].decode() == files["h"]
    assert saved["f"].decode().startswith(mail(1)) and b"+++ b/moved" in saved["f"]


def three_commits(harness, last_file):
    before = numbered(40, l10="ten") if last_file == "f" else TEXT
    mails = [
        mail(1, "First") + CHANGE,
        mail(2, "Second", "bob") + diff("g", TEXT, numbered(40, l10="ten")),
        mail(3, "Third", "cy") + diff(last_file, before, before.replace("line 30", "thirty")),
    ]
    write(harness.series, {"series": "1\n", "1": "".join(mails)})


def test_each_commit_of_a_file_keeps_its_header_unless_upstream_took_it(harness):
    three_commits(harness, "h")
    harness.rebase({"f": None, "src/f": numbered(40, l8="near"), "g": numbered(40, l10="ten")})
    saved = harness.saved()["1"].decode()
    assert mail(1, "First") in saved and mail(3, "Third", "cy") in saved and "Second" not in saved
    git(harness.upstream, "am", harness.series / "1")
    log = git(harness.upstream, "log", "--format=%an %s", "--name-only", "v2..")
    assert log.split() == ["cy", "Third", "h", "ann", "First", "src/f"]


def test_commits_that_change_one_file_are_joined_and_keep_their_ids(harness):
    three_commits(harness, "f")
    harness.rebase({"f": numbered(40, l8="near")})
    saved = harness.saved()["1"].decode()
    assert all(text in saved for text in ("1" * 40, "2" * 40, "3" * 40, "ann@", "Reason 1."))
    git(harness.upstream, "am", harness.series / "1")
    assert (harness.upstream / "f").read_text() == numbered(40, l8="near", l10="ten", l30="thirty")


def test_rewording_several_commits_keeps_their_ids(harness):
    three_commits(harness, "h")
    harness.edit()
    reword(harness, "Second", "Other")
    harness.save()
    saved = harness.saved()["1"].decode()
    assert all(text in saved for text in ("1" * 40, "2" * 40, "3" * 40, "bob@", "Other"))
    assert harness.verdicts() == ["applies"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a|# Why|# more|gone|b", "a|b"),
        ("a|# Why|gone  # note", "a"),
        ("a||# Why|gone||# B|b", "a||# B|b"),
        ("a||# Heading||# Why|gone|b", "a||# Heading||b"),
        ("a|# Broken|#off.patch|# Why|gone|b", "a|# Broken|#off.patch|b"),
        ("# Title||# Why|gone|a|b", "# Title||a|b"),
        ("# Title|gone|a|b|# End", "# Title|a|b|# End"),
        ("# Title||# B|b|a", "# Title||a|# B|b"),
    ],
)
def test_a_comment_goes_with_its_patch(tmp_path, before, after):
    write(tmp_path, {"series": before.replace("|", "\n")})
    names = [name for name in "ab" if name in after.split("|")]
    assert "|".join(updated_lines(read_lines(tmp_path), names, [], 1)) == after


def test_a_title_above_a_removed_patch_gets_a_warning(harness):
    harness.rebase({"f": numbered(40, l10="ten")})
    assert harness.saved()["series"].startswith(b"# About the series\n")
    assert "delete it if it was about one.patch" in harness.warnings


@pytest.mark.parametrize(
    "header", ["# 作者: 张三\n".encode("gbk"), b"Description: caf\xe9\nAuthor: Ren\xe9\n"]
)
def test_a_rebase_keeps_a_header_that_is_not_utf8(harness, header):
    patch = header + diff("f", TEXT, numbered(40, l10="ten")).encode()
    write(harness.series, {"series": "1\n", "1": patch})
    harness.rebase({"g": "moved on\n"})
    assert harness.saved()["1"] == patch
