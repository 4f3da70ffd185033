import pytest

from kitbuild.commands.patch.rebase import rebase
from kitbuild.core.errors import SourceError, UsageError
from tests.support import commit, diff, git, write
from tests.support.patch_commands import SERIES, TEXT, UPSTREAM, files_in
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


def test_a_dry_run_shows_every_outcome_and_writes_nothing(harness):
    later = diff("f", numbered(40, l10="ten"), numbered(40, l10="TEN"))
    write(harness.series, {"series": SERIES + "later\n", "later": f"Origin: upstream\n\n{later}"})
    commit(harness.upstream, {"f": numbered(40, l10="theirs", l11="too"), "g": numbered(41), "h": None}, "v2")
    before = files_in(harness.project.root)
    one, two, three, four = harness.run("rebase", "--ref", "app=v2", "--dry-run", status=5)["patches"]
    assert one["conflicts"] == [{"file": "f", "regions": 1, "lines": 4, "deleted": False}]
    assert two["outcome"] == "rebased" and three["conflicts"][0]["deleted"]
    assert (four["after"], four["from_upstream"], one["from_upstream"]) == (["one.patch"], True, False)
    assert files_in(harness.project.root) == before


@pytest.mark.parametrize("flags", [["--drop", "one, three"], ["--drop", "one.patch", "--drop", "th*"]])
def test_several_patches_are_dropped_on_request(harness, flags):
    commit(harness.upstream, {"f": "other\n", "h": None}, "v2")
    rebase = ("rebase", "--ref", "app=v2", "--dir", harness.dir)
    assert "no patch 'four'" in harness.refusal(*rebase, "--drop", "four")
    assert harness.run(*rebase, *flags)["dropped"] == ["one.patch", "three.patch"]
    assert harness.verdicts(refs=V2) == ["applies"]


@pytest.mark.parametrize(
    ("field", "then", "outcome"),
    [
        ("Origin: upstream, https://example.org/commit/?id={new}", "", "dropped"),
        ("Applied-Upstream: 2.0, commit:{new:.10}", "", "dropped"),
        ("Origin: upstream commit {new}", "", "dropped"),
        ("Origin: upstream, commit:{new}", "revert", "rebased"),
        ("Origin: upstream, commit:{new}", "revert by hand", "rebased"),
        ("Origin: upstream, commit:{new}", "revert the merge", "rebased"),
        ("Origin: vendor, fixes a regression from {new}", "", "conflicts"),
        ("Applied-Upstream: no, see {new}", "", "conflicts"),
        ("Origin: backport, commit:{new}, commit:{absent}", "", "conflicts"),
        ("Origin: vendor, commit:{old}", "", "conflicts"),
        ("Bug: {new}", "", "conflicts"),
    ],
)
def test_a_patch_is_dropped_if_upstream_gained_its_commit(harness, field, then, outcome):
    old = git(harness.upstream, "rev-parse", "HEAD")
    new = commit(harness.upstream, {"f": numbered(40, l10="the same fix, in other words")})
    if then == "revert":
        git(harness.upstream, "revert", "--no-edit", "--no-commit", new)
        git(harness.upstream, "commit", "-m", f"This reverts commit {new:.7} (change, 2024-01-01).")
    elif then == "revert the merge":
        git(harness.upstream, "reset", "--hard", old)
        git(harness.upstream, "merge", "--no-ff", "--no-edit", new)
        git(harness.upstream, "revert", "--no-edit", "-m1", "HEAD")
    if then:  # after a revert, the context changes too
        commit(harness.upstream, {"f": TEXT if then == "revert by hand" else numbered(40, l8="near")})
    header = field.format(old=old, new=new, absent="abcdef" * 2)
    write(
        harness.series,
        {"one.patch": f"Description: A\n{header}\n\n" + diff("f", TEXT, numbered(40, l10="ten"))},
    )
    patch = harness.rebase({"later": "x\n"})["patches"][0]
    assert (patch["outcome"], patch.get("commit")) == (outcome, new if outcome == "dropped" else None)


