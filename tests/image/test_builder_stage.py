"""What the builder stage gets from this host: logins, and the kits of shared caches."""

import subprocess
import sys

import pytest

from kitbuild.commands.image import network
from tests.support import commit, git, write
from tests.support.fleet import repacked
from tests.support.images import build, emit, make_wheel
from tests.support.servers import PASSWORD, USER, nginx_at

UPPER = """
    needs: {lower: lower}
    build:
      - run: |
          date +%N > $OUT/stamp
          echo 'int answer(void); int main(void) { return answer() != 42; }' | $CC -xc - -lanswer -o $OUT/main
    verify: [{run: $OUT/main}]
"""


def test_pip_works_with_the_settings_that_the_stage_gets(tmp_path, monkeypatch):
    write(tmp_path, {"wheels/README": "", "client.pem": "certificate", "context/settings/README": ""})
    make_wheel(tmp_path / "wheels/tiny-1-py3-none-any.whl", {"tiny.py": ""})
    with monkeypatch.context() as host:
        for name, value in (
            ("NO_INDEX", 1),
            ("FIND_LINKS", tmp_path / "wheels"),
            ("CLIENT_CERT", tmp_path / "client.pem"),
        ):
            host.setenv(f"PIP_{name}", str(value))
        network.write(tmp_path / "context", {})
    (tmp_path / "wheels").rename(tmp_path / "gone")
    file = tmp_path / "context/settings/pip.conf"
    file.write_text(file.read_text().replace("/build/", f"{tmp_path}/context/"))
    assert (
        "no-index = 1" in file.read_text() and f"client-cert = {file.parent}/client.pem" in file.read_text()
    )
    assert (file.parent / "client.pem").read_text() == "certificate"
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", "tiny"],
        env={"PIP_CONFIG_FILE": file},
        cwd=tmp_path,
        check=True,
    )


def test_a_source_over_ssh_is_fetched_by_this_host(project, tmp_path, monkeypatch):
    commit(tmp_path / "upstream", {"file": "private"})
    write(tmp_path, {"ssh": '#!/bin/sh\nfor last; do :; done; exec sh -c "$last"\n'})
    monkeypatch.setenv("GIT_SSH_COMMAND", str(tmp_path / "ssh"))
    project.recipe(f"sources: {{app: {{git: 'git@localhost:{tmp_path}/upstream'}}}}")
    assert (emit(project) / "inputs/app/file").read_text() == "private"


@pytest.mark.full
@pytest.mark.parametrize("kind", ["url", "git"])
def test_the_stage_logs_in_as_this_host_does(project, podman, base, tmp_path, monkeypatch, kind):
    commit(tmp_path / "served/app", {"file": "private"})
    git(tmp_path / "served/app", "update-server-info")
    with nginx_at(tmp_path, tmp_path / "served") as server:
        if kind == "url":
            monkeypatch.setenv(
                "NETRC",
                str(
                    write(tmp_path, {"netrc": f"machine 127.0.0.1 login {USER} password {PASSWORD}"})
                    / "netrc"
                ),
            )
        else:
            git(
                tmp_path,
                "config",
                "--global",
                "credential.helper",
                f"!printf 'username={USER}\\npassword={PASSWORD}\\n' #",
            )
        address = f"http://{server}/app/{'file' if kind == 'url' else '.git'}"
        project.recipe(f"sources: {{app: {{{kind}: '{address}'}}}}\nartifacts: [{{copy: app/file}}]")
        report = build(project, base)
    assert podman.run(report["tag"], "cat", "/opt/kit/file") == "private"
    podman.run(
        report["tag"],
        "grep",
        "-rsq",
        PASSWORD,
        "/root",
        "/home",
        "/opt",
        "/build",
        options=["--user=0"],
        status=2,
    )


@pytest.mark.full
def test_the_stage_compiles_only_what_the_shared_cache_lacks(fleet, podman, base, monkeypatch):
    """The kits are pushed from this host, so it must have the compiler of the base, Debian 12."""
    first = fleet.host("first")
    first.run("new", "lower")
    first.recipe(UPPER, "upper")
    first.run("build", "upper", "--push")
    reporter, warnings = first.become(monkeypatch)
    report = build(first, base, "upper", reporter=reporter)
    assert (report["downloaded"], warnings) == (["lower", "upper"], [])
    stamp = (first.root / "out/upper/stamp").read_text()
    assert podman.run(report["tag"], "cat", "/opt/kit/stamp") == stamp.strip()

    with repacked(fleet.tarballs()[1]) as kit:
        write(kit, {"stamp": "altered"})
    report = build(first, base, "upper", reporter=reporter)
    assert (report["downloaded"], "was altered" in warnings[0]) == (["lower"], True)
    assert podman.run(report["tag"], "cat", "/opt/kit/stamp") not in ("altered", stamp.strip())
