import pytest

import kitbuild
from kitbuild import audit
from tests.support.kind_examples import KIT, documented, each, write_recipe


def findings(project, name, kind, **sections):
    """The levels that the rule reports for its own example."""
    about = documented(kind)
    checks = [about["Check"]] if "Check" in about else []
    write_recipe(project, build=[KIT, about["Example"]], verify=checks, **sections)
    try:
        report = kitbuild.build("demo", project=project.root)
    except kitbuild.KitbuildError as error:
        assert (error.exit_code, f"[{name}]" in error.message, "allow" in error.hint) == (6, True, True)
        return {"error"}
    return {each["level"] for each in report["audit"]["findings"] if each["rule"] == name}


@pytest.fixture
def name(kind):
    return next(name for name, rule in audit.RULES.items() if rule is kind)


@each(audit.RULES)
def test_its_example_is_found_unless_the_recipe_allows_it(project, name, kind):
    assert findings(project, name, kind) == {documented(kind)["Level"]}
    assert findings(project, name, kind, audit={"allow": [name]}) == set()


@each(audit.RULES)
def test_a_kit_from_before_the_rule_is_audited_again(project, name, kind, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(audit, "RULES", {})
        assert findings(project, name, kind) == set()
    assert findings(project, name, kind) == {documented(kind)["Level"]}