@pytest.mark.parametrize(
    ("taken", "later", "outcome", "warning"),
    [
        ("fg", {"f": numbered(40, l8="near")}, "rebased", "has undone or moved its change to f"),
        ("g", {}, "dropped", "lacks some of its changes to f"),
    ],
)
def test_a_commit_that_gives_only_a_part_of_its_patch(harness, taken, later, outcome, warning):
    fixed = numbered(40, l10="ten")
    new = commit(harness.upstream, dict.fromkeys(taken, fixed))
    patch = f"Origin: backport, commit:{new}\n\n" + diff("f", TEXT, fixed) + diff("g", TEXT, fixed)
    write(harness.series, {"series": "a\n", "a": patch})
    assert harness.rebase(later)["patches"][0]["outcome"] == outcome and warning in harness.warnings


@pytest.mark.parametrize("place", ["f", "src/新 name"])
@pytest.mark.parametrize(
    ("kept", "outcome"),
    [({}, "rebased"), ({"l10": "ten"}, "rebased"), ({"l10": "TEN", "l30": "thirty"}, "dropped")],
)
def test_a_hunk_that_upstream_backed_out_is_kept_wherever_its_file_is(harness, place, kept, outcome):
    fixed = numbered(40, l10="ten", l30="thirty")
    new = commit(harness.upstream, {"f": fixed})
    write(harness.series, {"series": "a\n", "a": f"Origin: commit:{new}\n\n" + diff("f", TEXT, fixed)})
    git(harness.upstream, "rm", "-q", "f")
    assert harness.rebase({place: numbered(40, **kept)})["patches"][0]["outcome"] == outcome
    assert "rewritten" not in harness.warnings
    assert (harness.dir / place).read_text() == (fixed if outcome == "rebased" else numbered(40, **kept))


def test_neighbouring_commits_that_were_all_backed_out_are_kept(harness):
    versions = [TEXT, numbered(40, l10="ten"), numbered(40, l10="ten", l11="eleven")]
    for name, old, new in zip("ab", versions, versions[1:]):
        header = f"Origin: commit:{commit(harness.upstream, {'f': new})}\n\n"
        write(harness.series, {"series": "a\nb\n", name: header + diff("f", old, new)})
    assert harness.rebase({"f": TEXT})["dropped"] == []
    assert (harness.dir / "f").read_text() == versions[-1]


def test_a_commit_that_was_backed_out_before_the_file_was_indented_is_not_dropped(harness):
    new = commit(harness.upstream, {"f": (fixed := numbered(40, l10="ten"))})
    write(harness.series, {"series": "a\n", "a": f"Origin: commit:{new}\n\n" + diff("f", TEXT, fixed)})
    assert harness.rebase({"f": TEXT.replace("\n", "\n  ")})["patches"][0]["outcome"] == "conflicts"


def test_dropping_a_patch_whose_lines_upstream_has_rewritten_gives_a_warning(harness):
    new = commit(harness.upstream, {"f": (fixed := numbered(40, l10="ten"))})
    write(harness.series, {"series": "a\n", "a": f"Origin: commit:{new}\n\n" + diff("f", TEXT, fixed)})
    assert harness.rebase({"f": numbered(40, l10="other")})["dropped"] == ["a"]
    assert "rewritten or removed that in f" in harness.warnings


@pytest.mark.parametrize("is_moved", [False, True], ids=["deleted", "moved"])
@pytest.mark.parametrize("is_undone", [False, True])
def test_an_undone_change_that_adds_no_new_line_gives_a_warning(harness, is_moved, is_undone):
    lines = TEXT.splitlines(keepends=True)
    fixed = "".join([*lines[:9], *lines[10:30], *lines[9:10] * is_moved, *lines[30:]])
    new = commit(harness.upstream, {"f": fixed})
    write(harness.series, {"series": "a\n", "a": f"Origin: commit:{new}\n\n" + diff("f", TEXT, fixed)})
    rewritten = TEXT.replace("\n", "\nmore\n")
    assert harness.rebase({"f": rewritten if is_undone else fixed + "more\n"})["dropped"] == ["a"]
    assert ("rewritten or removed that in f" in harness.warnings) == is_undone


def backport(harness, *versions):
    """A commit for each version of the files, and a series of patches that name them."""
    old = {"f": TEXT, "g": TEXT}
    write(harness.series, {"series": "".join(f"p{at}\n" for at in range(len(versions)))})
    for at, files in enumerate(versions):
        diffs = "".join(diff(name, old.get(name, ""), text) for name, text in files.items())
        write(harness.series, {f"p{at}": f"Origin: commit:{commit(harness.upstream, files)}\n\n{diffs}"})
        old.update(files)


