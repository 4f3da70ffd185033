import pytest

from kitbuild import checks, steps
from kitbuild.host.probes import PROBES
from kitbuild.recipe import model
from kitbuild.sources import kinds as sources


@pytest.mark.parametrize(
    ("base", "table"), [(model.Step, steps.KINDS), (model.Check, checks.KINDS), (model.Source, sources.KINDS)]
)
def test_every_struct_has_a_row(base, table):
    assert set(table) == set(model.kinds_of(base))


def test_every_requirement_has_a_probe():
    assert set(PROBES) == {struct.kind for struct in model.kinds_of(model.Requirement)}
