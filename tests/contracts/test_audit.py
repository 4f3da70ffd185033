import kitbuild
from kitbuild import audit
from tests.support.kind_examples import KIT, each, example, write_recipe


@each(audit.RULES)
def test_its_example_is_refused_although_the_recipe_has_no_check(project, kind):
    write_recipe(project, build=[KIT])
    project.build()
    accepted = (project.root / "out/demo/manifest.json").read_text()
    write_recipe(project, build=[KIT, example(kind)])
    error = project.build(status=6)["error"]
    assert error["kind"] == "verify" and error["hint"]
    assert (project.root / "out/demo/manifest.json").read_text() == accepted


@each(audit.RULES)
def test_a_kit_from_before_the_rule_is_audited_again(project, kind, monkeypatch):
    write_recipe(project, build=[KIT, example(kind)])
    monkeypatch.setattr(audit, "RULES", {})
    kitbuild.build("demo", project=project.root)
    project.build(status=6)
