import json
import shutil

import pytest

from kitbuild.core.errors import UsageError
from tests.support import write
from tests.support.nightly_harness import TRACKED


def test_the_last_kits_and_nights_are_kept(harness):
    harness.configure(TRACKED + "keep: {kits: 2, nights: 2}")
    builds = []
    for number in range(3):
        harness.commit({"n.txt": str(number)})
        builds.append(harness.build())
    assert harness.kits() == [build["kit"] for build in builds[1:]]

    harness.make("exit 1")
    failed = [harness.build(1) for _ in range(3)]
    assert harness.kits() == [build["kit"] for build in builds[1:]]
    assert (harness.report / "kits/demo/latest/share/n.txt").read_text() == "2"
    assert failed[-1]["last_good"] == builds[-1]["night"]  # long gone from the nights
    kept = [build["night"] for build in failed[1:]]
    assert [night["id"] for night in harness.json("history.json")["nights"]] == kept
    assert sorted(path.name for path in (harness.report / "logs").iterdir()) == kept


def test_the_users_files_stay(harness):
    harness.configure(TRACKED + "keep: {kits: 1, nights: 1}")
    mine = ["notes.txt", "kits/demo/2020-01-01_020000/a", "logs/2020-01-01_020000/demo.txt"]
    write(harness.report, dict.fromkeys(mine, "mine"))
    first = harness.build()
    mine += [f"{first['kit']}/share/text.txt", f"logs/{first['night']}/remarks.txt"]
    write(harness.report, dict.fromkeys(mine, "mine"))

    second = harness.build()
    assert (second["status"], second["action"]) == ("built", "restore")
    assert (harness.report / "kits/demo/latest/share/text.txt").read_text() == "one\nTWO\nthree\n"
    assert "was not deleted" in harness.warnings[0]
    assert [(harness.report / name).read_text() for name in mine] == ["mine"] * 5


@pytest.mark.parametrize("name", ["index.html", "report.json", "junit.xml", "history.json"])
def test_a_foreign_file_is_not_replaced(harness, name):
    write(harness.report, {name: "{}"})
    with pytest.raises(UsageError, match="did not create"):
        harness.night()
    assert [(path.name, path.read_text()) for path in harness.report.iterdir()] == [(name, "{}")]


def test_places_that_cannot_hold_a_report(harness, tmp_path):
    for place, said in (
        (harness.file / "x", "not a directory"),
        (tmp_path / "cache/x", "inside the cache"),
    ):
        harness.report = place
        with pytest.raises(UsageError, match=said):
            harness.night()


def test_a_copied_report_goes_on(harness, tmp_path):
    harness.build()
    hidden = shutil.ignore_patterns(".*")
    harness.report = shutil.copytree(harness.report, tmp_path / "copy", symlinks=True, ignore=hidden)
    assert harness.build()["status"] == "unchanged"


@pytest.mark.parametrize(
    "damage", ["", '{"format": 1, "builds": {"demo": {"kits": ["../..", "a", "b", "c"]}}}']
)
def test_a_damaged_history_is_put_aside(harness, damage):
    first = harness.build()
    (harness.report / "history.json").write_text(damage)
    second = harness.build()
    assert "damaged" in harness.warnings[0]
    assert [path.read_text() for path in harness.report.glob("history-damaged-*")] == [damage]
    assert harness.kits() == [first["kit"], second["kit"]]


def test_a_later_history_is_left_alone(harness):
    later = json.dumps({"format": 2, "nights": 1, "builds": 2})
    write(harness.report, {"history.json": later})
    with pytest.raises(UsageError, match="newer version of kitbuild"):
        harness.night()
    assert (harness.report / "history.json").read_text() == later
