import pytest

from tests.support.demo import Demo


@pytest.fixture
def demo(tmp_path):
    return Demo(tmp_path)


@pytest.fixture
def built(demo):
    demo.make()
    assert demo.ran() == ["one", "two", "check"]
    return demo
