import signal
import subprocess

import pytest

import kitbuild
from kitbuild.core.errors import UsageError
from tests.support import commit, git
from tests.support.bisect_harness import WRONG, error
from tests.support.nightly_harness import wait_for
from tests.support.source_harness import publish


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_commit_is_found_past_another_failure_and_the_project_is_left_alone(harness, project):
    harness.history(9, {4: {"a.sh": error("other")}, 5: {"a.sh": ""}, 7: WRONG})
    kitbuild.build("demo", project=project.root)
    before = snapshot(project.root)
    report = project.run("bisect", "demo", "--in", "app", "--good", "v1", "--bad", "main", "--json").json
    assert report["culprit"] == {"commit": harness.commits[7], "subject": "change"}
    assert (harness.numbers(report["skipped"]), report["confirmed"]) == ([4], True)
    assert harness.built()[-2:] == [6, 7]
    assert snapshot(project.root) == before and project.root / "kitbuild.lock" in before


def test_a_patch_is_found_though_the_recipe_needs_its_first_one(harness):
    commit(harness.upstream, {"a.sh": "exit 1\n"}, "v1")
    harness.series(("a.sh", "exit 1\n", "true\n"), ("answer.txt", "42\n", "41\n"), ("number", "0\n", "3\n"))
    report = harness.bisect(series="ours", confirm=False)
    assert (report["culprit"], report["confirmed"]) == ({"patch": "2.patch"}, False)
    assert report["skipped"] == [{"patch": None}]
    assert sorted(each.name for each in harness.project.root.iterdir()) == ["patches", "recipes"]


def test_a_slowdown_is_the_step_that_crosses_halfway(harness):
    harness.history(3, {1: {"speed.txt": "95\n"}, 2: {"speed.txt": "50\n"}})
    report = harness.bisect(figure="gflops")
    assert harness.numbers([report["culprit"]]) == [2]
    assert [report["figure"][key] for key in ("a", "b", "verdict")] == [95, 50, "slower"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"source": "ap"}, "no source 'ap'"),
        ({"series": "ours"}, "no series 'ours'"),
        ({"good": "main", "bad": "v1"}, "has no commit that --good main lacks"),
        ({"figure": "flops"}, "no figure 'flops'"),
    ],
)
def test_wrong_flags_build_nothing(harness, keys, message):
    harness.history(1, {})
    with pytest.raises(UsageError, match=message):
        harness.bisect(**keys)
    assert harness.built() == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({}, {}, "the bad end, .*, builds and passes"),
        ({}, {"figure": "speed: gflops"}, "not clearly slower than the good one: 1 times"),
        ({1: WRONG}, {"figure": "gflops"}, "has no speed to measure"),
        ({1: WRONG}, {"good": "middle"}, "the good end, .*, fails"),
    ],
)
def test_wrong_ends(harness, changes, keys, message):
    harness.history(2, changes)
    git(harness.upstream, "tag", "middle", harness.commits[1])
    with pytest.raises(UsageError, match=message):
        harness.bisect(**keys)


@pytest.mark.full
def test_another_compiler_error_in_the_same_step_is_skipped(harness):
    changes = {3: error("other"), 6: "", 7: error("ours"), 8: error("ours", line=50)}
    harness.history(9, {number: {"a.sh": text} for number, text in changes.items()})
    assert harness.culprit() == 7


@pytest.mark.full
def test_a_skipped_parent_leaves_suspects(harness, project):
    harness.history(4, {2: {"a.sh": error("other")}, 3: {"a.sh": "", **WRONG}})
    shown = project.run("bisect", "demo", "--in", "app", "--good", "v1", "--bad", "main", status=1).stdout
    suspects = "".join(f"\n  {each[:12]} (change)" for each in harness.commits[2:4])
    assert f"no culprit: skipped builds leave 2 suspects{suspects}\n" in shown


@pytest.mark.full
def test_exact_builds_correct_a_stale_tree(harness):
    """The script keeps its first output, so the commit that the tree was last at seems not to matter."""
    script = "test -e made || cp value made; cp made answer.txt\n"
    fixed = {"value": "42\n", "a.sh": script}
    harness.commits = [commit(harness.upstream, {**fixed, "0.sh": "rm -f made\n"}, "v1")]
    harness.history(6, {1: {"0.sh": None}, 2: {"value": "41\n"}, 6: {"0.sh": "rm -f made\n"}})
    assert harness.culprit(confirm=False) == 6
    assert harness.culprit() == 2
    assert any("with exact builds only" in each.text for each in harness.events)


@pytest.mark.full
def test_a_broken_host_is_not_blamed_on_the_commit_after_a_cached_kit(harness, tmp_path):
    harness.commits = [commit(harness.upstream, {"a.sh": f"test ! -e {tmp_path}/broken\n"}, "v1")]
    kitbuild.build("demo", project=harness.project.root)
    harness.history(2, {})
    (tmp_path / "broken").touch()
    with pytest.raises(UsageError, match=r"the good end, .*, fails"):
        harness.bisect()


