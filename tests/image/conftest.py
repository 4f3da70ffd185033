import pytest

from kitbuild.commands import recipes
from tests.support.containers import base, podman, registry

__all__ = ["base", "podman", "registry"]


@pytest.fixture
def starter(project):
    """A project with the recipe `demo`: libanswer.so, and a check that calls it."""
    recipes.new("demo", project.root)
    return project
