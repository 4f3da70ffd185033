"""After a failure, a build goes on at the unfinished step."""

import os

import pytest

from tests.support import write


@pytest.fixture
def failed(demo):
    demo.broken.touch()
    error = demo.fail(1)
    assert (error.details["step"], demo.ran()) == ("two", ["one", "two"])
    assert not demo.kit.exists()
    demo.broken.unlink()
    return demo


def test_goes_on_at_the_failed_step(failed):
    assert failed.make(dry_run=True)["steps"] == ["two"]
    failed.make()
    assert (failed.ran(), failed.manifest()["mode"]) == (["two", "check"], "resumed")


def test_goes_on_when_the_failed_step_was_edited(failed):
    failed.edit("echo two", "echo mended")
    failed.make(locked=True)
    assert failed.ran() == ["mended", "check"]


def test_goes_on_when_a_missing_tool_was_installed_and_required(demo, tmp_path, monkeypatch):
    demo.edit("cp first second", "rare-copy first second")
    assert "rare-copy: command not found" in demo.fail(1).details["excerpt"][0]
    demo.ran()
    host = write(tmp_path / "host", {"rare-copy": '#!/bin/sh\ncp "$@"\n'})
    monkeypatch.setenv("PATH", f"{host}:{os.environ['PATH']}")
    demo.edit("sources:", "requires: [{tool: rare-copy}]\nsources:")
    demo.make()
    assert demo.ran() == ["two", "check"]


@pytest.mark.parametrize(
    "change", [lambda demo: demo.patch("patched anew"), lambda demo: demo.edit("cat app", "cat ./app")]
)
def test_a_change_before_the_failed_step_starts_clean(failed, change):
    change(failed)
    assert (failed.make()["mode"], failed.ran()) == ("clean", ["one", "two", "check"])


def test_macros_of_finished_steps_reach_the_resumed_one(demo):
    demo.recipe("""
        build:
          - define: {A: 1}
          - run: test ! -e BROKEN; echo "$CPPFLAGS" > "$OUT/flags"
    """)
    demo.broken.touch()
    demo.fail(1)
    demo.broken.unlink()
    assert demo.make()["action"] == "resume"
    assert (demo.kit / "flags").read_text() == "-DA=1\n"


def test_a_step_that_was_killed_starts_clean(demo):
    demo.edit(f"test ! -e {demo.broken}", f"test ! -e {demo.broken} || {{ touch second; kill -9 $$; }}")
    demo.broken.touch()
    assert "Memory" in demo.fail(1).hint
    demo.broken.unlink()
    assert "was killed" in demo.make()["reasons"][0]


def test_resume_keeps_the_tree_whatever_changed(failed):
    failed.edit("mild", "hot")
    failed.make(resume=True)
    assert (failed.ran(), failed.manifest()["forced"]) == (["two", "check"], True)
    assert failed.make()["action"] == "nothing"
    assert not list(failed.cache.glob("kits/*"))
    assert (failed.make(locked=True)["action"], failed.manifest()["forced"]) == ("clean", False)


def test_resume_brings_in_a_changed_patch_and_keeps_edits_by_hand(failed):
    failed.write({"app/other": "upstream"})
    failed.make()
    (failed.work / "app/other").write_text("by hand")
    failed.patch("patched anew")
    failed.make(resume=True)
    assert failed.result == "patched anew\nplain\n"
    assert (failed.work / "app/other").read_text() == "by hand"


def test_resume_keeps_the_tree_of_other_options(failed):
    (failed.work / "kept").touch()
    assert failed.make(resume=True, options={"word": "new"})["action"] == "resume"
    assert (failed.work / "kept").exists()


def test_an_option_that_no_key_holds_may_change_meanwhile(demo):
    demo.edit("options:", "options:\n  limit: 1h")
    demo.edit("name: two", "name: two\n    timeout: ${limit}")
    demo.broken.touch()
    demo.fail(1)
    demo.broken.unlink()
    assert demo.make(options={"limit": "2h"})["action"] == "resume"


def test_clean_builds_again(built):
    assert (built.make(clean=True)["action"], built.ran()) == ("clean", ["one", "two", "check"])


@pytest.mark.parametrize("other", ["clean", "locked"])
def test_resume_excludes(demo, other):
    assert other in demo.fail(2, resume=True, **{other: True}).message


def test_a_patch_that_fails_costs_neither_a_step_nor_the_earlier_tree(failed):
    failed.write({"app/text": "moved on\n"})
    assert "fix.patch" in failed.fail(5).message
    assert failed.ran() == []
    failed.write({"app/text": "original\n"})
    assert failed.make()["action"] == "resume"


@pytest.mark.parametrize("damage", [b"", b"{", b"[]", b'{"inputs": 3}', b"\xff"])
def test_a_damaged_state_file_gives_a_clean_build(failed, damage):
    (failed.work.parent.parent / "state.json").write_bytes(damage)
    assert (failed.make()["action"], failed.result) == ("clean", "patched\nplain\n")


def test_a_failed_check_is_retried_without_building(demo):
    demo.edit("echo check", f"test ! -e {demo.broken}.check; echo check")
    marker = demo.broken.with_suffix(".check")
    marker.touch()
    demo.fail(6)
    demo.ran()
    marker.unlink()
    assert (demo.make()["mode"], demo.ran()) == ("clean", ["check"])
