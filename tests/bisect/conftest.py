import pytest

from tests.support.bisect_harness import BisectHarness


@pytest.fixture
def harness(project):
    return BisectHarness(project)
