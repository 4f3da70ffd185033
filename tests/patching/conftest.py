import pytest

from tests.support.patching_harness import PatchingHarness


@pytest.fixture
def harness(tmp_path):
    return PatchingHarness(tmp_path)
