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
webhook: {env: HOOK}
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
    _, _, restore, build, save, upload = job["steps"]
    assert shlex.split(build["run"]) == [
        "kitbuild",
        "nightly",
        "nightly.yaml",
        "--report",
        ODD_REPORT,
        "--slurm",
    ]
    assert build["env"] == {"HOOK": "${{ secrets.HOOK }}"}
    assert restore["with"]["path"] == save["with"]["path"] == ODD_REPORT
    assert save["with"]["key"].startswith(restore["with"]["restore-keys"])
    assert save["if"] == upload["if"] == "always()"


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


@pytest.mark.parametrize(
    ("kind", "report", "settings", "said"),
    [
        ("cron", "public", "", "takes systemd"),
        ("github", "../public", "", "outside this directory"),
        ("github", "${{ x }}", "", "as syntax"),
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
@pytest.mark.parametrize("settings", ["", SETTINGS])
def test_actionlint_accepts_the_workflow(emit, tmp_path, settings):
    (name,) = emit("github", ODD_REPORT, settings, to=tmp_path)
    actionlint = tool("actionlint", ROOT / ".tools/actionlint/bin")
    done = subprocess.run([actionlint, tmp_path / name], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
