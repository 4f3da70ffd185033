import pytest

from kitbuild.errors import SourceError, UsageError
from kitbuild.upkeep.rebase import rebase
from tests.patching.bench import numbered
from tests.support import commit, git, write
from tests.upkeep.conftest import TEXT, UPSTREAM

V2 = {"app": "v2"}


def test_drops_what_upstream_took_and_follows_a_rename_and_new_context(desk):
    before = desk.saved()
    moved = {
        "f": None,
        "src/f": numbered(40, l8="near"),
        "g": numbered(41, l20="twenty"),
        "h": "top\n" + TEXT,
    }
    report = desk.rebase(moved)
    assert [patch["outcome"] for patch in report["patches"]] == ["rebased", "dropped", "rebased"]
    assert report["dropped"] == report["saved"]["removed"] == ["sub/two.diff"]
    assert "--ref app=v2" in report["next"]
    assert (desk.dir / "src/f").read_text() == numbered(40, l8="near", l10="ten")
    after = desk.saved()
    assert after["three.patch"] == before["three.patch"] and "sub/two.diff" not in after
    assert b"zhang@example.org" in after["one.patch"]
    assert desk.verdicts(refs=V2) == ["applies", "offset"]
    assert desk.save(refresh=True) == {"one.patch": "unchanged", "three.patch": "changed"}
    assert desk.verdicts(refs=V2) == ["applies", "applies"]


def test_stops_at_a_conflict_for_git_and_ends_with_save(desk):
    before = desk.saved()
    later = {"f": numbered(40, l10="ten"), "g": numbered(40, l20="theirs"), "h": numbered(40, l30="thirty")}
    commit(desk.upstream, later, "v2")
    command = ("patch", "rebase", "demo", "--ref", "app=v2", "--dir", desk.dir, "--json")
    report = desk.project.run(*command, status=5).json
    assert [patch["outcome"] for patch in report["patches"]] == ["dropped", "conflicts", "waiting"]
    assert report["conflicts"] == ["g"] and "<<<<<<<" in (desk.dir / "g").read_text()
    with pytest.raises(UsageError, match="rebase is unfinished"):
        desk.save()
    assert desk.saved() == before

    write(desk.dir, {"g": numbered(40, l20="ours")})
    git(desk.dir, "add", "g")
    git(desk.dir, "-c", "core.editor=true", "rebase", "--continue")
    saved = desk.project.run("patch", "save", desk.dir, "--json").json
    assert saved["removed"] == ["one.patch", "three.patch"]
    assert desk.saved()["sub/two.diff"].decode().startswith("# 第二个\n")
    assert desk.verdicts(refs=V2) == ["applies"]


def test_an_aborted_rebase_saves_nothing(desk):
    assert desk.rebase({"f": "other\n"})["exit_code"] == 5
    git(desk.dir, "rebase", "--abort")
    with pytest.raises(UsageError, match="upstream commit"):
        desk.save()


def test_between_archives_after_the_recipe_has_moved_on(desk):
    before = desk.saved()
    new = desk.archive("new.tar.gz", {**UPSTREAM, "f": numbered(40, l8="near")})
    desk.recipe(source=f'{{url: "file://{new}"}}')
    old = {"app": str(desk.archive("old.tar.gz", UPSTREAM))}
    rebase(desk.request(), desk.reporter, desk.dir, old_sources=old, then_save=False)
    assert desk.saved() == before and desk.verdicts()[0] == "needs-fuzz"
    assert desk.save()["one.patch"] == "changed" and desk.verdicts() == ["applies"] * 3


def test_needs_a_new_upstream_that_exists(desk):
    with pytest.raises(UsageError, match="nothing to rebase onto"):
        rebase(desk.request(), desk.reporter, desk.dir)
    with pytest.raises(SourceError, match="v9"):
        rebase(desk.request(refs={"app": "v9"}), desk.reporter, desk.dir)
    assert not desk.dir.exists()


def test_follows_a_file_that_left_the_recipes_only_list(desk):
    old = desk.archive("old.tar.gz", {f"inc/{name}": text for name, text in UPSTREAM.items()})
    new = desk.archive("new.tar.gz", {"inc/xla/f": TEXT, "inc/g": TEXT, "inc/h": TEXT, "other": "x"})
    desk.recipe("[{series: demo, in: app/inc}]", f'{{url: "file://{old}", only: [inc/f, inc/g, inc/h]}}')
    assert "There is xla/f" in desk.check(sources={"app": str(new)})["patches"][0]["hint"]
    assert "only: inc/f" in desk.warnings
    rebase(desk.request(sources={"app": str(new)}), desk.reporter, desk.dir)
    assert b"+++ b/xla/f\n" in desk.saved()["one.patch"]


def test_says_when_a_moved_file_has_a_twin(desk):
    desk.rebase({"f": None, "one/f": TEXT + "more\n", "two/f": TEXT + "more\n"})
    assert "one/f" in desk.warnings and "two/f" in desk.warnings
