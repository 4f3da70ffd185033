"""The example that ends each kind's docstring, and a small project in which those examples work."""

import inspect
import json

import pytest
import yaml

from tests.support import ROOT, commit, python_project, real_bazel
from tests.support.check_harness import make_wheel
from tests.support.source_harness import tar

SOURCE = {
    **real_bazel.workspace(),
    **python_project.files(),
    "main.c": "int main(void) { return 0; }\n",
    "answer.c": "int answer(void) { return 42; }\n",
    "caller.c": '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d\\n", answer()); }\n',
    "BUILD": 'cc_binary(name = "main", srcs = ["main.c"])\n',
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.15)
project(sample C)
add_executable(main main.c)
install(TARGETS main)
""",
    "Makefile": "-include config.mk\nmain:\ninstall: main\n\tinstall -D main $(DESTDIR)$(prefix)/bin/main\n",
    "configure": '#!/bin/sh\nfor word; do echo "${word#--}"; done >config.mk\n',
    "meson.build": "project('sample', 'c')\nexecutable('main', 'main.c', install: true)\n",
    "benchdnn": f"#!/bin/sh\ncat <<'END'\n{(ROOT / 'tests/data/benchdnn/all-passed.txt').read_text()}END\n",
}
# The step that makes the kit for the checks' examples.
KIT = {
    "run": """
        mkdir "$OUT/lib" "$OUT/tests"
        $CC -shared -fPIC src/answer.c -o "$OUT/lib/libanswer.so"
        $CC src/caller.c -L"$OUT/lib" -lanswer -o "$OUT/tests/main"
        cp src/benchdnn "$OUT/tests"
        cp src/*.whl "$OUT"
    """
}


def documented(kind):
    """The end of the kind's docstring, from `Example:` on, which is YAML."""
    _, start, rest = inspect.getdoc(kind).partition("Example:")
    assert start, "the docstring must end with `Example: {...}`"
    return yaml.safe_load(start + rest)


def example(kind):
    return documented(kind)["Example"]


def each(table, full=()):
    """Runs a test for each row of a table of kinds, as `kind`."""
    names = {getattr(key, "kind", key): kind for key, kind in table.items()}
    rows = [
        pytest.param(kind, id=name, marks=[pytest.mark.full] if name in full else [])
        for name, kind in names.items()
    ]
    return pytest.mark.parametrize("kind", rows)


def write_recipe(project, **sections):
    recipe = {"format": 1, "name": "demo", "sources": {"src": {"path": "src"}}, **sections}
    project.write({"recipes/demo/recipe.yaml": json.dumps(recipe)})


def write_sources(project):
    project.write({f"recipes/demo/src/{name}": text for name, text in SOURCE.items()})
    make_wheel(project.root / "recipes/demo/src")


def publish_upstreams(project, index, text):
    """Gives each source example's upstream a file that contains `text`."""
    directory = project.root / "recipes/demo"
    project.write({"recipes/demo/directory/f": text, "recipes/demo/archive.tar.gz": tar({"top/f": text})})
    commit(directory / "repository", {"f": text}, "v1")
    make_wheel(index, "demo_lib", {"f": text})
