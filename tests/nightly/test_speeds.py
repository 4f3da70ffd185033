import shutil
from xml.etree import ElementTree

import pytest

from kitbuild import api
from kitbuild.commands.nightly import night
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from tests.support.nightly_harness import TRACKED


@pytest.fixture
def harness(harness):
    harness.add_figure()
    return harness


def drops(harness, speed, status=0):
    """Runs a night at this speed."""
    harness.commit({"speed.txt": f"{speed} GFLOPS\n"})
    return [(each["against"], each["drop_percent"]) for each in harness.build(status)["regressions"]]


def test_a_slowdown_reaches_junit_and_by_option_the_exit_code(harness):
    api.build("demo", project=harness.project.root)
    restored = harness.build()
    assert (restored["action"], restored["measured"], restored["baseline"]) == (
        "restore",
        False,
        restored["kit"],
    )
    assert drops(harness, 80) == [("last good kit", 20)]
    junit = ElementTree.parse(harness.report / "junit.xml").getroot()
    assert (junit.get("failures"), junit.find(".//failure").attrib) == (
        "1",
        {
            "type": "slower",
            "message": "speed: gflops lost 20% (20% to 20%) against the last good kit, from 100 to 80",
        },
    )

    harness.configure(TRACKED + "speed: {fail: true}")
    assert harness.night(6)["summary"] == "1 unchanged (1 slower)"
    assert not [event for event in harness.events if "compar" in event.text]
    measurements = harness.json("history.json")["builds"]["demo"]["measurements"]
    assert [each["figures"] for each in measurements] == [{"speed: gflops": 80}]

    assert (
        night.run(harness.load(), harness.report, Reporter(harness.events.append), pin=["demo"])["exit_code"]
        == 0
    )
    assert [event for event in harness.events if event.text.endswith("as the baseline of demo")]
    assert harness.build()["regressions"] == []


@pytest.mark.full
def test_an_earlier_dip_hides_nothing(harness):
    found = [drops(harness, speed) for speed in (100, 60, 101, 101, 1)]
    assert found == [[], [("last good kit", 40)], [], [], [("last good kit", 99)]]


@pytest.mark.full
def test_a_slow_slide_shows_against_the_baseline_which_is_kept(harness):
    harness.configure(TRACKED + "keep: 1")
    assert [drops(harness, speed) for speed in (100, 96, 92, 88)] == [[], [], [], [("baseline", 12)]]
    assert len(harness.kits()) == 2


@pytest.mark.full
def test_the_baseline_follows_a_real_gain(harness):
    assert [drops(harness, speed) for speed in (100, 200, 185, 170)] == [[], [], [], [("baseline", 15)]]


@pytest.mark.full
def test_a_slow_host_is_not_a_slow_kit(harness, tmp_path):
    host = tmp_path / "host"
    recipe = harness.project.root / "recipes/demo/recipe.yaml"
    recipe.write_text(recipe.read_text().replace('"$OUT/share/speed.txt"', str(host)))
    for speed in (100, 30):
        host.write_text(f"{speed} GFLOPS")
        assert drops(harness, speed) == []
    assert harness.build()["figures"] == {"speed: gflops": 30}


@pytest.mark.full
def test_a_baseline_of_the_users_and_one_that_cannot_be_compared(harness):
    harness.configure("builds: [{recipe: demo, track: {app: main}, baseline: 'released/${build}'}]")
    with pytest.raises(UsageError, match=r"nightly\.yaml:2.*released/demo is not a kit"):
        harness.load()
    released = harness.project.root / "released/demo"
    api.build("demo", project=harness.project.root, out=released)
    assert drops(harness, 50) == [("baseline", 50)]

    shutil.rmtree(released / "share")
    assert drops(harness, 49) == []
    [note] = harness.build()["speed_notes"]
    assert note.startswith("not compared with the baseline:") and "share/speed.txt (missing)" in note
    assert "not compared with the baseline" in (harness.report / "index.html").read_text()


@pytest.mark.full
def test_the_comparison_stays_in_the_sandbox(harness, tmp_path):
    recipe = harness.project.root / "recipes/demo/recipe.yaml"
    recipe.write_text(recipe.read_text().replace("run: cat", f"run: touch {tmp_path}/outside || cat"))
    harness.commit({"make.sh": ""})
    harness.configure("builds: [{recipe: demo, track: {app: main}, sandbox: true}]")
    assert [drops(harness, speed) for speed in (100, 50)] == [[], [("last good kit", 50)]]
    assert not (tmp_path / "outside").exists()
