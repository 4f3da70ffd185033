import json

import pytest

from kitbuild import steps
from tests.support.kind_examples import documented, each, example, write_recipe

FINISH = {"name": "finish", "run": 'touch "$OUT/done"'}


@pytest.fixture(autouse=True)
def tools(request):
    if request.node.get_closest_marker("full"):
        request.getfixturevalue("host_bazel")


@each(steps.KINDS, full=["bazel"])
def test_it_runs_once_and_its_key_holds_only_what_matters(project, kind, tmp_path):
    write_recipe(project, build=[example(kind), FINISH])
    first = project.build()
    assert first["action"] == "clean" and len(first["steps"]) == 2

    write_recipe(project, build=[{**example(kind), "name": "renamed", "timeout": "1h"}, FINISH])
    assert project.build()["action"] == "nothing"
    assert project.build(env={"KITBUILD_HOME": str(tmp_path / "other")})["action"] == "nothing"

    write_recipe(project, build=[{**example(kind), "env": {"CHANGED": "1"}}, FINISH])
    assert project.build("--dry-run")["action"] == "clean"


@each(steps.KINDS, full=["bazel"])
def test_a_resumed_build_skips_it_and_keeps_its_environment(project, kind, tmp_path):
    script = f'env | grep -E "^(PATH|CPPFLAGS|VIRTUAL_ENV)=" | sort >>{tmp_path}/seen; test -e {tmp_path}/go'
    write_recipe(project, build=[example(kind), {"name": "gate", "run": script}, FINISH])
    project.build(status=1)
    seen = (tmp_path / "seen").read_text()
    (tmp_path / "go").touch()
    report = project.build()
    assert [step["name"] for step in report["steps"]] == ["gate", "finish"]
    assert (tmp_path / "seen").read_text() == seen * 2


@each(steps.KINDS, full=["bazel"])
def test_it_has_its_effect(project, kind):
    effect = {"name": "effect", "run": documented(kind)["Effect"]}
    write_recipe(project, build=[effect, FINISH])
    assert project.build(status=1)["error"]["step"] == "effect"
    write_recipe(project, build=[example(kind), effect, FINISH])
    project.build()


@each({struct: kind for struct, kind in steps.KINDS.items() if kind.reads_work_dir}, full=["bazel"])
def test_its_own_settings_are_keyed_and_its_failure_fails_the_build(project, kind):
    write_recipe(project, build=[example(kind), FINISH])
    project.build()
    write_recipe(project, build=[documented(kind)["Failure"], FINISH])
    process = project.start("build", "demo", "--json")
    assert json.loads(process.communicate()[0])["error"]["kind"] in ("build", "source")
