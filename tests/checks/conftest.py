import pytest

from tests.checks.bench import Bench, local_index


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(params=["native", pytest.param("qemu", marks=pytest.mark.full)])
def any_bench(request, tmp_path):
    return Bench(tmp_path, emulated=request.param == "qemu")


@pytest.fixture
def index(tmp_path, monkeypatch):
    return local_index(tmp_path / "index", monkeypatch)
