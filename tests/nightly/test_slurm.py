import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from kitbuild.commands.nightly import night
from kitbuild.core.events import Reporter
from tests.support import write
from tests.support.nightly_harness import FLAVOURS, statuses, texts, wait_for
from tests.support.slurm_cluster import single_node

pytestmark = pytest.mark.full

ALL_THREE = "builds: [{recipe: demo, matrix: {flavour: [plain, sweet, sour]}, track: {app: main}}]\n"


@pytest.fixture(scope="module")
def cluster():
    with single_node() as variables:
        yield variables


@pytest.fixture(autouse=True)
def on_the_cluster(cluster, monkeypatch):
    for name, value in cluster.items():
        monkeypatch.setenv(name, value)
    yield
    left = queue()
    if left:
        slurm("scancel", *left)
    assert not left


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def queue():
    return slurm("squeue", "-ho%i").split()


def job_of(flavour):
    rows = [line.split() for line in slurm("squeue", "-ho%i %j").splitlines()]
    return next(id for id, name in rows if name.startswith(f"demo-flavour-{flavour}."))


def hang(harness, tmp_path):
    """Returns a function that lists the steps which still run."""
    harness.make(f'echo $$ > "{tmp_path}/$1.pid"; exec sleep 600')

    def living():
        pids = [file.read_text().strip() for file in tmp_path.glob("*.pid")]
        commands = [Path(f"/proc/{pid}/cmdline") for pid in pids if pid]
        return [each for each in commands if each.exists() and each.read_bytes().startswith(b"sleep")]

    return living


def test_jobs_get_their_resources_and_give_the_same_report(harness):
    harness.configure(FLAVOURS + "slurm: {partition: short, cpus: 1, memory: 500M, time: 5m}")
    first = harness.project.run(*harness.arguments("--slurm", "--json")).json
    assert list(statuses(first).values()) == ["built", "built"]
    described = slurm("scontrol", "show", "job", first["builds"][0]["job"]["id"]).split()
    assert {"Partition=short", "CPUs/Task=1", "MinMemoryNode=500M", "TimeLimit=00:05:00"} <= set(described)
    assert list(statuses(harness.night()).values()) == ["unchanged", "unchanged"]  # here, without Slurm
    assert harness.project.build("--ref", "app=main")["action"] == "restore"  # one cache

    harness.make('if [ "$1" = sweet ]; then echo "error: 太甜"; exit 1; fi')
    plain, sweet = harness.project.run(*harness.arguments("--slurm", "--json"), status=1).json["builds"]
    assert (plain["status"], plain["job"]["state"]) == ("built", "COMPLETED")
    assert plain["figures"] == {"speed: gflops": 100}
    assert (sweet["failure"]["excerpt"], sweet["job"]["state"]) == (["error: 太甜"], "FAILED")
    assert texts(sweet)[0].endswith("(1 commit)")


def test_jobs_that_cannot_start_fail_and_do_not_stay(harness):
    harness.configure("""
        builds:
          - {recipe: demo, name: refused, slurm: {partition: nowhere}}
          - {recipe: demo, name: hopeless, slurm: {partition: short, time: 2d}}
          - {recipe: demo, name: waiting, slurm: {partition: closed, wait: 3s}}
          - demo
    """)
    *failed, good = harness.project.run(*harness.arguments("--slurm", "--json"), status=1).json["builds"]
    said = ["invalid partition", "can never start (Partition", "waited too long in the queue"]
    for build, words in zip(failed, said):
        assert build["failure"]["kind"] == "slurm"
        assert words in build["failure"]["message"]
    assert good["status"] == "built"


def test_cancelled_timed_out_and_killed_jobs(harness, tmp_path):
    living = hang(harness, tmp_path)
    harness.configure(ALL_THREE + "slurm: {time: 30m}")
    running = harness.start("--slurm", "--json")
    wait_for(lambda: len(living()) == 2)
    slurm("scancel", job_of("plain"))
    slurm("scontrol", "update", f"job={job_of('sweet')}", "TimeLimit=1")
    wait_for((tmp_path / "sour.pid").exists)
    slurm("scancel", "--batch", "--signal=KILL", job_of("sour"))
    builds = json.loads(running.communicate()[0])["builds"]
    assert running.returncode == 1
    assert [build["job"]["state"] for build in builds[:2]] == ["CANCELLED", "TIMEOUT"]
    assert [build["failure"]["kind"] for build in builds] == ["slurm"] * 3
    assert "ran past its time limit" in builds[1]["failure"]["message"]
    assert not living()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_job_outlives_an_interrupted_night(harness, tmp_path, number):
    living = hang(harness, tmp_path)
    harness.configure(ALL_THREE)
    others = slurm("sbatch", "--parsable", "-p", "closed", "-o", "/dev/null", "--wrap", "true").strip()
    running = harness.start("--slurm")
    wait_for(lambda: len(living()) == 2 and len(queue()) == 4)
    running.send_signal(number)
    running.communicate()
    if number == signal.SIGKILL:
        harness.make("")
        harness.project.run(*harness.arguments("--slurm"))  # the next night clears up
    else:
        assert running.returncode == 128 + number
        assert set(statuses(harness.json("report.json")).values()) == {"interrupted"}
    assert not living()
    assert queue() == [others]
    slurm("scancel", others)


@pytest.mark.parametrize("patience", [600, 0])
def test_a_controller_that_does_not_answer(harness, tmp_path, monkeypatch, patience):
    once = f'mkdir "{tmp_path}/asked" 2>/dev/null && echo "Socket timed out" >&2 && exit 1'
    write(tmp_path, {"bin/squeue": f'#!/bin/sh\n{once}\nexec {shutil.which("squeue")} "$@"\n'})
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setattr("kitbuild.commands.nightly.slurm._OUTAGE_SECONDS", patience)
    if not patience:
        hang(harness, tmp_path)
    (build,) = night.run(harness.load(), harness.report, Reporter(), slurm=True)["builds"]
    if patience:
        assert build["status"] == "built"
    else:
        assert build["failure"]["message"].endswith("was lost: Socket timed out")
