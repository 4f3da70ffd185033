import os

import pytest

from tests.support.source_harness import SourceHarness


@pytest.fixture
def harness(tmp_path):
    return SourceHarness(tmp_path)


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A directory that is pip's only source of packages."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    return tmp_path / "wheels"
