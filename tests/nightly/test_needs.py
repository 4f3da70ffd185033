import pytest

from tests.support import commit
from tests.support.nightly_harness import statuses, texts
from tests.support.slurm_cluster import single_node
from tests.support.stack import answer_of


@pytest.fixture(scope="module", params=["here", pytest.param("slurm", marks=pytest.mark.full)])
def cluster(request):
    if request.param == "here":
        yield {}
    else:
        with single_node() as variables:
            yield variables


@pytest.fixture
def night(stack, cluster):
    def run(builds, status=0):
        stack.project.write({"nightly.yaml": f"format: 1\nbuilds: {builds}\n"})
        flags = ["--report", "report", "--json", *(["--slurm"] if cluster else [])]
        return stack.project.run("nightly", "nightly.yaml", *flags, status=status, env=cluster).json

    return run


def test_todays_need_is_built_once_and_reaches_every_kit(stack, night):
    stack.upper("other")
    builds = "[{recipe: upper, track: {base.src: main}}, {recipe: other, track: {base.src: main}}]"
    assert statuses(night(builds)) == {"lower": "built", "upper": "built", "other": "built"}
    assert sorted(stack.built()) == ["lower", "other", "upper"]
    assert set(statuses(night(builds)).values()) == {"unchanged"}
    commit(stack.upstream, {"answer.h": "int answer(void);\n#define answer() 7\n"})
    lower, upper, _ = night(builds)["builds"]
    assert texts(lower)[0].endswith("(1 commit)")
    assert texts(upper) == [texts(lower)[0].replace("src", "base.src"), "need base changed"]
    assert answer_of(stack.project.root / "report" / upper["kit"]) == 7
    assert not (stack.project.root / "out").exists()


def test_a_failure_stops_only_what_stands_on_it(stack, night):
    stack.recipe("needs: {app: upper}", "top")
    builds = "[top, {recipe: lower, name: ours}, {recipe: upper, name: good, options: {base.step: 2}}]"
    stack.patch("50 / (STEP - 1)\n#if STEP == 1\n#error broken\n#endif\n")
    failures = {
        each["name"]: each["failure"] and each["failure"]["kind"] for each in night(builds, 1)["builds"]
    }
    assert failures == {"ours": "build", "upper": "need", "top": "need", "lower-step-2": None, "good": None}
    assert sorted(stack.built()) == ["lower", "lower", "upper"]
