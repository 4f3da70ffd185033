import pytest

from kitbuild.commands import recipes


@pytest.fixture
def starter(project):
    """A project with the recipe `demo`: libanswer.so, and a check that calls it."""
    recipes.new("demo", project.root)
    return project
