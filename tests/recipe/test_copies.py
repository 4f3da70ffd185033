"""A project's copies of shipped recipes and series."""

import shutil

import pytest

import kitbuild
from kitbuild.commands.lint import lint
from kitbuild.commands.new import new
from kitbuild.commands.patch.edit import edit
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from kitbuild.recipe import catalog
from tests.support import diff, write

RECIPE = """\
format: 1
name: demo
summary: A demo
sources: {app: {path: app}}
prepare: {series: fixes, in: app}
artifacts: {copy: app/f}
verify: {run: cat $OUT/f, expect: "2"}
"""


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "SHIPPED", tmp_path / "shipped")
    files = {
        "recipes/demo/recipe.yaml": RECIPE,
        "recipes/demo/app/f": "1\n",
        "patches/fixes/series": "a.patch\n",
    }
    return write(tmp_path / "shipped", {**files, "patches/fixes/a.patch": diff("f", "1\n", "2\n")})


def announced(project):
    events = []
    kitbuild.build("demo", project=project.root, on_event=events.append)
    return [each.text for each in events if "copy of" in each.text]


def warnings(project, name="demo"):
    return lint(catalog.find_recipe(name, project.root), project.root)


def test_a_copied_series_is_announced_and_lint_sees_the_original_change(project, shipped, tmp_path):
    assert announced(project) == []
    edit(Request("demo", project.root), Reporter(), tmp_path / "edit")
    assert announced(project) == ["using the project's copy of the shipped series fixes"]
    project.write({"patches/fixes/a.patch": diff("f", "1\n", "22\n")})
    assert warnings(project) == []
    write(shipped, {"patches/fixes/a.patch": diff("f", "1\n", "2 mended\n")})
    [warning] = warnings(project)
    assert warning.startswith("the shipped series fixes has changed since it was copied")
    project.write({"patches/fixes/copied-from": warning.split("`")[1]})
    assert warnings(project) == []


def test_a_recipe_copied_by_hand_is_announced(project, shipped):
    shutil.copytree(shipped / "recipes", project.root / "recipes")
    assert announced(project) == ["using the project's copy of the shipped recipe demo"]
    assert [each.partition(" by ")[0] for each in warnings(project)] == ["the shipped recipe demo is hidden"]


def test_lint_follows_a_copy_with_another_name(project, shipped):
    new("ours", project.root, "demo")
    assert warnings(project, "ours") == []
    write(shipped, {"recipes/demo/app/g": ""})
    assert "the shipped recipe demo has changed" in warnings(project, "ours")[0]


def test_a_copy_from_another_project_gets_its_series(project, shipped, tmp_path):
    other = shutil.move(shipped, tmp_path / "other")
    new("ours", project.root, f"{other}/recipes/demo")
    shutil.rmtree(other)
    assert kitbuild.build("ours", project=project.root)["artifacts"] == ["f"]