@pytest.mark.full
def test_merges(harness):
    harness.history(1, {})
    git(harness.upstream, "checkout", "-qb", "side")
    guilty = commit(harness.upstream, WRONG)
    commit(harness.upstream, {"side": ""})
    git(harness.upstream, "checkout", "-q", "main")
    harness.history(3, {})
    git(harness.upstream, "merge", "-qm", "merge", "side")
    assert harness.bisect(good=harness.commits[2])["culprit"]["commit"] == guilty
    assert harness.bisect(good=harness.commits[2], first_parent=True)["culprit"]["subject"] == "merge"


@pytest.mark.full
def test_a_fault_that_only_the_good_branch_has_mended(harness):
    harness.history(2, {1: WRONG})
    git(harness.upstream, "checkout", "-qb", "mended", harness.commits[1])
    commit(harness.upstream, {"answer.txt": "42\n"})
    report = harness.bisect(good="mended")
    assert (report["culprit"], report["exit_code"]) == (None, 1) and "where they part" in report["problem"]


@pytest.mark.full
def test_only_the_history_that_is_needed_is_fetched_and_once(harness, tmp_path):
    empty = "commit refs/heads/main\ncommitter t <> 0 +0000\ndata 0\n"
    stream = f"{empty}from {harness.commits[0]}\n{empty * 399}"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=harness.upstream, input=stream.encode(), check=True)
    git(harness.upstream, "tag", "-f", "v1")
    harness.history(4, {3: WRONG})
    assert harness.culprit(confirm=False) == 3
    [cached] = tmp_path.glob("cache/git/*")
    assert int(git(cached, "rev-list", "--count", harness.commits[4])) < 200

    good = git(harness.upstream, "rev-parse", "v1")
    harness.upstream.rename(tmp_path / "gone")
    assert harness.culprit(good=good, bad=harness.commits[4]) == 3


@pytest.mark.full
def test_a_server_that_cannot_deepen(harness, server):
    harness.history(3, {2: WRONG})
    harness.recipe(address=publish(server, harness.upstream, "app.git"))
    assert harness.culprit() == 2


@pytest.mark.full
@pytest.mark.parametrize("stop", ["Ctrl-C", "kill", "time limit"])
def test_it_resumes(harness, project, tmp_path, stop):
    stall = f"if mv {tmp_path}/armed {tmp_path}/stalled; then sleep 600; fi\n"
    harness.history(8, {6: {"a.sh": stall, **WRONG}, 7: {"a.sh": ""}})
    (tmp_path / "armed").touch()
    command = ["bisect", "demo", "--in", "app", "--good", "v1", "--bad", "main", "--no-confirm", "--json"]
    if stop == "time limit":
        report = project.run(*command, "--time-limit", "30s", status=1).json
        assert "time limit" in report["problem"] and harness.numbers(report["suspects"]) == [5, 6, 7, 8]
    else:
        process = project.start(*command)
        wait_for((tmp_path / "stalled").exists)
        process.send_signal(signal.SIGINT if stop == "Ctrl-C" else signal.SIGKILL)
        stderr = process.communicate()[1]
        assert stop == "kill" or (process.returncode == 130 and "Resume with: the same command" in stderr)
    assert harness.built() == [8, 0, 4, 6]
    assert harness.numbers([project.run(*command).json["culprit"]]) == [6]
    assert harness.built() == [6, 5]


@pytest.mark.full
def test_a_source_of_a_need_that_is_reached_in_two_ways(harness):
    harness.history(3, {2: {"speed.txt": "0.5\n"}})
    harness.project.recipe("needs: {low: demo}", "middle")
    top = """
        needs: {direct: demo, middle: middle}
        build: [{run: grep -x 100 direct/share/speed.txt}]
    """
    harness.project.recipe(top, "top")
    assert harness.culprit(recipe="top", source="direct.app") == 2
    assert not (harness.project.root / "out").exists()


@pytest.mark.full
def test_a_passing_fault_of_the_host_is_not_blamed_on_a_commit(harness, tmp_path):
    """The fault ends before the confirmation."""
    harness.recipe("incremental: true", "")
    harness.commits = [
        commit(harness.upstream, {"a.sh": f"test ! -e {tmp_path}/fault || echo 1 > answer.txt\n"}, "v1")
    ]
    harness.history(4, {4: WRONG})

    def listen(event):
        if event.text.startswith("4 suspects are left") and not harness.events:
            (tmp_path / "fault").touch()
        elif event.text.startswith("confirming"):
            harness.events.append(event)
            (tmp_path / "fault").unlink(missing_ok=True)

    assert harness.culprit(listener=listen) == 4
    assert [each.text.split()[1] for each in harness.events] == [
        harness.commits[each][:12] for each in (1, 4)
    ]
