import pytest

from kitbuild.commands.new import new
from tests.support.images import kit_of


@pytest.fixture
def answer(project):
    """Builds the starter's kit, with libanswer.so, a program in tests/, and more recipe text."""
    new("demo", project.root)
    file = project.root / "recipes/demo/recipe.yaml"
    original = file.read_text()

    def build(value=42, more=""):
        file.write_text(original + more)
        return kit_of(project, options={"answer": value})

    return build
