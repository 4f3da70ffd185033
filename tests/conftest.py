import os
import threading

import pytest

from kitbuild.runtime import venvs
from tests.support import Project, real_bazel
from tests.support.check_harness import local_index
from tests.support.containers import base, podman, registry
from tests.support.fleet import Fleet
from tests.support.source_harness import Server
from tests.support.stack import Stack

__all__ = ["base", "podman", "registry"]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Keeps the developer's cache, configuration and git identity out of every test."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "KITBUILD_")) and "SSL" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KITBUILD_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("KITBUILD_CONFIG", str(tmp_path / "config.yaml"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def stack(project):
    return Stack(project)


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    with Server(tmp_path / "served") as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.closing.set()
        running.shutdown()


@pytest.fixture
def index(tmp_path, monkeypatch):
    return local_index(tmp_path / "index", monkeypatch)


@pytest.fixture
def no_ensurepip(monkeypatch):
    """As on Debian without python3-venv. It saves seconds too."""
    find = venvs.Environment._find
    monkeypatch.setattr(venvs.Environment, "_find", lambda *args: find(*args)._replace(has_pip=False))


@pytest.fixture
def host_bazel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", real_bazel.on_path(tmp_path / "bin")["PATH"])
