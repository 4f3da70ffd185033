import pytest

from kitbuild.commands.patch.rebase import rebase
from kitbuild.core.errors import SourceError, UsageError
from tests.support import commit, git, write
from tests.support.patch_commands import TEXT, UPSTREAM
from tests.support.patching_harness import numbered

V2 = {"app": "v2"}


def test_drops_what_upstream_took_and_follows_a_rename_and_new_context(harness):
    before = harness.saved()
    moved = {
        "f": None,
        "src/f": numbered(40, l8="near"),
        "g": numbered(41, l20="twenty"),
        "h": "top\n" + TEXT,
    }
    report = harness.rebase(moved)
    assert [patch["outcome"] for patch in report["patches"]] == ["rebased", "dropped", "rebased"]
    assert report["dropped"] == report["saved"]["removed"] == ["sub/two.diff"]
    assert "--ref app=v2" in report["next"]
    assert (harness.dir / "src/f").read_text() == numbered(40, l8="near", l10="ten")
    after = harness.saved()
    assert after["three.patch"] == before["three.patch"] and "sub/two.diff" not in after
    assert b"zhang@example.org" in after["one.patch"]
    assert harness.verdicts(refs=V2) == ["applies", "offset"]
    assert harness.save(refresh=True) == {"one.patch": "unchanged", "three.patch": "changed"}
    assert harness.verdicts(refs=V2) == ["applies", "applies"]


def test_stops_at_a_conflict_for_git_and_ends_with_save(harness):
    before = harness.saved()
    later = {"f": numbered(40, l10="ten"), "g": numbered(40, l20="theirs"), "h": numbered(40, l30="thirty")}
    commit(harness.upstream, later, "v2")
    command = ("patch", "rebase", "demo", "--ref", "app=v2", "--dir", harness.dir, "--json")
    report = harness.project.run(*command, status=5).json
    assert [patch["outcome"] for patch in report["patches"]] == ["dropped", "conflicts", "waiting"]
    assert report["conflicts"] == ["g"] and "<<<<<<<" in (harness.dir / "g").read_text()
    with pytest.raises(UsageError, match="rebase is unfinished"):
        harness.save()
    assert harness.saved() == before

    write(harness.dir, {"g": numbered(40, l20="ours")})
    git(harness.dir, "add", "g")
    git(harness.dir, "-c", "core.editor=true", "rebase", "--continue")
    saved = harness.project.run("patch", "save", harness.dir, "--json").json
    assert saved["removed"] == ["one.patch", "three.patch"]
    assert harness.saved()["sub/two.diff"].decode().startswith("# 第二个\n")
    assert harness.verdicts(refs=V2) == ["applies"]


def test_an_aborted_rebase_saves_nothing(harness):
    assert harness.rebase({"f": "other\n"})["exit_code"] == 5
    git(harness.dir, "rebase", "--abort")
    with pytest.raises(UsageError, match="upstream commit"):
        harness.save()


def test_between_archives_after_the_recipe_has_moved_on(harness):
    before = harness.saved()
    new = harness.archive("new.tar.gz", {**UPSTREAM, "f": numbered(40, l8="near")})
    harness.recipe(source=f'{{url: "file://{new}"}}')
    old = {"app": str(harness.archive("old.tar.gz", UPSTREAM))}
    rebase(harness.request(), harness.reporter, harness.dir, old_sources=old, then_save=False)
    assert harness.saved() == before and harness.verdicts()[0] == "needs-fuzz"
    assert harness.save()["one.patch"] == "changed" and harness.verdicts() == ["applies"] * 3


def test_needs_a_new_upstream_that_exists(harness):
    with pytest.raises(UsageError, match="nothing to rebase onto"):
        rebase(harness.request(), harness.reporter, harness.dir)
    with pytest.raises(SourceError, match="v9"):
        rebase(harness.request(refs={"app": "v9"}), harness.reporter, harness.dir)
    assert not harness.dir.exists()


def test_follows_a_file_that_left_the_recipes_only_list(harness):
    old = harness.archive("old.tar.gz", {f"inc/{name}": text for name, text in UPSTREAM.items()})
    new = harness.archive("new.tar.gz", {"inc/xla/f": TEXT, "inc/g": TEXT, "inc/h": TEXT, "other": "x"})
    harness.recipe("[{series: demo, in: app/inc}]", f'{{url: "file://{old}", only: [inc/f, inc/g, inc/h]}}')
    assert "may have moved to xla/f" in harness.check(sources={"app": str(new)})["patches"][0]["hint"]
    assert "only: inc/f" in harness.warnings
    rebase(harness.request(sources={"app": str(new)}), harness.reporter, harness.dir)
    assert b"+++ b/xla/f\n" in harness.saved()["one.patch"]


def test_says_when_a_moved_file_has_a_twin(harness):
    harness.rebase({"f": None, "one/f": TEXT + "more\n", "two/f": TEXT + "more\n"})
    assert "one/f" in harness.warnings and "two/f" in harness.warnings
