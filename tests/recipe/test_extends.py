"""`extends`, --patch and --env."""

import json
import shutil

import pytest

import kitbuild
from kitbuild.core.errors import RecipeError
from kitbuild.recipe import catalog, loader
from kitbuild.recipe.plan import resolve
from tests.support import diff, write
from tests.support.images import build_from, emit

COMMIT = "a" * 40
BASE = f"""
version: 1.2
options:
  blas: {{default: open, help: Which, choices: {{open: {{link: -lopen}}, fast: {{link: -lfast}}}}}}
  home: {{find: [/no/such], hint: Install it}}
sources:
  app: {{git: "https://example.org/app.git", ref: v1, commit: {COMMIT}, lfs: false}}
  extra: {{url: "https://example.org/extra.zip", strip: 2, when: {{blas: fast}}}}
requires: [{{tool: make}}, {{tool: perl}}]
env: {{A: base, B: base}}
prepare: {{series: theirs, in: app}}
build:
  - {{name: configure, run: one}}
  - {{name: compile, run: two, when: {{blas: open}}}}
  - {{name: compile, run: three, when: {{blas: fast}}}}
  - {{name: install, run: four}}
verify: [{{name: speed, run: five}}, {{name: answers, run: six}}]
"""


@pytest.fixture
def merged(project):
    project.recipe(BASE, "base")

    def merge(text, **given):
        project.recipe(f"extends: base\n{text}")
        loaded = loader.load(project.root / "recipes/demo/recipe.yaml", project.root)
        return resolve(loaded, given, arch="x86_64", host_arch="x86_64").recipe

    return merge


def test_mappings_merge_by_key_and_lists_append(merged):
    recipe = merged(
        "options: {blas: {default: ours, choices: {ours: {link: -lours}}}}\n"
        'env: {B: own, C: "${link}"}\nprepare: {patch: fix.patch}'
    )
    assert (recipe.name, recipe.version) == ("demo", "1.2")
    assert recipe.env == {"A": "base", "B": "own", "C": "-lours"}
    assert (recipe.options["blas"].help, list(recipe.options["blas"].choices)) == (
        "Which",
        ["open", "fast", "ours"],
    )
    assert [each.kind for each in recipe.prepare] == ["series", "patch"]
    assert merged("options: {blas: fast}").build[1].run == "three"


@pytest.mark.parametrize(
    ("text", "scripts"),
    [
        ("build: {run: x}", "one two four x"),
        ("build: {name: compile, run: x}", "one x four"),
        ("build: [{name: compile, run: x}, {name: compile, run: y}]", "one x y four"),
        ("build: [{run: x, before: compile}, {run: y, before: compile}]", "one x y two four"),
        ("build: [{run: x, after: configure}, {run: y, after: configure}]", "one x y two four"),
        ("build: [{name: a, run: x, after: compile}, {run: y, before: a}]", "one two y x four"),
        ("build: {name: install, run: x, before: configure}", "x one two"),
        ("build: [{run: x, after: configure}, {name: configure, run: y}]", "y x two four"),
        ("remove: {build: compile}", "one four"),
        ("remove: {build: [configure]}\nbuild: {name: configure, run: x}", "two four x"),
    ],
)
def test_an_entry_is_replaced_placed_or_removed_by_name(merged, text, scripts):
    assert [each.run for each in merged(text).build] == scripts.split()


def test_an_entry_without_a_name_answers_to_its_kind_and_its_value(merged):
    recipe = merged(
        "remove: {requires: perl, env: A, sources: app}\n"
        "prepare: [{patch: first, before: theirs}, {patch: last, after: series}]"
    )
    assert ([each.tool for each in recipe.requires], recipe.env, recipe.sources) == (
        ["make"],
        {"B": "base"},
        {},
    )
    assert [getattr(each, each.kind) for each in recipe.prepare] == ["first", "theirs", "last"]


