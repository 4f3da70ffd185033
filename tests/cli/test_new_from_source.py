from pathlib import Path

import pytest

from tests.support import write

PYPROJECT = "[build-system]\nrequires = []\n[project]\nname = 'demo'\n"


@pytest.mark.parametrize(
    ("files", "step"),
    [
        ({"meson.build": "", "pyproject.toml": PYPROJECT}, "wheel: {source"),
        ({"CMakeLists.txt": "", "setup.py": "", "PKG-INFO": ""}, "wheel: {source"),
        ({"CMakeLists.txt": "", "setup.py": ""}, "cmake:"),
        ({"Makefile": "install:\n", "setup.py": ""}, "wheel: {source"),
        ({"Makefile": "install:\n", "pyproject.toml": "[tool.ruff]\n"}, "make: {install: true}"),
        ({"configure.ac": "", "Makefile.am": ""}, "reconf: true"),
        (
            {"configure": "", "Makefile.in": "", "CMakeLists.txt": ""},
            "autotools: {source: src, install: true}",
        ),
    ],
)
def test_the_build_system_is_recognized(project, files, step):
    write(project.root / "code", files)
    text = Path(project.run("new", "demo", "--from-source", "code", "--json").json["file"]).read_text()
    assert step in text and '{path: "../../code"}' in text
    project.run("lint", "demo")


def test_a_makefile_without_an_install_rule_gives_its_library(project, tmp_path):
    makefile = "liba.so: a.c\n\t$(CC) -shared -fPIC $< -o $@\n"
    source = write(tmp_path / "my ${code}: 源", {"Makefile": makefile, "a.c": "int a;\n", "COPYING": ""})
    project.run("new", "demo", "--from-source", source)
    assert project.build()["artifacts"] == ["lib/liba.so", "licenses/COPYING"]


def test_the_check_fails_if_nothing_of_use_is_installed(project):
    write(project.root / "code", {"Makefile": "all:\ninstall:\n\tinstall -D Makefile $(PREFIX)/share/a\n"})
    project.run("new", "demo", "--from-source", "code")
    project.build(status=6)


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [("missing", 2, "does not exist"), ("code", 2, "has no file of"), ("code/notes.txt", 4, "archive")],
)
def test_a_path_that_is_no_source_leaves_no_recipe(project, path, status, message):
    write(project.root / "code", {"notes.txt": "text\n"})
    assert message in project.run("new", "demo", "--from-source", path, status=status).stderr
    assert not (project.root / "recipes").exists()
