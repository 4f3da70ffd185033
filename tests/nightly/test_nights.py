import json
import os
import shutil
import signal
import socket

import pytest

from kitbuild import api
from kitbuild.commands.nightly import upstream
from kitbuild.engine.build import Build
from tests.support import git, write
from tests.support.nightly_harness import FLAVOURS, RECIPE, TEXT, TRACKED, statuses, texts, wait_for


def test_only_what_moved_is_rebuilt_and_the_lock_is_left_alone(harness, tmp_path):
    harness.project.build()
    lock = (harness.project.root / "kitbuild.lock").read_bytes()
    harness.commit({"new.txt": "1"})
    harness.configure("builds: [demo, {recipe: demo, name: tip, track: {app: main}}]")
    assert statuses(harness.night()) == {"demo": "built", "tip": "built"}
    shutil.rmtree(tmp_path / "cache")  # the report's own kits are enough
    assert statuses(harness.night()) == {"demo": "unchanged", "tip": "unchanged"}
    assert len(harness.steps_run) == 2

    head = harness.commit({"new.txt": "2"}, "v1")  # moves the pinned tag as well
    report = harness.night()
    assert statuses(report) == {"demo": "unchanged", "tip": "built"}
    assert report["builds"][1]["tracked"] == {"app": head}
    assert (harness.report / "kits/tip/latest/share/new.txt").read_text() == "2"
    assert api.verify(harness.report / "kits/tip/latest")["ok"]
    assert (harness.project.root / "kitbuild.lock").read_bytes() == lock
    assert harness.json("report.json") == json.loads(json.dumps(report))


def test_a_matrix_takes_one_commit_although_upstream_moves_meanwhile(harness):
    harness.configure(FLAVOURS)

    def move_upstream(event):
        if event.kind == "done" and event.task == "make":
            harness.commit({})

    builds = harness.night(listener=move_upstream)["builds"]
    manifests = [harness.json(f"{build['kit']}/manifest.json") for build in builds]
    assert [each["sources"][0]["commit"] for each in manifests] == [harness.first] * 2
    assert not (harness.project.root / "kitbuild.lock").exists()


def test_no_failure_stops_the_others(harness):
    harness.make('if [ "$1" = sour ]; then echo "a.c:1: error: too sour"; exit 3; fi')
    harness.project.recipe("biuld: []", "broken")
    needy = "requires: [{tool: no-such-tool}]\nsources: {app: {git: /no/such/repository}}"
    harness.project.recipe(needy, "needy")
    harness.configure("""
        builds:
          - broken
          - {recipe: needy, track: {app: main}}
          - {recipe: demo, name: lost, track: {app: gone}}
          - {recipe: demo, matrix: {flavour: [sour, plain]}, track: {app: main}}
    """)
    run = harness.project.run(*harness.arguments("--json"), status=1)
    builds = run.json["builds"]
    kinds = [build["failure"] and build["failure"]["kind"] for build in builds]
    assert kinds == ["recipe", "host", "source", "build", None]
    assert (run.json["ok"], run.json["summary"]) == (False, "4 failed, 1 built")
    sour = builds[3]
    assert (sour["failure"]["step"], sour["failure"]["excerpt"]) == ("make", ["a.c:1: error: too sour"])
    assert "too sour" in (harness.report / sour["log"]).read_text()
    assert sour["failure"]["hint"].endswith(sour["command"])
    assert "--out" not in sour["command"]

    shown = harness.project.run(*harness.arguments(), status=1).stdout
    assert "step 'make' exited with status 3" in shown
    assert "4 failed, 1 unchanged; see " in shown


def test_a_fault_in_kitbuild_costs_one_build(harness, monkeypatch):
    harness.configure(FLAVOURS)
    run = Build.run
    monkeypatch.setattr(
        Build, "run", lambda self: 1 / 0 if "plain" in self.job.out.parent.name else run(self)
    )
    first, second = harness.night(1)["builds"]
    assert (first["failure"]["kind"], second["status"]) == ("internal", "built")
    assert "Traceback" in (harness.report / first["log"]).read_text()


def test_changes_count_from_the_last_good_night(harness):
    good = harness.build()
    assert (good["changes"], good["last_good"]) == ([], None)
    one = harness.commit({"text.txt": TEXT.replace("two", "2")}, "重写第二行")
    broken = harness.build(1)
    assert (broken["failure"]["kind"], broken["failure"]["patch"]) == ("patch", "upper.patch")
    assert texts(broken) == [f"source app {harness.first[:12]} -> {one[:12]} (1 commit)"]
    assert "upper.patch stopped applying" in (harness.report / "index.html").read_text()

    two = harness.commit({"text.txt": TEXT})
    harness.patch("two", "Two")
    mended = harness.build()
    assert mended["last_good"] == good["night"]
    assert texts(mended)[1:] == ["patch upper.patch changed"]
    commits = mended["changes"][0]["commits"]
    assert commits == [{"id": two, "subject": "change"}, {"id": one, "subject": "重写第二行"}]
    assert harness.build()["changes"] == []


def test_a_new_patch_did_not_stop_applying(harness):
    harness.build()
    again = (harness.project.root / "patches/fixes/upper.patch").read_text()
    harness.project.write({"patches/fixes/series": "upper.patch\nb.patch\n", "patches/fixes/b.patch": again})
    assert texts(harness.build(1)) == ["patch b.patch is new"]
    assert "stopped applying" not in (harness.report / "index.html").read_text()


