import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from kitbuild.commands.nightly import night
from kitbuild.core.events import Reporter
from tests.support import write
from tests.support.chat_stand_ins import TOKEN, chat_group
from tests.support.nightly_harness import FLAVOURS, TRACKED, statuses, texts, wait_for
from tests.support.slurm_cluster import single_node, two_clusters

pytestmark = pytest.mark.full

ALL_THREE = "builds: [{recipe: demo, matrix: {flavour: [plain, sweet, sour]}, track: {app: main}}]\n"


@pytest.fixture(scope="module")
def cluster(request):
    """A test that names its clusters gets ones that soon forget a job."""
    with request.param("MinJobAge=2") if hasattr(request, "param") else single_node() as variables:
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
    harness.add_figure()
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


def builds_of(running):
    return json.loads(running.communicate(timeout=300)[0])["builds"]


def test_wait_applies_when_a_reservation_is_deleted(harness):
    reservation = ["ReservationName=ours", "StartTime=now", "Duration=5", "Users=root", "Nodes=ALL"]
    slurm("scontrol", "create", "reservation", *reservation)
    # Slurm looks for ended reservations every 30 seconds.
    harness.configure("builds: [demo]\nslurm: {wait: 75s, args: [--reservation=ours, --begin=now+1hour]}")
    running = harness.start("--slurm", "--json")
    wait_for(queue)
    # A reservation that has jobs cannot be deleted, but it can end.
    slurm("scontrol", "update", "ReservationName=ours", "EndTime=now+2")
    (build,) = builds_of(running)
    assert build["failure"]["message"].endswith("waited too long in the queue (RESV_DEL_HOLD)")


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("requeuehold", "job requeued in held state"),
        ("requeuehold State=SpecialExit", "SPECIAL_EXIT"),
        ("suspend", "SUSPENDED"),
    ],
)
def test_wait_applies_to_a_job_that_stopped_running(harness, tmp_path, command, why):
    living = hang(harness, tmp_path)
    harness.configure(TRACKED + "slurm: {wait: 8s, args: [--requeue]}")
    running = harness.start("--slurm", "--json")
    wait_for(living)
    slurm("scontrol", *command.split(), *queue())
    (build,) = builds_of(running)
    assert build["failure"]["message"].endswith(f"waited too long in the queue ({why})")
    assert not living()


def test_a_requeued_job_builds_again(harness, tmp_path):
    harness.make(f'if mkdir "{tmp_path}/first"; then exec sleep 600; fi')
    harness.configure(TRACKED + "slurm: {args: [--requeue]}")
    running = harness.start("--slurm", "--json")
    wait_for((tmp_path / "first").exists)
    (id,) = queue()
    slurm("scontrol", "requeue", id)
    wait_for(lambda: slurm("squeue", "-ho%T").strip() == "PENDING")
    # Slurm would wait for two minutes. A node refuses a job again in the second in which it ended it.
    slurm("scontrol", "update", f"job={id}", "StartTime=now+5")
    (build,) = builds_of(running)
    assert (build["status"], build["job"]) == ("built", {"id": id, "state": "COMPLETED"})
    assert harness.steps_run == ["plain", "plain"]


def test_flags_and_variables_cannot_take_a_job_from_kitbuild(harness):
    harness.configure("""
        builds:
          - {recipe: demo, name: array, slurm: {args: [-a, 1-2]}}
          - {recipe: demo, name: unfinished, slurm: {partition: closed, args: [--comment]}}
          - {recipe: demo, name: renamed, slurm: {args: [-QW, -J, mine, --output=/dev/null]}}
          - {recipe: demo, name: closed, slurm: {partition: closed, wait: 2s}}
    """)
    env = {"SBATCH_ARRAY_INX": "1-2", "SBATCH_WAIT": "1", "SBATCH_JOB_NAME": "mine", "SQUEUE_NAMES": "mine"}
    run = harness.project.run(*harness.arguments("--slurm", "--json"), env=env, status=1)
    array, unfinished, renamed, closed = run.json["builds"]
    assert (array["failure"]["message"], array["job"]) == (
        "sbatch's --array cannot be used: a build is one job",
        None,
    )
    assert "did not answer with a job id" in unfinished["failure"]["message"]
    assert "waited too long" in closed["failure"]["message"]
    assert (renamed["status"], renamed["job"]["state"]) == ("built", "COMPLETED")
    assert "--job-name in Slurm's `args` is ignored" in (harness.report / renamed["log"]).read_text()
    assert "Requeue=0" in slurm("scontrol", "show", "job", renamed["job"]["id"]).split()


