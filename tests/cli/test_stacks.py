"""The commands other than `build`, on a recipe with needs."""

import shutil

import pytest

from tests.support import commit, images
from tests.support.stack import ANSWER, LOWER, Stack, answer_of


def test_show_draws_the_graph(stack):
    stack.recipe("needs: {app: upper, base: lower, two: {recipe: lower, options: {step: 2}}}", "top")
    drawn = [
        "top",
        "|-- app: upper",
        "|   `-- base: lower 1.0",
        "|-- base: lower 1.0 (see above)",
        "`-- two: lower 1.0 step=2",
    ]
    assert "\n".join(drawn) in stack.project.run("show", "top").stdout


def test_show_says_which_file_wrote_an_entry(stack):
    stack.recipe("extends: lower\nenv: {A: b}", "ours")
    lines = stack.project.run("show", "ours").stdout.splitlines()
    assert "  A: b" in lines
    assert "  - {in: src, series: fixes}  # recipes/lower/recipe.yaml" in lines


def test_doctor(stack):
    stack.recipe("requires: [{tool: no-such-tool, apt: its-package, dnf: its-package}]", "lower")
    report = stack.project.run("doctor", "upper", "--json", status=3).json
    assert [each["kit"] for each in report["requirements"] if each["status"] == "missing"] == ["lower"]
    assert "its-package" in report["install"]


@pytest.mark.parametrize(
    ("need", "message"),
    [
        ("base: lowr", "no other recipe is named 'lowr'"),
        ("base: {recipe: lower, options: {stpe: 1}}", "has no option 'stpe'"),
        ("base: upper", "upper -> upper"),
        ("app: lower", "both a need and a source"),
        ("build: lower", "cannot be named 'build'"),
    ],
)
def test_lint(stack, need, message):
    stack.upper("upper", need.replace("base: upper", "base: ./recipe.yaml"))
    error = stack.project.run("lint", "upper", status=2).stderr
    assert message in error and "recipes/upper/recipe.yaml:5" in error


@pytest.mark.parametrize("command", ["show", "doctor"])
def test_a_flag_for_a_need_that_is_off_gets_a_warning(project, command):
    project.recipe("options: {fast: off}\nneeds: {blas: {recipe: openblas, when: {fast: on}}}")
    assert "need blas is not used" in project.run(command, "demo", "-o", "blas.cpu=all").stderr


def test_lock(stack):
    def pins(*flags):
        report = stack.project.run("lock", *flags, "--json").json
        return [(each["recipe"], each["name"], each["new"], each["changed"]) for each in report["pins"]]

    assert pins("upper") == pins() == [("lower", "src", stack.first, False)]
    newer = commit(stack.upstream, {"new": ""})
    assert pins("upper", "--only", "base.src") == [("lower", "src", newer, True)]


def test_patch_check(stack):
    assert "lower: 1 applies\nupper: no patches" in stack.project.run("patch", "check", "upper").stdout
    stack.patch("50", ANSWER.replace("STEP", "OTHER"))
    report = stack.project.run("patch", "check", "upper", "--json", status=5).json
    assert [each["verdict"] for each in report["needs"][0]["patches"]] == ["conflicts"]


def test_a_bundle_has_the_whole_stack(stack, tmp_path):
    report = stack.project.run("bundle", "upper", "-o", "base.step=2", "--to", "all.bundle", "--json").json
    assert [each["name"] for each in report["sources"]] == ["base.src"]
    for directory in (tmp_path / "cache", stack.upstream):
        shutil.rmtree(directory)
    (stack.project.root / "kitbuild.lock").unlink()
    assert answer_of(stack.build("-o", "base.step=2", "--offline", "--bundle", "all.bundle")["kit"]) == 52


def test_a_bundle_that_lacks_a_need(stack):
    stack.recipe("", "upper")
    stack.project.run("bundle", "upper", "--to", "all.bundle")
    stack.upper("upper")
    assert "without its need lower" in stack.build("--bundle", "all.bundle", status=2)["error"]["message"]


def test_repro_names_the_lowest_kit_that_differs(stack):
    assert stack.project.run("repro", "upper", "--json").json["needs"] == ["lower"]
    assert stack.built() == ["lower", "upper"] * 2
    assert not list((stack.project.root / "out").iterdir())
    dated = LOWER.replace('cp LICENSE "$OUT"', 'date +%s > "$OUT/LICENSE"')
    stack.recipe(dated.replace("UPSTREAM", stack.upstream.as_uri()), "lower")
    error = stack.project.run("repro", "upper", "--json", status=6).json["error"]
    assert (error["kit"], error["files"]) == ("lower", ["LICENSE"])


def test_an_image_context_has_the_whole_stack(stack):
    context = images.emit(stack.project, "upper", options={"base.step": "2"})
    shutil.rmtree(stack.upstream)
    assert answer_of(images.build_from(context)) == 52


def test_an_image_context_links_the_needs_of_a_need(stack):
    stack.put_static_library_between()
    assert answer_of(images.build_from(images.emit(stack.project, "upper"))) == 102


def test_an_image_context_has_a_supplied_kit(stack):
    kit = stack.project.build("-o", "step=3", recipe="lower")["kit"]
    context = images.emit(stack.project, "upper", use={"base": kit})
    shutil.rmtree(kit)
    assert answer_of(images.build_from(context)) == 53


@pytest.mark.full
def test_an_image(project, base, podman):
    Stack(project, tally="/dev/null")  # the container does not see the host's files
    report = images.build(project, base, "upper")
    assert [each["name"] for each in report["checks"]] == ["the kit's libraries load", "runs"]