def test_a_new_ref_does_not_keep_the_old_commit(merged):
    source = merged("sources: {app: {ref: v2}}").sources["app"]
    assert (source.git, source.ref, source.commit, source.lfs) == (
        "https://example.org/app.git",
        "v2",
        "",
        False,
    )
    assert merged("sources: {app: {git: 'https://example.org/mirror'}}").sources["app"].commit == COMMIT
    assert merged("sources: {app: {path: here}}").sources["app"].path == "here"


def test_a_condition_is_replaced_whole(merged):
    text = "sources: {extra: {when: {blas: open}}}"
    assert "extra" in merged(text).sources and "extra" not in merged(text, blas="fast").sources


def test_a_default_for_a_find_option_is_the_only_place(merged):
    option = merged("options: {home: /opt/ours}").options["home"]
    assert (option.find, option.default, option.hint) == (["/opt/ours"], None, "Install it")


def test_a_file_that_is_extended_twice_is_merged_once(project, merged):
    project.recipe("extends: base\nbuild: {run: left}", "left")
    project.write({"recipes/parts/right.yaml": "format: 1\nextends: ../base\nbuild: {run: right}"})
    project.recipe("extends: [left, parts/right]")
    steps = loader.load(project.root / "recipes/demo/recipe.yaml", project.root).recipe.build
    assert [each.run for each in steps] == ["one", "two", "three", "four", "left", "right"]


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        ("build: {run: x, after: compil}", "there is no earlier entry 'compil'", "Did you mean 'compile'?"),
        ("build: {run: x, after: compile, before: install}", "both 'before' and 'after'", "Keep one"),
        ("remove: {verify: sped}", "there is no earlier entry 'sped'", "Did you mean 'speed'?"),
        ("remove: {env: C}", "no entry 'C' is inherited", "A, B"),
        ("remove: {verfy: speed}", "no entries of 'verfy' are inherited", "Did you mean 'verify'?"),
        ("remove: {version: x}", "no entries of 'version' are inherited", ""),
        ("remove: [speed]", "expected keys and values", ""),
        ("remove: {env: [{A: b}]}", "expected one value", ""),
        ("variables: {link: x}", "recipes/base/recipe.yaml", "Rename"),
        ("sources: {app: {reff: v2}}", "unknown key 'reff'", "Did you mean 'ref'?"),
        ("sources: {app: v2}", "expected keys and values", ""),
        ("requires: {tool: cc, after: make}", "unknown key 'after'", ""),
        ("env: [A]", "expected keys and values", ""),
    ],
)
def test_an_error_names_the_line(merged, text, message, hint):
    with pytest.raises(RecipeError, match=r"demo/recipe\.yaml:4: ") as caught:
        merged(text)
    assert message in caught.value.message and hint in caught.value.hint


@pytest.mark.parametrize(
    ("parent", "message"),
    [
        ("format: 1\nbuild: {rnu: x}", "base/recipe.yaml:2: unknown key 'rnu'"),
        ("format: 1\nremove: {build: x}", "base/recipe.yaml:2: no entries"),
        ("format: 1\nenv: {A: '${gone}'}", "base/recipe.yaml:2: unknown variable 'gone'"),
        ("format: 2", "base/recipe.yaml:1: format 2 is unknown"),
        ("format: 1\nextends: demo", "base/recipe.yaml:2: circular"),
        ("format: 1\nextends: base", "base/recipe.yaml:2: no other recipe is named 'base'"),
        ("format: 1\nextends: ./part.yaml", "base/recipe.yaml:2: there is no recipe at"),
        ("format: 1\nextends: {a: b}", "base/recipe.yaml:2: expected one value"),
    ],
)
def test_an_error_in_an_extended_file_names_that_file(project, parent, message):
    project.write({"recipes/base/recipe.yaml": parent})
    project.recipe("extends: base")
    with pytest.raises(RecipeError, match=message) as caught:
        kitbuild.build("demo", project=project.root)
    assert caught.value.exit_code == 2