def test_tools_options_and_steps_are_named(harness, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    recipe = (
        RECIPE.replace("UPSTREAM", harness.upstream.as_uri()) + "    requires: [{tool: gen, version: 1}]\n"
    )
    write(tmp_path, {"bin/gen": "#!/bin/sh\necho gen 1.0\n"})
    harness.project.recipe(recipe)
    harness.build()
    write(tmp_path, {"bin/gen": "#!/bin/sh\necho gen 1.10\n"})
    harness.project.recipe(recipe.replace("default: plain", "default: sweet").replace("-eu", "-e"))
    assert texts(harness.build()) == [
        "tool gen 1.0 -> 1.10",
        "option flavour plain -> sweet",
        "step 'make' changed",
    ]


@pytest.mark.parametrize("how", ["rewritten", "too far"])
def test_commits_that_cannot_be_listed_leave_old_and_new(harness, monkeypatch, how):
    old = harness.commit({"a.txt": "a"})
    harness.build()
    if how == "rewritten":
        git(harness.upstream, "reset", "--hard", "v1")
    monkeypatch.setattr(upstream, "DEPTH", 3)
    new = [harness.commit({"b.txt": str(number)}) for number in range(1 if how == "rewritten" else 3)][-1]
    (change,) = harness.build()["changes"]
    assert change["text"] == f"source app {old[:12]} -> {new[:12]}"
    assert (change["commits"], change["commit_count"]) == ([], None)


def test_a_long_list_of_commits_is_cut_and_counted(harness, monkeypatch):
    git(harness.upstream, "config", "uploadpack.allowFilter", "true")
    monkeypatch.setattr(upstream, "MAX_LISTED", 2)
    harness.build()
    ids = [harness.commit({}) for _ in range(3)]
    (change,) = harness.build()["changes"]
    assert ([each["id"] for each in change["commits"]], change["commit_count"]) == (ids[:0:-1], 3)


def test_an_incremental_kit_is_never_taken(harness):
    harness.project.recipe(RECIPE.replace("UPSTREAM", harness.upstream.as_uri()) + "    incremental: true\n")
    api.build("demo", project=harness.project.root)
    harness.patch("two", "Two")
    assert api.build("demo", project=harness.project.root)["mode"] == "incremental"
    assert harness.json(f"{harness.build()['kit']}/manifest.json")["mode"] == "clean"


def test_a_report_inside_a_path_source_is_no_change(harness):
    harness.project.recipe(
        "sources: {all: {path: ../..}}\nartifacts: [{copy: all/nightly.yaml, to: .}]", "whole"
    )
    harness.configure("builds: [whole]")
    harness.report = harness.project.root / "public"
    assert [harness.build()["status"] for _ in range(2)] == ["built", "unchanged"]


def test_credentials_reach_no_file(harness):
    harness.project.recipe(
        "options: {api_token: x}\nbuild: [{run: 'true'}]\nsources: {app: {path: .}}", "other"
    )
    harness.configure("builds: [{recipe: other, options: {api_token: s3cret-1}}]")
    harness.project.write({"recipes/other/a": "1"})
    harness.night(0)
    harness.project.write({"recipes/other/a": "2"})
    assert texts(harness.build()) == ["source app changed"]
    assert "s3cret" not in harness.all_text()


def test_the_password_of_an_unreachable_upstream_reaches_no_file(harness, tmp_path):
    write(tmp_path, {"config.yaml": "retries: 0"})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://me:s3cret@127.0.0.1:{deaf.getsockname()[1]}/app.git"
        harness.configure(f"builds: [{{recipe: demo, track: {{app: main}}, sources: {{app: '{address}'}}}}]")
        assert harness.build(1)["failure"]["kind"] == "source"
    assert "s3cret" not in harness.all_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_overlap_and_an_interrupted_night(harness, tmp_path, number):
    hold = tmp_path / "hold"
    hold.touch()
    harness.make(f'while [ "$1" = sweet ] && [ -e "{hold}" ]; do sleep 0.1; done')
    harness.configure(FLAVOURS)
    running = harness.start()
    wait_for(lambda: "sweet" in harness.steps_run)
    if number == signal.SIGINT:
        assert "still running" in harness.project.run(*harness.arguments(), status=2).stderr
    running.send_signal(number)
    running.communicate()
    expected = {"demo-flavour-plain": "built", "demo-flavour-sweet": "interrupted"}
    if number != signal.SIGKILL:
        assert running.returncode == harness.json("report.json")["exit_code"] == 128 + number
        assert statuses(harness.json("report.json")) == expected
    hold.unlink()
    assert list(statuses(harness.night()).values()) == ["unchanged", "built"]
    assert statuses(harness.json("history.json")["nights"][0]) == expected


def test_bad_usage_makes_nothing(harness):
    harness.configure(TRACKED + "keep: none")
    assert harness.project.run(*harness.arguments("--json"), status=2).json["error"]["line"] == 3
    harness.configure(TRACKED)
    listed = harness.project.run(*harness.arguments("--dry-run")).stdout
    assert listed == "demo  kitbuild build demo --ref app=main\n"
    run = harness.project.run(*harness.arguments("--slurm"), env={"PATH": "/nowhere"}, status=3)
    assert "--slurm needs sbatch" in run.stderr
    assert not harness.report.exists()
