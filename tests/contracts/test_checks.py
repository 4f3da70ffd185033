import shutil
from pathlib import Path

from kitbuild import checks
from tests.support.kind_examples import KIT, each, example, write_recipe


@each(checks.KINDS)
def test_it_passes_on_a_moved_kit_with_no_cache_or_recipe(project, kind, tmp_path):
    write_recipe(project, build=[KIT], verify=[example(kind)])
    report = project.build()
    [built] = report["checks"]
    assert built["passed"] and built["summary"] and not built["problems"]
    assert built["kind"] in example(kind)

    kit = Path(report["kit"]).rename(tmp_path / "moved 目录")
    for directory in (tmp_path / "cache", project.root / "recipes"):
        shutil.rmtree(directory)
    [verified] = project.run("verify", kit, "--json").json["checks"]
    assert (verified["name"], verified["passed"]) == (built["name"], True)


@each(checks.KINDS)
def test_it_fails_on_a_kit_without_its_subject(project, kind):
    write_recipe(project, build=[{"run": 'touch "$OUT/other"'}], verify=[example(kind)])
    [result] = project.build(status=6)["error"]["checks"]
    assert not result["passed"] and result["summary"] == result["problems"][0]
    assert not (project.root / "out/demo").exists()


@each(checks.KINDS)
def test_it_fails_on_damaged_files(project, kind):
    damage = {"run": """find "$OUT" -type f -exec sh -c 'echo damaged >"$0"' {} ';'"""}
    write_recipe(project, build=[KIT, damage], verify=[example(kind)])
    [result] = project.build(status=6)["error"]["checks"]
    assert not result["passed"]


@each(checks.KINDS)
def test_adding_it_compiles_nothing(project, kind):
    write_recipe(project, build=[KIT])
    project.build()
    write_recipe(project, build=[KIT], verify=[example(kind)])
    report = project.build()
    assert report["checks"][0]["passed"] and report["steps"] == []
