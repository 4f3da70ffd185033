import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from kitbuild.commands.nightly import schedules
from kitbuild.core.errors import UsageError
from tests.support import KITBUILD, ROOT, write
from tests.support.nightly_harness import TRACKED, tool

SETTINGS = """
webhook: {env: HOOK, secret_env: SIGN}
schedule: {at: "3:05", runner: [self-hosted, ARM64], install: "git+https://example.org/kitbuild.git@v1"}
"""
ODD_REPORT = '每晚 it\'s 100% #1: "a"'


@pytest.fixture
def emit(harness, monkeypatch):
    monkeypatch.chdir(harness.project.root)

    def emit(kind, report="public", settings=SETTINGS, to=None, slurm=False):
        harness.configure(TRACKED + settings)
        return schedules.emit(kind, harness.load(), Path(report), slurm=slurm, to=to)["files"]

    return emit


def test_the_github_workflow_runs_the_nightly_and_keeps_its_history(emit):
    workflow = yaml.load(emit("github", ODD_REPORT, slurm=True)["kitbuild-nightly.yml"], yaml.BaseLoader)
    assert workflow["on"]["schedule"] == [{"cron": "5 3 * * *"}]
    job = workflow["jobs"]["nightly"]
    assert job["runs-on"] == ["self-hosted", "ARM64"]
    _, _, restore, *_, build, save, upload = job["steps"]
    assert shlex.split(build["run"]) == [
        "kitbuild",
        "nightly",
        "nightly.yaml",
        "--report",
        ODD_REPORT,
        "--slurm",
    ]
    assert build["env"] == {"HOOK": "${{ secrets.HOOK }}", "SIGN": "${{ secrets.SIGN }}"}
    assert restore["with"]["path"] == save["with"]["path"] == ODD_REPORT
    assert save["with"]["key"].startswith(restore["with"]["restore-keys"])
    assert save["if"] == upload["if"] == "always()"


def github_steps(emit, settings):
    (text,) = emit("github", settings=settings).values()
    return yaml.safe_load(text)["jobs"]["nightly"]["steps"]


@pytest.mark.parametrize("other", ["fleet-arm", "fleet.arm", "fleet-920"])
def test_a_workflow_does_not_restore_the_history_of_a_longer_name(emit, other):
    prefix = github_steps(emit, "name: fleet")[1]["with"]["restore-keys"]
    assert not github_steps(emit, f"name: {other}")[-2]["with"]["key"].startswith(prefix)


def test_a_workflow_takes_only_its_own_history_from_the_older_key(emit, tmp_path):
    _, _, lookup, check, restore, *_ = github_steps(emit, "name: fleet")
    assert (lookup["with"]["restore-keys"], lookup["with"]["lookup-only"]) == ("kitbuild-fleet-", True)
    for ending in ("77-1", "arm-77-1", "920-77-1", "920.77-1"):
        env = {**os.environ, "KEY": f"kitbuild-fleet-{ending}", "GITHUB_OUTPUT": str(tmp_path / "output")}
        subprocess.run(["sh", "-ec", check["run"]], env=env, check=True)
    assert (tmp_path / "output").read_text() == "key=kitbuild-fleet-77-1\n"
    assert restore["with"]["key"] == f"${{{{ steps.{check['id']}.outputs.key }}}}"


@pytest.mark.parametrize(("server", "version"), [("github", "v4"), ("enterprise", "v3"), ("gitea", "v3")])
def test_the_upload_suits_the_server(emit, server, version):
    upload = github_steps(emit, f"schedule: {{server: {server}}}")[-1]
    assert upload["uses"] == f"actions/upload-artifact@{version}"


def gitlab_job(emit, settings=""):
    return yaml.safe_load(emit("gitlab", settings=settings)["kitbuild-nightly.yml"])["kitbuild-nightly"]


def test_the_gitlab_job_is_in_a_stage_of_the_pipeline(harness, emit):
    assert gitlab_job(emit)["stage"] == "test"
    assert gitlab_job(emit, "schedule: {stage: included}")["stage"] == "included"
    harness.project.write({".gitlab-ci.yml": "stages: [build, test]"})
    assert gitlab_job(emit)["stage"] == "test"
    pipeline = "spec: {}\n---\n.a: &a [.pre, 构建]\nstages: [*a, ship]\njob: {script: !reference [.a]}"
    harness.project.write({".gitlab-ci.yml": pipeline})
    assert gitlab_job(emit)["stage"] == "构建"
    assert gitlab_job(emit, "schedule: {stage: ship}")["stage"] == "ship"
    with pytest.raises(UsageError, match="cannot run in the stage 'test'"):
        gitlab_job(emit, "schedule: {stage: test}")
    harness.project.write({".gitlab-ci.yml": "stages: ["})
    with pytest.raises(UsageError, match="cannot read the stages"):
        gitlab_job(emit)


