import pytest

from kitbuild.recipe import library
from tests.container_support import base, podman, registry

__all__ = ["base", "podman", "registry"]


@pytest.fixture
def starter(project):
    """A project with the recipe `demo`: libanswer.so, and a check that calls it."""
    library.new("demo", project.root)
    return project
