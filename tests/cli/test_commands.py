import os
import re

import pytest
import yaml

import kitbuild
from kitbuild.engine.logs import first_error
from kitbuild.recipe import catalog
from tests.support import ROOT, commit, write

FAILING = """
    options: {word: plain}
    build:
      - {name: first, run: 'printf "one \\\\377\\\\n"; mkdir sub'}
      - name: 链接
        in: sub
        run: |
          seq 500; echo "a.c:3:1: error: the real cause $word"; seq 500
          echo "make: *** [all] Error 1"; test -e mended
"""


def test_new_gives_a_recipe_that_lints_builds_and_verifies(project):
    project.run("new", "mine")
    project.run("new", "mine", status=2)
    assert project.run("lint").stdout == "mine: ok\n"
    built = project.run("build", "mine", "-o", "answer=7")
    assert all(text in built.stdout for text in ("lib/libanswer.so", "the answer is 7", "compile"))
    assert "\x1b" not in built.stdout + built.stderr
    assert "2 checks passed" in project.run("verify", "out/mine-answer-7").stdout
    assert "nothing to do" in project.run("why", "mine", "-o", "answer=7").stdout
    assert project.run("show", "mine", "--json").json["plan"]["build"][0] == {"define": {"ANSWER": "42"}}


def test_a_failure_names_the_step_the_error_the_log_and_the_way_on(project):
    project.recipe(FAILING)
    failed = project.run("build", "demo", "--clean", "-o", "word=two words", status=1)
    assert "step '链接' exited with status 1\n  | a.c:3:1: error: the real cause two words" in failed.stderr
    assert failed.stderr.endswith("Resume with: kitbuild build demo -o 'word=two words'\n")
    log = re.search("^log: (.*)", failed.stderr, re.MULTILINE)[1]
    with open(log) as file:
        assert project.run("logs", "demo").stdout == file.read()
    assert (
        project.run("logs", "demo", "first").stdout
        == project.run("logs", "demo", "1").stdout
        == "one \ufffd\n"
    )
    assert "Did you mean 'first'" in project.run("logs", "demo", "frist", status=2).stderr

    shell = project.run(
        "shell", "demo", "-o", "word=two words", "-c", 'touch mended; echo "$word in ${PWD##*/}"'
    )
    assert shell.stdout == "two words in sub\n"
    assert [step["name"] for step in project.build("-o", "word=two words")["steps"]] == ["链接"]


def test_an_edit_in_the_shell_is_built_only_when_asked_for(project):
    project.write({"app/file": "1"})
    project.recipe("sources: {app: {path: ../../app}}\nbuild: [{run: grep -v 1 app/file > $OUT/file}]")
    project.build(status=1)
    assert "--resume" in project.run("shell", "demo", "-c", "sleep 0.02; echo 2 > app/file").stderr
    assert "--clean" in project.build(status=2)["error"]["hint"]
    project.build("--resume")
    project.run("shell", "demo", "-c", "sleep 0.02; echo 3 > app/file")
    project.build("--resume")
    assert (project.root / "out/demo/file").read_text() == "3\n"
    for command in (["build", "demo"], ["verify", "out/demo"]):
        assert "forced by --resume" in project.run(*command).stderr
    project.build("--locked", status=1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["build", "nothing"],
        ["build"],
        ["build", "demo", "--no-such-flag"],
        ["build", "demo", "-o", "word"],
        ["build", "demo", "-j", "0"],
        ["build", "demo", "--source", "none=x"],
        ["build", "demo", "--target", "sparc"],
        ["-C", "nowhere", "list"],
        ["verify", "."],
        ["logs", "demo"],
        ["new", "../x"],
    ],
    ids=" ".join,
)
def test_bad_usage_is_exit_2_and_one_json_document(project, arguments):
    project.recipe(FAILING)
    report = project.run(*arguments, "--json", status=2).json
    assert (report["format"], report["ok"], report["exit_code"]) == (1, False, 2)
    assert report["error"]["message"] and report["error"]["hint"]


