import pytest

from tests.nightly.bench import Bench


@pytest.fixture
def bench(project):
    bench = Bench(project)
    yield bench
    for process in bench.started:
        process.kill()
        process.wait()
