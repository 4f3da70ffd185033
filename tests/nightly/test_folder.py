import json
import shutil

import pytest

from kitbuild.errors import UsageError
from tests.nightly.bench import TRACKED
from tests.support import write


def test_the_last_kits_and_nights_are_kept(bench):
    bench.configure(TRACKED + "keep: {kits: 2, nights: 2}")
    builds = []
    for number in range(3):
        bench.commit({"n.txt": str(number)})
        builds.append(bench.build())
    assert bench.kits() == [build["kit"] for build in builds[1:]]

    bench.make("exit 1")
    failed = [bench.build(1) for _ in range(3)]
    assert bench.kits() == [build["kit"] for build in builds[1:]]
    assert (bench.report / "kits/demo/latest/share/n.txt").read_text() == "2"
    assert failed[-1]["last_good"] == builds[-1]["night"]  # long gone from the nights
    kept = [build["night"] for build in failed[1:]]
    assert [night["id"] for night in bench.json("history.json")["nights"]] == kept
    assert sorted(path.name for path in (bench.report / "logs").iterdir()) == kept


def test_the_users_files_stay(bench):
    bench.configure(TRACKED + "keep: {kits: 1, nights: 1}")
    mine = ["notes.txt", "kits/demo/2020-01-01_020000/a", "logs/2020-01-01_020000/demo.txt"]
    write(bench.report, dict.fromkeys(mine, "mine"))
    first = bench.build()
    mine += [f"{first['kit']}/share/text.txt", f"logs/{first['night']}/remarks.txt"]
    write(bench.report, dict.fromkeys(mine, "mine"))

    second = bench.build()
    assert (second["status"], second["action"]) == ("built", "restore")
    assert (bench.report / "kits/demo/latest/share/text.txt").read_text() == "one\nTWO\nthree\n"
    assert "yours to delete" in bench.warnings[0]
    assert [(bench.report / name).read_text() for name in mine] == ["mine"] * 5


@pytest.mark.parametrize("name", ["index.html", "report.json", "junit.xml", "history.json"])
def test_a_foreign_file_is_not_replaced(bench, name):
    write(bench.report, {name: "{}"})
    with pytest.raises(UsageError, match="did not make"):
        bench.night()
    assert [(path.name, path.read_text()) for path in bench.report.iterdir()] == [(name, "{}")]


def test_places_that_cannot_hold_a_report(bench, tmp_path):
    for place, said in (
        (bench.file / "x", "not a folder"),
        (tmp_path / "cache/x", "inside the cache"),
    ):
        bench.report = place
        with pytest.raises(UsageError, match=said):
            bench.night()


def test_a_copied_report_goes_on(bench, tmp_path):
    bench.build()
    hidden = shutil.ignore_patterns(".*")
    bench.report = shutil.copytree(bench.report, tmp_path / "copy", symlinks=True, ignore=hidden)
    assert bench.build()["status"] == "unchanged"


@pytest.mark.parametrize(
    "damage", ["", '{"format": 1, "builds": {"demo": {"kits": ["../..", "a", "b", "c"]}}}']
)
def test_a_damaged_history_is_put_aside(bench, damage):
    first = bench.build()
    (bench.report / "history.json").write_text(damage)
    second = bench.build()
    assert "damaged" in bench.warnings[0]
    assert [path.read_text() for path in bench.report.glob("history-damaged-*")] == [damage]
    assert bench.kits() == [first["kit"], second["kit"]]


def test_a_later_history_is_left_alone(bench):
    later = json.dumps({"format": 2, "nights": 1, "builds": 2})
    write(bench.report, {"history.json": later})
    with pytest.raises(UsageError, match="later kitbuild"):
        bench.night()
    assert (bench.report / "history.json").read_text() == later
