"""Sources through the real command."""

import json
import os
import signal
import threading

import pytest

from kitbuild.core.files import remove
from tests.support import commit, git
from tests.support.source_harness import processes_naming, tar


def use(project, source):
    project.recipe(f"""
        sources:
          app: {json.dumps(source)}
        artifacts:
          - copy: app/f
        verify:
          - run: test -s "$OUT/f"
    """)


def built(project, *arguments):
    project.build(*arguments)
    return (project.root / "out/demo/f").read_text()


def test_a_branch_stays_pinned_until_the_lock_is_updated(project, tmp_path):
    old = commit(tmp_path / "app", {"f": "one"})
    use(project, {"git": (tmp_path / "app").as_uri(), "ref": "main"})
    project.build("--locked", status=4)
    assert built(project) == "one"
    new = commit(tmp_path / "app", {"f": "two"})
    assert built(project, "--ref", "app=main") == "two"
    assert built(project, "--locked") == "one"
    (pin,) = project.run("lock", "--update", "--json").json["pins"]
    assert (pin["old"], pin["new"]) == (old, new)
    assert built(project) == "two"


def test_credentials_are_written_nowhere(project, server, tmp_path):
    url = server.put("app.tgz", tar({"f": "one"})).replace("://", "://me:hunter2@")
    use(project, {"url": f"{url}?token=s3cret"})
    run = project.run("build", "demo", "--json")
    files = [*(tmp_path / "cache").rglob("*"), *project.root.glob("out/**/*"), project.root / "kitbuild.lock"]
    everything = (run.stdout + run.stderr).encode() + b"".join(f.read_bytes() for f in files if f.is_file())
    assert b"app.tgz" in everything and b"hunter2" not in everything and b"s3cret" not in everything


def test_two_builds_at_once_download_once(project, server, tmp_path):
    use(project, {"url": server.put("app.tgz", tar({"f": "one"}))})
    project.run("lock")
    remove(tmp_path / "cache")
    builds = [project.start("build", "demo", "--out", tmp_path / name) for name in "ab"]
    outputs = [build.communicate() for build in builds]
    assert [build.returncode for build in builds] == [0, 0], outputs
    assert [(tmp_path / name / "f").read_text() for name in "ab"] == ["one", "one"]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("kind", "number", "status"),
    [
        ("git", signal.SIGINT, 130),
        ("url", signal.SIGTERM, 143),
        ("url", signal.SIGKILL, -9),
        ("git", signal.SIGKILL, -9),
    ],
)
def test_a_signal_during_a_fetch(project, server, tmp_path, kind, number, status):
    commit(tmp_path / "app", {"f": "one"})
    git(server.directory, "clone", "-q", "--bare", str(tmp_path / "app"), "app.git")
    git(server.directory / "app.git", "update-server-info")
    address = server.put("app.tgz", tar({"f": "one"})) if kind == "url" else f"{server.url}/app.git"
    use(project, {kind: address})
    stalled = threading.Event()

    def stall_on_content():
        if server.requests[-1][0].startswith(("app.tgz", "app.git/objects/")) and not stalled.is_set():
            server.faults.append("stall")
            stalled.set()

    server.on_request = stall_on_content
    build = project.start("build", "demo", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert stalled.wait(120)
    os.kill(build.pid, number)
    _, stderr = build.communicate()
    assert build.returncode == status and "Traceback" not in stderr, stderr
    if number != signal.SIGKILL:
        assert not processes_naming(address)
    assert not (project.root / "kitbuild.lock").exists()
    assert built(project) == "one"
