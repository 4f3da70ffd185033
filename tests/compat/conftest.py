import pytest

from tests.compat import sample


@pytest.fixture
def project(project, monkeypatch):
    """The sample project and its upstreams, with no lock and an empty cache."""
    monkeypatch.setenv("PATH", sample.PATH)
    sample.lay_out(project)
    return project
