"""Whenever a command that writes a series is stopped, the series is wholly old or wholly new."""

import itertools
import os
import shutil
import signal
import sys

import pytest

from kitbuild.commands.patch import rename, save, split, transaction
from kitbuild.commands.patch.imports import import_series
from kitbuild.core.errors import UsageError
from kitbuild.patching import read_series
from tests.support import commit, diff, git, write
from tests.support.patch_commands import PATCHES, TEXT
from tests.support.patching_harness import numbered


def stopped(action, directory, number, stop):
    """Runs `action` in a child, which stops before its `number`th change below `directory`."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, 28, -signal.SIGKILL)
        return bool(status)
    changes, status = itertools.count(1), 1

    def hook(event, arguments):
        is_change = event in ("os.rename", "os.remove", "shutil.rmtree")
        if is_change and str(arguments[0]).startswith(str(directory)) and next(changes) == number:
            stop()

    try:
        sys.addaudithook(hook)
        action()
        status = 0 if next(changes) <= number else 28
    except OSError as error:
        status = error.errno
    finally:
        os._exit(status)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def full_disk():
    raise OSError(28, "No space left on device")


def contents(harness):
    return [(patch.content, patch.strip) for patch in read_series(harness.series)]


def saving(harness):
    harness.edit()
    harness.amend("HEAD~2", {"f": numbered(40, l10="TEN")})
    git(harness.dir, "reset", "-q", "--hard", "HEAD~")
    harness.record({"n": "n\n"}, "New")
    return lambda: save.save(harness.dir, harness.reporter)


def renumbering(harness):
    """The two patches swap their names."""
    files = {"0002-a": PATCHES["one.patch"], "0001-a": PATCHES["sub/two.diff"], "series": "0002-a\n0001-a\n"}
    write(harness.series, files)
    return lambda: rename.renumber(harness.request(), harness.reporter)


def splitting(harness):
    write(harness.series, {"one.patch": PATCHES["one.patch"] + diff("g", TEXT, numbered(41))})
    return lambda: split.split(harness.request(), harness.reporter, "one", split.Cuts({"part": ["g"]}))


def importing(harness):
    commit(fork := harness.fork(), {"f": "new\n"})
    return lambda: import_series(harness.request(), harness.reporter, str(fork), replace=True)


@pytest.mark.parametrize(
    ("prepare", "stop"),
    [(saving, kill), (saving, full_disk), (renumbering, kill), (splitting, kill), (importing, kill)],
)
def test_a_stop_at_each_write(harness, tmp_path, prepare, stop):
    action, seen = prepare(harness), []
    old = (contents(harness), harness.saved())
    places = [each for each in (harness.series, harness.dir / ".git/kitbuild") if each.exists()]
    for at, place in enumerate(places):
        shutil.copytree(place, tmp_path / f"before{at}")
    for number in itertools.count(1):
        was_stopped, at_once = stopped(action, harness.series, number, stop), contents(harness)
        with transaction.exclusive(harness.series):
            seen.append((at_once, harness.saved()))
        if prepare is saving:
            action()
            assert set(harness.saved()) == {"series", "one.patch", "sub/two.diff", "0004-New.patch"}
        if not was_stopped:
            break
        for at, place in enumerate(places):
            shutil.rmtree(place)
            shutil.copytree(tmp_path / f"before{at}", place)
    assert [state for state, _ in itertools.groupby(seen)] == [old, seen[-1]] and seen.count(seen[-1]) > 2


def test_a_change_by_hand_after_a_killed_save_is_kept(harness):
    assert stopped(saving(harness), harness.dir / ".git/kitbuild/.series.json", 3, kill)
    write(harness.series, {"one.patch": "by hand\n"})
    before = harness.saved()
    with pytest.raises(UsageError, match=r"changed.*one\.patch"):
        harness.save()
    assert harness.saved() == before and "0004-New.patch" in before


def killed_once_the_series_is_new(harness, action):
    for number in itertools.count(1):
        assert stopped(action, harness.series, number, kill)
        if ".kitbuild-new" in (harness.series / "series").read_text():
            return


def test_an_edit_of_a_file_that_a_killed_command_was_to_replace_is_kept(harness):
    killed_once_the_series_is_new(harness, splitting(harness))
    write(harness.series, {"one.patch": "by hand\n"})
    assert "Builds use .kitbuild-new/files/one.patch" in harness.refusal("renumber")
    (harness.series / "one.patch").unlink()
    write(harness.series, {".kitbuild-new/files/one.patch": "# by hand\n" + PATCHES["one.patch"]})
    harness.run("rename", "one", "first")
    assert harness.saved()["first"].startswith(b"# by hand") and "part.patch" in harness.saved()


def test_an_edit_of_a_file_that_a_killed_command_was_to_delete_is_kept(harness):
    killed_once_the_series_is_new(harness, lambda: rename.renumber(harness.request(), harness.reporter))
    write(harness.series, {"one.patch": "by hand\n"})
    assert "one.patch was edited" in harness.run("renumber", status=2)["error"]["message"]
    assert harness.saved()["one.patch"] == b"by hand\n"
    (harness.series / "one.patch").unlink()
    harness.run("renumber")
    assert set(harness.saved()) == {"series", "0001-one.patch", "sub/0002-two.diff", "0003-three.patch"}
