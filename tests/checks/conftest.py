import pytest

from tests.support.check_harness import CheckHarness


@pytest.fixture
def harness(tmp_path):
    return CheckHarness(tmp_path)


@pytest.fixture(params=["native", pytest.param("qemu", marks=pytest.mark.full)])
def any_harness(request, tmp_path):
    return CheckHarness(tmp_path, emulated=request.param == "qemu")