def test_the_projects_recipe_comes_before_a_shipped_one(project, tmp_path):
    project.recipe("summary: Mine", name="onednn")
    project.recipe("sumary: Broken", name="broken")
    listed = {row["name"]: row for row in project.run("-C", ".", "list", "--json").json["recipes"]}
    assert (listed["onednn"]["summary"], listed["onednn"]["shipped"]) == ("Mine", False)
    assert (listed["eigen-kblas"]["shipped"], "sumary" in listed["broken"]["error"]) == (True, True)
    assert kitbuild.build(project.root / "recipes/onednn", project=tmp_path)["kit"] == str(
        tmp_path / "out/onednn"
    )


def test_shipped_recipes_lint_clean(project):
    report = project.run("lint", "--json").json
    assert {each["name"]: each["warnings"] for each in report["recipes"]} == {
        name: [] for name in catalog.recipes(ROOT)
    }


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("options: {a: {default: x, choices: [x, y]}}\nprepare: [{series: none, when: {a: y}}]", "-o a=y"),
        ("build: [{run: 'if true; then'}]", "recipe.yaml:3: bash cannot parse"),
        ("sources: {app: {path: .}}\nprepare: [{patch: x, in: ap}]", "Did you mean 'app'"),
    ],
)
def test_lint_finds_what_the_default_build_would_not(project, body, says):
    project.recipe(body)
    assert says in project.run("lint", status=2).stderr


def test_lint_and_why_warn_of_a_patch_that_is_nowhere(project):
    patches = ", ".join(f"{{patch: {name}, in: app}}" for name in ("app/a", "beside", "typo"))
    project.recipe(f"summary: x\nsources: {{app: {{git: /a}}}}\nprepare: [{patches}]\nverify: [run: 'true']")
    project.write({"recipes/demo/beside": ""})
    [recipe] = project.run("lint", "demo", "--json").json["recipes"]
    assert recipe["warnings"] == ["the patch typo is not in a source, nor beside the recipe"]
    assert "typo is not in a source, nor beside the recipe, so" in project.run("why", "demo").stderr


def test_lock_shows_old_against_new(project, tmp_path):
    old = commit(tmp_path / "upstream", {"a": "1"})
    project.recipe(f"sources: {{app: {{git: 'file://{tmp_path}/upstream'}}}}")
    project.build("--locked", status=4)
    assert old in project.run("lock").stdout
    new = commit(tmp_path / "upstream", {"a": "2"})
    assert new not in project.run("lock").stdout
    assert f"{old} -> {new}" in project.run("lock", "--update").stdout


def test_version_and_completion(project):
    assert project.run("--version").stdout == f"kitbuild {kitbuild.__version__}\n"
    env = {"_KITBUILD_COMPLETE": "complete_bash", "COMP_WORDS": "kitbuild build eig", "COMP_CWORD": "2"}
    assert project.run(env=env).stdout.split() == ["eigen-kblas"]