def test_a_name_is_not_inherited(project, merged):
    project.write({"recipes/demo/recipe.yaml": "format: 1\nextends: base"})
    assert "the key 'name' is missing" in project.run("show", "demo", status=2).stderr


@pytest.fixture
def layered(project, tmp_path):
    """Two files in two projects, whose relative paths are spelled alike."""

    def files(word, old, new):
        return {
            "src/word": f"{word}\n",
            "env.sh": f"export {word.upper()}=activated\n",
            "one.patch": diff("f", f"{old}\n", f"{old}+\n"),
            "patches/own/series": "two.patch\n",
            "patches/own/two.patch": diff("f", f"{old}+\n", f"{new}\n"),
        }

    same = "activate: env.sh\nprepare: [{patch: one.patch, in: app}, {series: own, in: app}]\n"
    base = write(
        tmp_path / "other/recipes/base", {**files("theirs", 1, 2), "../shared/f": "1\n", "notes": ""}
    )
    (base / "recipe.yaml").write_text(
        f"format: 1\nname: base\n{same}requires: {{file: notes}}\n"
        "sources: {app: {path: ../shared}, theirs: {path: src}, file: {url: notes}}\n"
        "build: {run: 'echo $(cat app/f theirs/word ours/word file/notes) ${WORD-} > $OUT/made'}\n"
        "verify: {run: 'echo $THEIRS $OURS', expect: activated activated}\n"
    )
    write(project.root / "recipes/demo", files("ours", 2, 3))
    project.recipe(f"extends: ../../../other/recipes/base\n{same}sources: {{ours: {{path: src}}}}")
    return base


def test_a_relative_path_starts_at_the_file_that_wrote_it(project, layered):
    project.build()
    assert (project.root / "out/demo/made").read_text() == "3 theirs ours\n"
    write(layered, {"src/word": "edited\n"})
    assert project.build()["reasons"] == ["source theirs changed"]
    shutil.rmtree(layered.parent)
    project.run("verify", "out/demo")


def test_an_image_context_has_every_file_and_no_credential(project, layered):
    with open(layered / "recipe.yaml", "a") as file:
        file.write("options: {api_token: hunter2hunter2}\n")
    project.write({"more.patch": diff("f", "3\n", "4\n")})
    context = emit(project, patches=[("app", str(project.root / "more.patch"))], env={"WORD": "${it} 'is'"})
    assert not [each for each in context.rglob("*") if each.is_file() and b"hunter2" in each.read_bytes()]
    (context / "settings/recipe-1.yaml").write_text((layered / "recipe.yaml").read_text())
    assert (context / f"host{project.root}/more.patch").is_file()
    shutil.rmtree(layered.parent)
    assert (build_from(context) / "made").read_text() == "4 theirs ours ${it} 'is'\n"


def test_show_says_where_each_entry_came_from(project, layered):
    shown = project.run("show", "demo", "--json").json
    base, own = str(layered / "recipe.yaml"), shown["file"]
    assert (shown["extends"], shown["defined_in"]["prepare"]) == ([base], [base, base, own, own])
    assert shown["defined_in"]["sources"] == {"app": base, "theirs": base, "file": base, "ours": own}


def test_patch_and_env_flags_are_keyed_and_recorded(project, layered):
    project.write({"a ${b}.patch": diff("f", "3\n", "4\n"), "next.patch": diff("f", "4\n", "5\n")})
    flags = ["--patch", "app=a ${b}.patch", "--patch", "app=next.patch", "--env", "WORD=${x}=y"]
    keys = [project.build(*flags)["key"]]
    kit = project.root / "out/demo"
    assert (kit / "made").read_text() == "5 theirs ours ${x}=y\n"
    manifest = json.loads((kit / "manifest.json").read_text())
    assert [each["name"] for each in manifest["patches"]][-2:] == ["a ${b}.patch", "next.patch"]
    assert manifest["verification"]["recipe"]["env"] == {"WORD": "$${x}=y"}
    assert project.run("why", "demo", "--json", *flags).json["action"] == "nothing"
    keys += [project.build(*flags[:4])["key"], project.build(*flags[4:])["key"]]
    assert len(set(keys)) == 3 and (kit / "made").read_text() == "3 theirs ours ${x}=y\n"


