import pytest

from tests.support import kind_examples


@pytest.fixture
def project(project, index):
    """Has the files that the kinds' examples name."""
    kind_examples.write_sources(project)
    kind_examples.publish_upstreams(project, index, "first")
    return project
