"""What a listener is told about a step: its recipe, its position and the time that it should take."""

import pytest

from tests.support.demo import RECIPE, Demo


@pytest.fixture
def demo(tmp_path):
    return Demo(tmp_path)


def build(demo, **flags):
    """Returns the report, and the expected and the real time of each step that ran."""
    events = []
    report = demo.make(on_event=events.append, **flags)
    expected = {each.task: each.expected_seconds for each in events if each.kind == "started" and each.step}
    return report, expected, {step["name"]: step["seconds"] for step in report["steps"]}


def test_a_listener_gets_positions_and_no_output(demo):
    demo.edit("cp first second", "cp first second; seq 100000")
    events = []
    demo.make(on_event=events.append)
    assert [(each.kind, each.recipe, each.step, each.steps) for each in events if each.task == "two"] == [
        ("started", "demo", 2, 2),
        ("done", "demo", 2, 2),
    ]


def test_an_incremental_build_neither_uses_nor_changes_the_times(demo):
    demo.recipe(f"incremental: true\n{RECIPE}")
    _, expected, first = build(demo)
    assert expected == {"one": 0, "two": 0}
    demo.patch("patched again")
    report, expected, _ = build(demo)
    assert report["action"] == "incremental" and expected == {"one": 0, "two": 0}
    assert build(demo, clean=True)[1] == first


def test_a_resumed_step_has_no_time_but_those_after_it_have(demo):
    demo.edit("artifacts:", "  - {name: three, run: 'true'}\nartifacts:")
    _, _, first = build(demo)
    demo.broken.touch()
    demo.fail(1, clean=True)
    demo.broken.unlink()
    demo.edit("^patched", "patched")  # or the first kit would be up to date
    report, expected, resumed = build(demo)
    assert report["action"] == "resume" and expected == {"two": 0, "three": first["three"]}
    expected = build(demo, clean=True)[1]
    assert (expected["two"], expected["three"]) == (first["two"], resumed["three"])


def test_a_time_is_only_for_the_same_step_and_number_of_jobs(demo):
    _, _, first = build(demo, jobs=1)
    assert build(demo, jobs=2, clean=True)[1] == {"one": 0, "two": 0}
    demo.edit("cp first second", "cat first > second")
    assert build(demo, jobs=1)[1] == {"one": first["one"], "two": 0}


@pytest.mark.parametrize("content", ["{", '{"a": "b"}'])
def test_damaged_times_are_ignored(demo, content):
    demo.make()
    [times] = demo.cache.glob("work/*/times.json")
    times.write_text(content)
    assert build(demo, clean=True)[1] == {"one": 0, "two": 0}
