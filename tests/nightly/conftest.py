import pytest

from tests.support.nightly_harness import NightlyHarness


@pytest.fixture
def harness(project):
    harness = NightlyHarness(project)
    yield harness
    for process in harness.started:
        process.kill()
        process.wait()
