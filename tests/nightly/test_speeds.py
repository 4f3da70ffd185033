import random

import pytest

from kitbuild import api
from kitbuild.commands.nightly.history import BuildHistory, Measurement, Result
from kitbuild.commands.nightly.speeds import find_regression, regressions


@pytest.mark.parametrize(
    ("earlier", "value", "drop"),
    [
        ([], 1, None),
        ([0, 0, 0], 0, None),
        ([100, 101, 99], 91, None),
        ([100, 101, 99], 88, 12),
        ([100, 101, 99], 150, None),
        ([100, 112, 90, 108, 94], 75, None),  # a noisy machine
        ([100, 112, 90, 108, 94], 40, 60),
        ([100, 100, 40, 100, 101, 100, 100], 85, 15),  # one bad night hides nothing
        ([100], 85, None),  # too few for the noise: twice the threshold
        ([100], 75, 25),
        ([100] * 10 + [70] * 6, 70, None),  # the new speed has become the usual one
    ],
)
def test_a_drop_must_pass_the_threshold_and_the_noise(earlier, value, drop):
    found = find_regression("gflops", "tonight", value, earlier, 10)
    assert (found and found.drop_percent) == drop


def test_noise_alone_seldom_raises_an_alarm_and_a_real_drop_does():
    draw = random.Random(1).gauss
    series = [[draw(100, 8) for _ in range(11)] for _ in range(1000)]
    false_alarms = sum(bool(find_regression("", "", each[-1], each[:-1], 5)) for each in series)
    found = sum(bool(find_regression("", "", each[-1] / 2, each[:-1], 5)) for each in series)
    assert false_alarms < 30  # the threshold alone would raise about 280
    assert found > 950


def test_another_processor_is_not_compared():
    earlier = Measurement(night="a", processor="Kunpeng 920", build_seconds=None, figures={"x": 100})
    for processor, count in (("Kunpeng 920", 1), ("Kunpeng 916", 0)):
        result = Result(name="demo", night="b", processor=processor, figures={"x": 10}, measured=True)
        assert len(regressions(result, BuildHistory(measurements=[earlier]), 10)) == count


def test_only_fresh_figures_are_measurements(harness):
    api.build("demo", project=harness.project.root)
    restored = harness.build()
    assert (restored["action"], restored["measured"]) == ("restore", False)
    assert restored["figures"] == {"speed: gflops": 100}
    for speed in (101, 99, 100, 80):
        harness.commit({"speed.txt": f"{speed} GFLOPS\n"})
        slow = harness.build()
    assert [each["text"] for each in slow["regressions"]] == [
        "speed: gflops fell 20%, from 100 to 80 (noise 5%)"
    ]

    unchanged = harness.night()
    assert unchanged["builds"][0]["regressions"] == slow["regressions"]
    assert unchanged["summary"] == "1 unchanged (1 slower)"
    measurements = harness.json("history.json")["builds"]["demo"]["measurements"]
    assert [each["figures"]["speed: gflops"] for each in measurements] == [101, 99, 100, 80]

    harness.commit({"speed.txt": "98 GFLOPS\n"})
    assert harness.build()["regressions"] == []
