import pytest

from kitbuild.commands.new import new


@pytest.fixture
def starter(project):
    """A project with the recipe `demo`: libanswer.so, and a check that calls it."""
    new("demo", project.root)
    return project
