import os

import pytest

from tests.support import Project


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