def test_a_build_with_nothing_to_do_loads_no_heavy_library(project, tmp_path):
    commit(tmp_path / "upstream", {"a": "1"})
    project.recipe(f"sources: {{app: {{git: 'file://{tmp_path}/upstream'}}}}\nverify: [{{run: 'true'}}]")
    project.build()
    imports = project.run("build", "demo", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = set(re.findall(r"\| +([\w.]+)$", imports, re.MULTILINE))
    assert "yaml" in loaded
    assert not loaded & {"sh", "git", "elftools", "jinja2", "urllib.request", "tarfile", "rich.console"}


@pytest.mark.parametrize(
    ("log", "first"),
    [
        (
            "cc -Werror=x -c error.c\nFAILED: a.o\na.c:1: \x1b[31mfatal error: \x1b[0mno.h\nninja: stop",
            "a.c:1: fatal error: no.h",
        ),
        (
            "ERROR: BUILD:3: Compiling failed\ng++: fatal error: Killed signal",
            "g++: fatal error: Killed signal",
        ),
        (
            "ld: a.o: undefined reference to `f'\ncollect2: error: ld returned 1",
            "ld: a.o: undefined reference to `f'",
        ),
        ("Traceback (most recent call last):\n  File x\nImportError: no numpy", "ImportError: no numpy"),
        ("x" * 3_000_000 + "\nCMake Error at a:1\n  why", "CMake Error at a:1"),
        ("fatal: not a git repository\n-- Configuring\nCMake Error: no libm", "CMake Error: no libm"),
        ("nothing special", "nothing special"),
    ],
    ids=range(7),
)
def test_the_first_real_error(tmp_path, log, first):
    assert first_error(write(tmp_path, {"log": log}) / "log")[0] == first


@pytest.mark.parametrize("recipe", ["eigen-kblas", "tensorflow-kblas-op", "sgemm", "onednn"])
def test_doctor_asks_for_the_compiler_that_a_shipped_recipe_needs(recipe):
    wanted = [each["wanted"] for each in kitbuild.doctor(recipe)["requirements"]]
    assert {"c++", "g++"} & set(wanted)


def test_a_copy_of_a_recipe_hides_no_recipe_whose_files_it_shares(project):
    project.run("new", "mine", "--from", "tensorflow-kblas-op")
    assert [
        each["name"] for each in kitbuild.list_recipes(project.root)["recipes"] if not each["shipped"]
    ] == ["mine"]
    assert project.run("lint", "mine").stdout == "mine: ok\n"
    assert (project.root / "recipes/mine/eigen-kblas/src/kernel_switch.cc").is_file()


@pytest.mark.parametrize("remote", ["myalias:team/app.git", "git@host:app.git", "https://host/app.git"])
def test_a_replaced_source_may_be_any_remote_form(project, remote):
    from kitbuild.engine.job import Job
    from kitbuild.engine.request import Request

    project.recipe("sources: {app: {git: elsewhere}, local: {git: elsewhere}}")
    request = Request("demo", project.root, sources={"app": remote, "local": "here"})
    assert Job.resolve(request).sources.options.replaced == {"app": remote, "local": os.path.abspath("here")}


@pytest.mark.parametrize(("fast", "warns"), [("off", True), ("on", False)])
def test_an_option_that_is_set_and_not_used_gets_a_warning(project, fast, warns):
    project.recipe("options: {fast: off, level: 1}\nbuild: [{run: 'echo $level', when: {fast: on}}]")
    said = project.run("show", "demo", "-o", f"fast={fast}", "-o", "level=2").stderr
    assert ("option level is not used" in said) == warns


def test_doctor_warns_of_a_chosen_configuration_that_is_missing(project, tmp_path):
    assert f"{tmp_path}/config.yaml, which does not exist" in project.run("doctor").stderr
    (tmp_path / "config.yaml").write_text("retries: 1")
    assert not project.run("doctor").stderr


def test_doctor_shows_what_a_find_option_found(project, tmp_path):
    uses = "requires: [file: /bin/sh]\nenv: {A: '${sdk}'}"
    project.recipe(f"options: {{sdk: {{find: [/nowhere, {tmp_path}]}}}}\n{uses}")
    lines = project.run("doctor", "demo").stdout.splitlines()
    assert f"  ok       option sdk: {tmp_path}" in lines and "  ok       /bin/sh" in lines


@pytest.mark.parametrize("recipe", ["sgemm", "onednn", "tensorflow-kdnn"])
def test_show_prints_the_plan_as_yaml(project, recipe):
    text, plan = project.run("show", recipe).stdout, project.run("show", recipe, "--json").json["plan"]
    shown = yaml.safe_load(text[text.index("\nrequires:") :])
    for section in ("prepare", "build", "verify"):
        assert len(shown[section]) == len(plan[section])
        for entry, expected in zip(shown[section], plan[section]):
            assert entry.pop("run", "").strip() == expected.pop("run", "").strip()
            assert entry == {key: value for key, value in expected.items() if key not in ("when", "unless")}


def test_prune_refuses_an_age_that_is_no_number(project):
    assert "--older-than" in project.run("cache", "prune", "--older-than", "nan", status=2).stderr
