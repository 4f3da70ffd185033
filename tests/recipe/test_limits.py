"""A small file cannot expand to an unlimited amount of work."""

import pytest

from kitbuild.commands.nightly import matrix
from kitbuild.core.errors import RecipeError
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.recipe import document
from kitbuild.runtime.config import config_path, load_config

LONG = "x" * 500_000
DOUBLED = f"variables: {{a: {LONG}, b: '${{a}}${{a}}'}}\n"


def plan_of(project, text):
    project.recipe(text)
    return Job.resolve(Request("demo", project.root)).plan


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"summary: &s {LONG}\nbuild:\n" + "  - run: *s\n" * 20, "4 MiB of text"),
        (f"env: &e {{A: {LONG}}}\nbuild:\n" + "  - {run: a, env: {<<: *e}}\n" * 20, "4 MiB of text"),
        (DOUBLED + "build:\n" + "  - {run: a, env: {A: '${b}'}}\n" * 40, "32 MiB in all"),
        (DOUBLED + "build:\n" + "  - run: echo $b\n" * 40, "32 MiB in all"),
    ],
    ids=["aliases", "merges", "references", "scripts"],
)
def test_a_recipe_that_expands_too_far_is_refused(project, text, problem):
    with pytest.raises(RecipeError, match=rf"recipe.yaml:\d+: .*{problem}"):
        plan_of(project, text)


def test_a_long_text_may_be_used_several_times(project):
    plan = plan_of(project, f"summary: &s {LONG}\nbuild:\n" + "  - run: *s\n" * 3)
    assert [step.run for step in plan.recipe.build] == [LONG] * 3


def test_aliases_count_towards_the_depth():
    text = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [[[[[*a{n}]]]]]\n" for n in range(10))
    with pytest.raises(RecipeError, match="40 levels deep"):
        document.parse(text, "file")


def test_the_configuration_has_the_same_limit():
    config_path().write_text(f"mirrors: {{a: [&s {LONG}{', *s' * 20}]}}")
    with pytest.raises(RecipeError, match="4 MiB of text"):
        load_config()


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (f"waive: [&s {LONG}{', *s' * 20}]", "4 MiB of text"),
        (f"options: {{a: {LONG}}}, matrix: {{b: {list(range(100))}}}", "builds expand to more than 16 MiB"),
        (f"options: {{a: {LONG}}}, image: {{tag: '{'${a}' * 200}'}}", "tag is longer"),
    ],
    ids=["aliases", "matrix", "tag"],
)
def test_a_nightly_file_that_expands_too_far_is_refused(project, build, problem):
    project.recipe("options: {a: x, b: x}")
    project.write({"nightly.yaml": f"format: 1\nbuilds: [{{recipe: demo, {build}}}]"})
    with pytest.raises(RecipeError, match=problem):
        matrix.load(project.root / "nightly.yaml", project.root)
