"""The pins of the Python packages that steps install."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import python_project
from tests.support.check_harness import make_wheel
from tests.support.kind_examples import write_recipe
from tests.support.python_project import module_in

PRINT = "python -c 'import tool; print(tool.N)' >"
STEPS = {
    "venv": [{"venv": {"install": "tool"}}, {"run": f"{PRINT} $OUT/n"}],
    "wheel": [{"wheel": {"source": "src", "settings": {"run": f"{PRINT} sample.py"}}}],
}


def publish(index, number):
    return make_wheel(index, "tool", {"tool/__init__.py": f"N = {number}"}, version=f"{number}.0")


def used(report):
    file = Path(report["kit"], "n")
    return int(file.read_text() if file.exists() else module_in(report))


@pytest.fixture(params=STEPS)
def kind(request, project, index, no_ensurepip):
    publish(index, 1)
    python_project.write(project, ["tool"])
    write_recipe(project, build=STEPS[request.param])
    return request.param


def test_the_pins_hold_until_they_are_updated(project, index, kind, tmp_path):
    (pin,) = project.run("lock", "--json").json["packages"]
    assert pin["file"] == "tool-1.0-py3-none-any.whl"
    publish(index, 2)
    shutil.rmtree(tmp_path / "cache")
    report = project.build("--locked")
    assert used(report) == 1
    sbom = json.loads(Path(report["kit"], "sbom.cdx.json").read_text())
    (tool,) = [each for each in sbom["components"] if each["name"] == "tool"]
    assert (tool["purl"], tool["hashes"][0]["content"]) == ("pkg:pypi/tool@1.0", pin["sha256"])
    assert project.run("why", "demo", "--json").json["action"] == "nothing"
    project.run("lock", "--update")
    assert "the package list of step" in project.run("why", "demo").stdout
    assert used(project.build()) == 2


def test_a_replaced_file_is_refused(project, index, kind, tmp_path):
    project.run("lock")
    make_wheel(index, "tool", {"tool/__init__.py": "N = 666"}, version="1.0")
    shutil.rmtree(tmp_path / "cache")
    assert "HASHES" in project.build(status=4)["error"]["message"]


def test_a_bundle_has_them(project, index, kind, tmp_path):
    project.run("bundle", "demo", "--to", "all.bundle")
    for directory in (index, tmp_path / "cache"):
        shutil.rmtree(directory)
    (project.root / "kitbuild.lock").unlink()
    assert used(project.build("--offline", "--locked", "--bundle", "all.bundle")) == 1


def test_locked_without_pins(project, kind):
    run = project.run("build", "demo", "--locked", status={"venv": 0, "wheel": 4}[kind])
    assert "has no pins for the packages" in run.stderr
    assert not (project.root / "kitbuild.lock").exists()


def test_the_wheel_of_a_need_replaces_the_package(project, index, kind):
    make_wheel(index, "helper", {"helper/__init__.py": "N = 7"})
    project.recipe("artifacts: [{copy: src/*.whl}]\nsources: {src: {path: src}}", "lower")
    (project.root / "recipes/lower/src").mkdir()
    files = {"tool/__init__.py": "from helper import N"}
    make_wheel(project.root / "recipes/lower/src", "tool", files, version="0.1", requires=["helper"])
    write_recipe(project, needs={"base": "lower"}, build=STEPS[kind])
    assert [each["file"] for each in project.run("lock", "--json").json["packages"]] == [
        "helper-1.0-py3-none-any.whl"
    ]
    assert used(project.build("--locked")) == 7


def test_a_kit_has_the_wheels_of_needs_that_its_own_depend_on(project, index, no_ensurepip):
    publish(index, 1)
    for name in ("lower", "demo"):
        (project.root / f"recipes/{name}/src").mkdir(parents=True)
    make_wheel(project.root / "recipes/lower/src", "tool", {"tool/__init__.py": "N = 7"}, version="0.1")
    make_wheel(project.root / "recipes/lower/src", "unused")
    make_wheel(project.root / "recipes/demo/src", "app", requires=["tool"])
    packing = "artifacts: [{copy: src/*.whl}]\nsources: {src: {path: src}}"
    project.recipe(packing, "lower")
    check = {"wheel": {"file": "*.whl", "run": PRINT.rstrip(">")}, "expect": "^7$"}
    project.recipe(f"{packing}\nneeds: {{base: lower}}\nverify: [{json.dumps(check)}]")
    assert project.build()["artifacts"] == [
        "app-1.0-py3-none-any.whl",
        "wheels/needs/tool-0.1-py3-none-any.whl",
    ]


def test_a_backend_in_a_directory_of_the_project(project, index):
    publish(index, 1)
    files = python_project.files(["tool"])
    files["pyproject.toml"] = files["pyproject.toml"].replace('["."]', '["packaging/own"]')
    files["packaging/own/backend.py"] = files.pop("backend.py")
    project.write({f"recipes/demo/src/{name}": text for name, text in files.items()})
    write_recipe(project, build=STEPS["wheel"])
    assert used(project.build()) == 1