@pytest.mark.parametrize("args", ["[]", "['--export=ALL,HOOK,SIGN']"])
def test_the_webhooks_secrets_stay_on_the_login_node(harness, tmp_path, cluster, monkeypatch, args):
    living = hang(harness, tmp_path)
    harness.configure(
        TRACKED + f"webhook: {{env: HOOK, secret_env: SIGN, kind: feishu}}\nslurm: {{args: {args}}}"
    )
    with chat_group("feishu") as group:
        group.secret = "s1gning-secret"
        variables = {
            "HOOK": group.url,
            "SIGN": group.secret,
            "COPY": f"curl {group.url}",
            "KEPT": "h4nded-on",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        running = harness.start("--slurm", "--json")
        wait_for(living)
        (id,) = queue()
        pids = [line.split()[0] for line in slurm("scontrol", "listpids", id).splitlines()[1:]]
        in_job = b"".join(Path(f"/proc/{pid}/environ").read_bytes() for pid in pids)
        state = Path(cluster["SLURM_CONF"]).with_name("state")
        in_state = b"".join(file.read_bytes() for file in state.glob(f"hash.*/job.{id}/*"))
        slurm("scancel", id)
        builds_of(running)
    for seen in (in_job, in_state):
        assert [text for text in ("h4nded-on", TOKEN, group.secret) if text.encode() in seen] == ["h4nded-on"]
    assert "was cancelled" in group.shown[0]


@contextmanager
def until_purged(running):
    """kitbuild does not poll from the start of the block until Slurm has forgotten its jobs."""
    running.send_signal(signal.SIGSTOP)
    try:
        yield
        wait_for(lambda: not slurm("squeue", "-h", "--states=all"), 240)
    finally:
        running.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("cluster", [single_node], indirect=True)
class TestWithoutAccounting:
    def test_a_purged_job_tells_how_it_ended(self, harness, tmp_path):
        harness.make(f'touch "{tmp_path}/$1.runs"; if [ "$1" != sour ]; then exec sleep 600; fi')
        harness.configure(ALL_THREE + "slurm: {time: 30m}")
        running = harness.start("--slurm", "--json")
        wait_for(lambda: len(list(tmp_path.glob("*.runs"))) == 2 and len(queue()) == 3)
        with until_purged(running):
            slurm("scancel", job_of("plain"))
            slurm("scontrol", "update", f"job={job_of('sweet')}", "TimeLimit=1")
        builds = builds_of(running)
        assert [build["job"]["state"] for build in builds] == ["CANCELLED", "TIMEOUT", "COMPLETED"]
        assert "Increase `time`" in builds[1]["failure"]["hint"]


@pytest.mark.parametrize("cluster", [two_clusters], indirect=True)
class TestTwoClustersWithAccounting:
    def far_queue(self):
        return [word for word in slurm("squeue", "--clusters=far", "-ho%i").split() if word.isdigit()]

    def test_a_job_is_followed_on_its_own_cluster(self, stack):
        stack.project.write(
            {
                "nightly.yaml": """
                    format: 1
                    builds:
                      - lower
                      - {recipe: upper, slurm: {args: [--clusters=far]}}
                      - {recipe: lower, name: closed, slurm: {partition: closed, wait: 2s, args: [-M, far]}}
                      - {recipe: lower, name: typo, slurm: {args: [-M, fra]}}
                """
            }
        )
        run = stack.project.run("nightly", "nightly.yaml", "--slurm", "--json", status=1)
        lower, upper, closed, typo = run.json["builds"]
        assert (lower["status"], lower["job"].get("cluster")) == ("built", None)
        assert (upper["status"], upper["job"]["cluster"]) == ("built", "far")
        assert "waited too long" in closed["failure"]["message"]
        assert "'fra'" in typo["failure"]["message"]
        assert "may still be running" not in run.stderr
        assert not self.far_queue()

    @pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
    def test_an_interrupted_night_leaves_no_job_on_another_cluster(self, harness, monkeypatch, number):
        harness.configure("builds: [demo]\nslurm: {partition: closed}")
        monkeypatch.setenv("SBATCH_CLUSTERS", "far")
        running = harness.start("--slurm")
        monkeypatch.delenv("SBATCH_CLUSTERS")
        wait_for(self.far_queue)
        running.send_signal(number)
        running.communicate()
        if number == signal.SIGKILL:
            assert self.far_queue()
            harness.night()
        assert not self.far_queue()

    def test_accounting_knows_a_purged_job_that_left_no_output(self, harness):
        harness.configure("builds: [demo]\nslurm: {partition: closed}")
        running = harness.start("--slurm", "--json")
        wait_for(queue)
        with until_purged(running):
            slurm("scancel", *queue())
        (build,) = builds_of(running)
        assert build["failure"]["message"].endswith("was cancelled")