@pytest.mark.parametrize("other", [{"g": numbered(40, l10="ten")}, {}], ids=["two files", "one file"])
def test_a_partial_back_out_stays_with_the_commit_that_it_backs_out(harness, other):
    backed_out = numbered(40, l30="thirty")
    backport(harness, {"f": numbered(40, l10="ten", l30="thirty"), **other}, {"f": backed_out})
    harness.rebase({"later": "x\n"})
    assert (harness.dir / "f").read_text() == backed_out


def test_an_appended_block_that_upstream_improved_is_dropped(harness):
    block = "int a(void)\n{\n  prepare();\n  return %d;\n}\n"
    backport(harness, {"f": TEXT + block % 1})
    assert harness.rebase({"f": TEXT + block % 2})["dropped"] == ["p0"]
    assert "names the commit" not in harness.warnings


def test_a_backed_out_copy_of_other_lines_is_kept(harness):
    lines = TEXT.splitlines(keepends=True)
    backport(harness, {"f": "".join([*lines[:10], *lines[30:36], *lines[10:]])})
    assert harness.rebase({"f": TEXT})["dropped"] == []


def test_one_of_two_equal_hunks_that_upstream_backed_out_is_kept(harness):
    commit(harness.upstream, {"f": TEXT * 2})
    fixed = numbered(40, l10="ten")
    new = commit(harness.upstream, {"f": fixed * 2})
    write(harness.series, {"series": "a\n", "a": f"Origin: commit:{new}\n\n" + diff("f", TEXT, fixed)})
    assert harness.rebase({"f": TEXT + fixed})["dropped"] == []
    assert "has undone or moved its change to f" in harness.warnings


def test_the_same_lines_in_another_place_than_the_commits_give_a_warning(harness):
    lines = TEXT.splitlines(keepends=True)
    theirs, ours = ("".join([*lines[:at], "guard\n", *lines[at:]]) for at in (10, 30))
    new, patch = commit(harness.upstream, {"f": theirs}), diff("f", TEXT, ours)
    write(harness.series, {"series": "a\n", "a": f"Origin: backport, commit:{new}\n\n{patch}"})
    assert harness.rebase({"later": "x\n"})["dropped"] == ["a"]
    assert "lacks some of its changes to f" in harness.warnings


def test_a_new_file_that_upstream_removed_gives_a_warning(harness):
    backport(harness, {"f": numbered(40, l10="ten"), "new.h": "int a(void);\n"})
    assert harness.rebase({"new.h": None})["dropped"] == ["p0"]
    assert "rewritten or removed that in new.h" in harness.warnings


@pytest.mark.parametrize("extra", ["ours", "ten"])
def test_lines_that_only_the_patch_has_give_a_warning(harness, extra):
    new = commit(harness.upstream, {"f": numbered(40, l10="ten")})
    patch = f"Origin: backport, commit:{new}\n\n" + diff("f", TEXT, numbered(40, l10="ten", l30=extra))
    write(harness.series, {"series": "a\n", "a": patch})
    assert harness.rebase({"later": "x\n"})["dropped"] == ["a"]
    assert "lacks some of its changes to f" in harness.warnings


def test_a_binary_file_that_differs_from_the_commits_gives_a_warning(harness):
    commit(harness.upstream, {"x.bin": "a\0ours"})
    patch = git(harness.upstream, "diff", "--binary", "HEAD^") + "\n\n"
    git(harness.upstream, "reset", "--hard", "HEAD^")
    new = commit(harness.upstream, {"x.bin": "a\0theirs"})
    write(harness.series, {"series": "a\n", "a": f"Origin: backport, commit:{new}\n\n{patch}"})
    assert harness.rebase({"later": "x\n"})["dropped"] == ["a"]
    assert "lacks some of its changes to x.bin" in harness.warnings


def test_a_mode_that_upstream_backed_out_is_kept(harness):
    (harness.upstream / "f").chmod(0o755)
    new = commit(harness.upstream, {"f": numbered(40, l10="ten")})
    patch = git(harness.upstream, "diff", "HEAD^") + "\n"
    write(harness.series, {"series": "a\n", "a": f"Origin: commit:{new}\n\n{patch}"})
    (harness.upstream / "f").chmod(0o644)
    assert harness.rebase({"later": "x\n"})["dropped"] == []
