import pytest

from tests.support import diff
from tests.support.nightly_harness import TRACKED

BISECTED = TRACKED + "bisect: true\n"


def test_the_commit_is_named_and_not_searched_for_again(harness):
    harness.configure(BISECTED)
    harness.night()
    harness.commit({"NEWS": "1"})
    guilty = harness.make("exit 1")
    found = harness.build(1)["bisection"]
    assert (found["culprit"], found["confirmed"]) == (
        {"source": "app", "commit": guilty, "subject": "change"},
        True,
    )
    for file in ("index.html", "junit.xml"):
        assert f"culprit: {guilty[:12]} (change) of source app" in (harness.report / file).read_text()

    harness.commit({"NEWS": "2"})
    before = len(harness.steps_run)
    assert harness.build(1)["bisection"] == found
    assert "of source app (from the search of 2" in (harness.report / "junit.xml").read_text()
    assert len(harness.steps_run) == before + 1


@pytest.mark.full
def test_the_commit_that_a_patch_stopped_applying_to(harness):
    harness.configure(BISECTED)
    harness.night()
    guilty = harness.commit({"text.txt": "other\n"})
    harness.commit({"NEWS": "1"})
    assert harness.build(1)["bisection"]["culprit"]["commit"] == guilty


@pytest.mark.full
def test_our_patch_is_named_though_upstream_moved_too(harness):
    harness.configure(BISECTED)
    harness.night()
    harness.commit({"NEWS": "1"})
    breaking = diff("make.sh", harness.script(""), harness.script("exit 1"))
    harness.project.write(
        {"patches/fixes/series": "upper.patch\nnew.patch\n", "patches/fixes/new.patch": breaking}
    )
    assert harness.build(1)["bisection"]["culprit"] == {"series": "fixes", "patch": "new.patch"}


@pytest.mark.full
def test_a_broken_host_has_no_culprit(harness, tmp_path):
    harness.configure(BISECTED)
    harness.make(f"test ! -e {tmp_path}/broken")
    harness.night()
    harness.commit({"NEWS": "1"})
    (tmp_path / "broken").touch()
    found = harness.build(1)["bisection"]
    assert found["culprit"] is None and "the good end" in found["text"]


@pytest.mark.full
def test_a_slowdown(harness):
    harness.add_figure()
    harness.configure("builds: [{recipe: demo, track: {app: main}, bisect: true}]")
    harness.night()
    _, guilty, _ = (harness.commit({"speed.txt": f"{speed} GFLOPS\n"}) for speed in (99, 60, 61))
    found = harness.build()["bisection"]
    assert (found["culprit"]["commit"], found["figure"]) == (guilty, "speed: gflops")
    harness.commit({"NEWS": "1"})
    assert harness.build()["bisection"] == found


@pytest.mark.full
def test_the_time_limit_ends_the_search_and_the_next_night_goes_on(harness, tmp_path):
    harness.configure(TRACKED + "bisect: {time_limit: 20s}")
    harness.night()
    harness.make(f"if rm {tmp_path}/stall; then sleep 600; fi")
    guilty = harness.make("exit 1")
    (tmp_path / "stall").touch()
    assert (
        "the time limit ended the search in source app (2 suspects" in harness.build(1)["bisection"]["text"]
    )
    assert harness.build(1)["bisection"]["culprit"]["commit"] == guilty


@pytest.mark.full
def test_a_commit_of_a_need_that_itself_passes(harness):
    harness.project.recipe("needs: {low: demo}\nbuild: [{run: grep 100 low/share/speed.txt}]", "top")
    harness.configure("bisect: true\nbuilds: [{recipe: top, track: {low.app: main}}]")
    harness.night()
    guilty = harness.commit({"speed.txt": "5\n"})
    harness.commit({"NEWS": "1"})
    _, top = harness.night(1)["builds"]
    assert top["bisection"]["culprit"] == {"source": "low.app", "commit": guilty, "subject": "change"}
    assert top["changes"][0]["commit_count"] == 2


@pytest.mark.full
def test_a_new_compiler_error_is_found_behind_a_check_that_was_failing(harness):
    harness.configure(BISECTED)
    harness.night()
    harness.make("rm speed.txt")
    harness.night(1)
    guilty = harness.make("exit 1")
    assert harness.build(1)["bisection"]["culprit"]["commit"] == guilty


@pytest.mark.full
def test_when_one_of_two_slowdowns_is_reverted_the_other_is_named(harness):
    harness.add_figure()
    harness.configure(BISECTED)
    harness.night()
    commits, named = [], []
    for speed in (77, 33, 77):
        commits.append(harness.commit({"speed.txt": f"{speed} GFLOPS\n"}))
        named.append(harness.build()["bisection"]["culprit"]["commit"])
    assert named == [*commits[:2], commits[0]]


@pytest.mark.full
def test_patches_that_gave_speed(harness):
    def speed_patch(speed):
        patch = diff("speed.txt", "100 GFLOPS\n", f"{speed} GFLOPS\n")
        harness.project.write({"patches/fixes/series": "fast.patch\n", "patches/fixes/fast.patch": patch})

    harness.add_figure()
    harness.configure(BISECTED)
    speed_patch(400)
    harness.night()
    speed_patch(200)
    assert harness.build()["bisection"]["text"] == "culprit: patch fast.patch changed, and nothing else"
    harness.patch("two", "TWO")
    harness.make("echo 95 GFLOPS > speed.txt")
    assert harness.build()["bisection"]["text"].endswith("it costs 5%, so most of the loss has other causes")