def test_the_gitlab_job_runs_only_in_its_own_pipelines(emit):
    rules = [rule["if"] for rule in gitlab_job(emit)["rules"]]

    def runs(source, **variables):
        env = {**os.environ, "CI_PIPELINE_SOURCE": source, **variables}
        return any(subprocess.run(["bash", "-c", f"[[ {rule} ]]"], env=env).returncode == 0 for rule in rules)

    assert runs("schedule", CI_PIPELINE_SCHEDULE_DESCRIPTION="kitbuild-nightly")
    for source in ("schedule", "web"):
        assert runs(source, KITBUILD_NIGHTLY="kitbuild-nightly")
        assert not runs(source, KITBUILD_NIGHTLY="kitbuild-nightly-arm")
        assert not runs(source)
    assert not runs("push", KITBUILD_NIGHTLY="kitbuild-nightly")


def test_the_gitlab_job_runs_and_leaves_its_artifacts(harness, emit, tmp_path):
    job = yaml.safe_load(emit("gitlab", ODD_REPORT, "")["kitbuild-nightly.yml"])["kitbuild-nightly"]
    write(tmp_path, {"bin/kitbuild": f'#!/bin/sh\nexec {shlex.join(KITBUILD)} "$@"\n'})
    env = {**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", "\n".join(job["script"])], env=env, check=True)
    for path in [*job["artifacts"]["paths"], job["artifacts"]["reports"]["junit"], *job["cache"]["paths"]]:
        assert (harness.project.root / path).exists()


def test_any_title_gives_plain_file_names(emit):
    assert list(emit("github", settings="name: 鲲鹏 AI / main")) == ["kitbuild-AI-main.yml"]


@pytest.mark.parametrize("kind", schedules.KINDS)
def test_no_schedule_holds_the_webhook(emit, kind):
    assert "s3cret" not in str(emit(kind, settings="webhook: http://localhost/s3cret"))


@pytest.mark.parametrize("kind", schedules.KINDS)
def test_a_schedule_names_the_webhooks_variables_without_their_values(emit, monkeypatch, kind):
    monkeypatch.setenv("HOOK", "http://localhost/s3cret")
    monkeypatch.setenv("SIGN", "s3cret")
    text = str(emit(kind))
    assert "HOOK" in text and "SIGN" in text and "s3cret" not in text


@pytest.mark.parametrize(
    ("kind", "report", "settings", "said"),
    [
        ("cron", "public", "", "takes systemd"),
        ("github", "../public", "", "outside this directory"),
        ("github", "${{ x }}", "", "as syntax"),
        ("gitlab", "public", "schedule: {stage: .post}", "cannot run in the stage"),
        ("gitlab", ".", "", "whole checkout"),
        ("gitlab", "public", "schedule: {install: 'git+https://me:pw@example.org/k.git'}", "credential"),
    ],
)
def test_refusals(emit, kind, report, settings, said):
    with pytest.raises(UsageError, match=said):
        emit(kind, report, settings)


def test_units_are_printed_or_written_and_replace_nothing(harness, tmp_path):
    printed = harness.project.run(*harness.arguments("--emit", "systemd")).stdout
    assert "OnCalendar=*-*-* 02:00:00" in printed
    to = harness.arguments("--emit", "systemd", "--to", tmp_path / "units")
    service, timer = map(Path, harness.project.run(*to).stdout.splitlines())
    assert printed == f"{service.read_text()}\n{timer.read_text()}"
    timer.write_text("mine")
    harness.project.run(*to, status=2)
    assert timer.read_text() == "mine"
    assert not harness.report.exists()


@pytest.mark.full
def test_systemd_accepts_the_units_and_reads_the_paths_as_they_are(harness, emit, tmp_path):
    report = f"{ODD_REPORT} %h"
    units = [str(tmp_path / name) for name in emit("systemd", report, to=tmp_path)]
    verify = [tool("systemd-analyze"), "verify", *units]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")

    dump = subprocess.run(
        verify, capture_output=True, text=True, env={**os.environ, "SYSTEMD_LOG_LEVEL": "debug"}
    )
    assert "OnCalendar: *-*-* 03:05:00" in dump.stdout
    command = re.search(r"Command Line: (.*)", dump.stdout)[1]
    subprocess.run(shlex.split(command), cwd="/", check=True)
    assert (harness.project.root / report / "index.html").is_file()


@pytest.mark.full
@pytest.mark.parametrize("settings", ["", SETTINGS, "schedule: {server: enterprise}"])
def test_actionlint_accepts_the_workflow(emit, tmp_path, settings):
    (name,) = emit("github", ODD_REPORT, settings, to=tmp_path)
    actionlint = tool("actionlint", ROOT / ".tools/actionlint/bin")
    # actionlint knows only github.com, which has retired that version.
    flags = ["-ignore", 'upload-artifact@v3" action is too old'] if "server" in settings else []
    done = subprocess.run([actionlint, *flags, tmp_path / name], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
