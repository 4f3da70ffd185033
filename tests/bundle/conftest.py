import os
import sys

import pytest

from tests.support.bundle_machines import Machine


@pytest.fixture
def connected(tmp_path, monkeypatch):
    return Machine(tmp_path / "connected", monkeypatch)


@pytest.fixture
def apart(tmp_path, monkeypatch):
    """The host with no network, whose directories are all elsewhere."""
    return Machine(tmp_path / "离线 host", monkeypatch)


@pytest.fixture
def both(connected, apart):
    """Writes one recipe on the two machines."""

    def recipe(body, name="demo"):
        for machine in (connected, apart):
            machine.project.recipe(body, name)

    return recipe


@pytest.fixture
def index(index, monkeypatch):
    """Also puts this Python, which recipes name, on PATH."""
    monkeypatch.setenv("PATH", os.path.dirname(os.path.realpath(sys.executable)), prepend=os.pathsep)
    return index
