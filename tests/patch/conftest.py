import pytest

from tests.support.patch_commands import PatchCommands


@pytest.fixture
def harness(project, tmp_path):
    return PatchCommands(project, tmp_path)