def test_a_failure_repeats_the_flags_in_its_commands(project):
    project.recipe("sources: {app: {path: app}}\nbuild: {run: 'false'}")
    project.write({"recipes/demo/app/f": "1\n", "p": diff("f", "1\n", "2\n")})
    error = project.run("build", "demo", "--env", "A=b c", "--patch", "app=p", status=1).stderr
    assert "kitbuild build demo --env 'A=b c' --patch app=p" in error
    assert project.run("shell", "demo", "--env", "A=b c", "-c", "echo $A").stdout == "b c\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--patch", "fix.patch"], "--patch takes NAME=VALUE"),
        (["--patch", "app=gone.patch"], "gone.patch is not a file"),
        (["--patch", "../x=recipes/demo/recipe.yaml"], "the command line: expected a relative path"),
        (["--env", "A B=1"], "the command line: expected a name"),
        (["--env", "HF_TOKEN=hunter2hunter2"], "it is a credential"),
    ],
)
def test_a_bad_flag_is_named(project, flags, message):
    project.recipe("")
    error = project.run("build", "demo", *flags, status=2).stderr
    assert message in error and "hunter2" not in error


def test_a_recipe_can_extend_the_shipped_one_with_its_name(project):
    project.recipe("extends: sgemm\nremove: {verify: speed}", "sgemm")
    run = project.run("show", "sgemm", "--json")
    assert run.json["extends"][-1] == str(catalog.SHIPPED / "recipes/sgemm/recipe.yaml")
    assert "speed" not in [each["name"] for each in run.json["plan"]["verify"]]
    assert project.run("lint", "--json").json["recipes"][0]["warnings"] == []


def test_new_extends_a_recipe_and_a_copy_keeps_what_it_extends(project, layered, tmp_path):
    assert "--extends" in project.run("new", "copy", "--from", "sgemm").stdout
    project.run("new", "child", "--extends", "recipes/demo")
    project.build(recipe="child")
    elsewhere = tmp_path / "deep/er"
    elsewhere.mkdir(parents=True)
    project.run("new", "copy", "--from", project.root / "recipes/demo", "-C", elsewhere)
    project.build("-C", elsewhere, recipe="copy")
    made = {(each / "made").read_text() for each in (project.root / "out/child", elsewhere / "out/copy")}
    assert made == {"3 theirs ours\n"}


@pytest.mark.parametrize(
    ("own", "value"),
    [
        ("{values: {a: replaced}}", "replaced"),
        ("{values: {b: added}}", "inherited"),
        ("{by: other, values: {}, default: new}", "new"),
        ("text", "text"),
    ],
)
def test_a_table_is_merged_unless_it_names_its_variable(project, own, value):
    base = "options: {pick: a, other: a}\nvariables: {v: {by: pick, values: {a: inherited}}}"
    project.recipe(base, "base")
    project.recipe(f"extends: base\nvariables: {{v: {own}}}\nenv: {{V: '${{v}}'}}")
    assert project.run("show", "demo", "--json").json["plan"]["env"] == {"V": value}


def test_a_new_option_goes_before_the_next_inherited_one_that_is_named(project):
    project.recipe("options: {a: 1, b: 1, c: 1}", "base")
    project.recipe("extends: base\noptions: {c: 2, x: 1, y: 1, b: {}, z: 1}")
    options = project.run("show", "demo", "--json").json["options"]
    assert [f"{name}{each['value']}" for name, each in options.items()] == [
        "a1",
        "x1",
        "y1",
        "b1",
        "c2",
        "z1",
    ]
