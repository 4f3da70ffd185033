import os
import sys

import pytest

from tests.sources.conftest import server
from tests.steps.test_venv import no_ensurepip
from tests.support.bundle_machines import Machine
from tests.support.check_harness import local_index

__all__ = ["no_ensurepip", "server"]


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
def index(tmp_path, monkeypatch):
    """Also puts this Python, which recipes name, on PATH."""
    monkeypatch.setenv("PATH", os.path.dirname(os.path.realpath(sys.executable)), prepend=os.pathsep)
    return local_index(tmp_path / "index", monkeypatch)
