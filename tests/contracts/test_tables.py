import msgspec
import pytest

from kitbuild import audit, checks, steps
from kitbuild.host.probes import PROBES
from kitbuild.recipe import model
from kitbuild.sources import kinds as sources
from tests.support import ROOT


@pytest.mark.parametrize(
    ("base", "table"), [(model.Step, steps.KINDS), (model.Check, checks.KINDS), (model.Source, sources.KINDS)]
)
def test_every_struct_has_a_row(base, table):
    assert set(table) == set(model.kinds_of(base))


def test_every_requirement_has_a_probe():
    assert set(PROBES) == {struct.kind for struct in model.kinds_of(model.Requirement)}


def test_unkeyed_fields_have_defaults():
    """A cache key is computed from a copy without them."""
    structs = [
        each for each in vars(model).values() if isinstance(each, type) and issubclass(each, model.Part)
    ]
    for struct in structs:
        required = {field.encode_name for field in msgspec.structs.fields(struct) if field.required}
        assert not required & set(struct.unkeyed), struct


@pytest.mark.parametrize(
    ("page", "form", "names"),
    [
        ("steps.md", "\n| `{}:", [struct.kind for struct in steps.KINDS]),
        ("checks.md", "\n## {}\n", [struct.kind for struct in checks.KINDS]),
        ("audit.md", "\n| `{}` |", list(audit.RULES)),
        ("sources.md", "\n## {}\n", [struct.kind for struct in sources.KINDS]),
    ],
)
def test_every_kind_is_in_the_reference(page, form, names):
    text = (ROOT / "docs/reference" / page).read_text(encoding="utf-8")
    assert [name for name in names if form.format(name) not in text] == []
