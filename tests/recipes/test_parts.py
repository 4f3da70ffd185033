"""The files in recipes/parts, which the shipped recipes extend."""

import shutil

import pytest

from kitbuild.commands.new import new
from kitbuild.commands.recipes import lint_all, listing, show
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.recipe import catalog
from tests.support import ROOT
from tests.support.images import emit


def test_a_part_is_not_listed(project):
    assert {each["name"]: each["error"] for each in listing(project.root)["recipes"]} == {
        each.name: None for each in (ROOT / "recipes").iterdir() if each.name != "parts"
    }


@pytest.mark.parametrize("recipe", catalog.recipes(ROOT))
def test_a_copy_extends_the_same_parts(project, recipe):
    new("ours", project.root, recipe)
    copy, original = (show(Request(name, project.root)) for name in ("ours", recipe))
    assert (copy["extends"], copy["options"]) == (original["extends"], original["options"])
    assert lint_all(["ours"], project.root)["recipes"] == [{"name": "ours", "error": None, "warnings": []}]


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        ("sgemm", "backend=kblas kml_isa=neon"),
        ("eigen-kblas", "blas=openblas kml_isa=neon baseline_flags=x"),
        ("tensorflow-kblas-op", "blas=openblas python=3.9 kml_isa=neon"),
        ("onednn-kdnn", "compiler=clang static_kdnn=on"),
        ("tensorflow-kdnn", "patchset=maintained compiler=gcc-toolset-12 contraction=kblas bazel=host"),
    ],
)
def test_inherited_options_have_their_place_in_the_name_of_a_kit(project, recipe, options):
    given = dict(sorted(each.split("=") for each in options.split()))
    name = Job.resolve(Request(recipe, project.root, given)).kit_name
    assert name == f"{recipe} {options}".replace(" ", "-").replace("=", "-")


@pytest.mark.parametrize(("recipe", "own"), [("eigen-kblas", []), ("tensorflow-kblas-op", ["switch"])])
def test_sources_keep_their_released_order(project, recipe, own):
    shown = show(Request(recipe, project.root, {"blas": "openblas"}))
    assert list(shown["plan"]["sources"]) == ["tensorflow", "openblas", "shim", *own, "src"]
    assert shown["defined_in"]["sources"]["openblas"].endswith("parts/openblas-wheel.yaml")


def test_an_image_context_has_the_parts_and_their_files(project, monkeypatch, tmp_path):
    options = {"blas": "openblas"}
    original = show(Request("eigen-kblas", project.root, options))["plan"]
    context = shutil.move(emit(project, "eigen-kblas", options=options), tmp_path / "moved")
    monkeypatch.setattr(catalog, "SHIPPED", tmp_path / "none")  # as in the builder stage
    request = Request("eigen-kblas", context / "project", options)
    assert show(request)["plan"] == original
    shim = Job.resolve(request).plan.recipe.sources["shim"]
    assert shim.locate(shim.path).resolve().is_relative_to(context)
    assert (shim.locate(shim.path) / "kblas.h").is_file()
