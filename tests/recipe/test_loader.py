import json
import random

import jsonschema
import pytest
import yaml

from kitbuild.core.errors import KitbuildError, RecipeError
from kitbuild.recipe import catalog, loader
from kitbuild.recipe.model import Recipe
from kitbuild.recipe.plan import resolve
from kitbuild.recipe.schema import schema
from kitbuild.recipe.variables import bind, for_display
from tests.support import ROOT

HEAD = "format: 1\nname: demo\n"
SHIPPED = [*catalog.recipes(ROOT).values(), ROOT / "kitbuild/recipe/starter/recipe.yaml"]


@pytest.fixture
def plan(tmp_path):
    def make(text, **given):
        file = tmp_path / "recipe.yaml"
        file.write_bytes(text if isinstance(text, bytes) else (HEAD + text).encode())
        return resolve(loader.load(file), given, arch="aarch64", host_arch="x86_64")

    return make


def test_scalars_stay_as_written(plan):
    recipe = plan(
        "version: 1.10\nenv: {on: off, A: 0123456, B: no, C: ~, D: null, E: 1e3, F: 2025-01-02, G: }"
    ).recipe
    assert recipe.version == "1.10"
    assert recipe.env == dict(
        zip(["on", *"ABCDEFG"], ["off", "0123456", "no", "~", "null", "1e3", "2025-01-02", ""])
    )


def test_fields_give_the_type_after_substitution(plan):
    text = "options: {t: 1.5h, on: on}\nincremental: ${on}\nbuild: [{run: x, timeout: '${t}'}]\nartifacts:\n"
    recipe = plan(text).recipe
    assert (recipe.incremental, recipe.build[0].timeout, recipe.artifacts) == (True, 5400, [])


def test_merge_keys_and_overrides(plan):
    steps = plan("build:\n- &a {run: one, in: x}\n- {<<: *a, run: two}\n").recipe.build
    assert [(step.run, step.directory) for step in steps] == [("one", "x"), ("two", "x")]


@pytest.mark.parametrize(
    "save", [lambda b: b.replace(b"\n", b"\r\n"), lambda b: b"\xef\xbb\xbf" + b, bytes.rstrip]
)
def test_a_file_as_editors_save_it(plan, save):
    clean = (
        HEAD + "summary: 鲲鹏 # 注释\nbuild:\n  - run: |\n      echo 一\n      echo 二\nversion: 1\n"
    ).encode()
    assert plan(save(clean)).recipe == plan(clean).recipe
    assert plan(save(clean)).recipe.build[0].run == "echo 一\necho 二\n"


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("sorces: {}", 3, "unknown key 'sorces' Did you mean 'sources'"),
        ("build:\n- rnu: x", 4, "Did you mean 'run'"),
        ("build:\n- cmake:\n    source: a\n    target: b", 6, "Did you mean 'targets'"),
        ("build:\n- {name: a}", 4, "has no kind"),
        ("build:\n- {run: a, define: {}}", 4, "both 'run' and 'define'"),
        ("build:\n- cmake: {}", 4, "'source' is missing"),
        ("build:\n- make", 4, "expected keys and values"),
        ("env: {A: 1}\nenv: {B: 2}", 4, "duplicate key 'env', first given on line 3"),
        ("summary: !!python/name:os.system", 3, "tags are not allowed"),
        ("summary: *x", 3, "unknown alias"),
        ("summary: [a]", 3, "expected one value"),
        ('summary: "a\\0"', 3, "NUL"),
        ("---\nname: b", 4, "second YAML document"),
        ("env:\n\tA: 1", 4, "not tabs"),
        ("summary：全角\nversion: 1", 3, "full-width"),
        ("env: {A: ${B}}", 3, "in quotes"),
        ("options: {blas: a}\nbuild:\n- {run: x, when: {blas: b}, in: '${bals}'}", 5, "Did you mean 'blas'"),
        (
            "options: {a: {choices: [on, off], default: on}}\nbuild:\n- {run: x, when: {a: of}}",
            5,
            "never 'of'",
        ),
        ("options: {blas: a}\nbuild:\n- {run: x, unless: {bals: b}}", 5, "Did you mean 'blas'"),
        ("options: {a: {choices: [x], default: y}}", 3, "not among the choices"),
        ("options: {a: {find: [x], default: y}}", 3, "cannot have 'default'"),
        ("options: {WORK: x}", 3, "built-in"),
        ("options: {CFLAGS: -O3}", 3, "built-in"),
        ("summary:\xa0a\nversion: 1", 3, "special space"),
        ("```", 3, "code fence"),
        ("options: {my-name: x}", 3, "a name like my_name"),
        ("options: {a: x}\nvariables: {a: y}", 4, "already defined on line 3"),
        ("options:\n  a: ${b}\n  b: ${a}", 4, "a -> b -> a"),
        ("options: {a: {default: x, choices: {x: {}, y: {v: 1}}}}\nsummary: ${v}", 4, "no value with a=x"),
        ("summary: ${oops", 3, "never closed"),
        ("verify: [{run: x, env: {A: '${WORK}'}}]", 3, "Checks see only the kit"),
        ("sources: {a: {path: '${JOBS}'}}", 3, "cannot be used under 'sources'"),
        ("sources: {../a: {path: x}}", 3, "a name of letters"),
        ("sources: {a: {url: x, sha256: abc}}", 3, "64 hexadecimal"),
        ("verify: [{run: x, expect: '('}]", 3, "regular expression"),
        ("build: [{run: x, timeout: soon}]", 3, "90s, 15m or 2h"),
        ("prepare: [{patch: x, fuzz: -1}]", 3, "whole number"),
        ("requires: [{tool: x, version: 'newer than 3'}]", 3, ">=3.22"),
        ("incremental: maybe", 3, "true or false"),
        ("summary: " + "[" * 50 + "]" * 50, 3, "nested more than"),
        ("summary: " + "[" * 100_000, 3, "nest"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            18,
            "aliases",
        ),
        (
            "summary: ${v40}\nvariables:\n  v0: x\n"
            + "".join(f"  v{n + 1}: ${{v{n}}}${{v{n}}}\n" for n in range(40)),
            26,
            "1 MiB",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_have_a_line_and_a_cause(plan, text, line, says):
    with pytest.raises(RecipeError) as caught:
        plan(text)
    assert says in f"{caught.value.message} {caught.value.hint}"
    assert f"recipe.yaml:{line}: " in caught.value.message


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "'format' is missing"),
        (b"format: 2\nname: x\nnovel: 1", "upgrade kitbuild"),
        ((HEAD + "summary: 中文").encode("gbk"), "recipe.yaml:3: is not UTF-8"),
        (HEAD.encode("utf-16"), "Save the file as UTF-8"),
        (HEAD.encode() + b"#" * 2**20, "larger than 1 MiB"),
    ],
    ids=range(5),
)
def test_files_that_are_no_recipe(plan, content, says):
    with pytest.raises(RecipeError) as caught:
        plan(content)
    assert says in f"{caught.value.message} {caught.value.hint}"


def test_choices_carry_variables_and_when_selects(plan):
    text = """
options:
  blas: {default: kblas, choices: {kblas: {link: '-l${blas}'}, openblas: {link: '', extra: 1}}}
build:
  - {run: 'echo $link ${extra:-}', env: {A: '$${link} ${link} ${ARCH} ${WORK}'}}
  - {cmake: {source: s, targets: ['${link}', all]}, when: {blas: [openblas], HOST_ARCH: x86_64}}
"""
    first = plan(text)
    [step] = first.recipe.build
    assert bind(step.env, {"WORK": "/w"}) == {"A": "${link} -lkblas aarch64 /w"}
    assert (step.run, first.variables_of(step)) == ("echo $link ${extra:-}", {"link": "-lkblas"})
    assert plan(text, blas="openblas").recipe.build[1].cmake.targets == ["all"]


@pytest.mark.parametrize(
    ("given", "active"),
    [
        ({}, ["always"]),
        ({"lib": "/x"}, ["given", "both", "always"]),
        ({"lib": "/x", "a": "2"}, ["given", "always"]),
    ],
)
def test_unless_leaves_out_what_it_matches(plan, given, active):
    text = """
options: {lib: "", a: 1}
build:
  - {run: given, unless: {lib: ""}}
  - {run: both, when: {a: 1}, unless: {lib: "", a: 1}}
  - {run: always, unless: {}}
"""
    assert [step.run for step in plan(text, **given).recipe.build] == active


def test_find_takes_the_first_that_exists_and_only_when_used(plan, tmp_path):
    text = f"options:\n  use: no\n  lib: {{find: [{tmp_path}/a, {tmp_path}/b*, {tmp_path}/c]}}\n"
    text += "build: [{run: echo $lib, when: {use: yes}}]"
    assert (plan(text).missing_paths, "lib" in plan(text).options) == ([], False)
    assert [each.option for each in plan(text, use="yes").missing_paths] == ["lib"]
    for name in ("c", "b1"):
        (tmp_path / name).mkdir()
        assert plan(text, use="yes").options["lib"] == str(tmp_path / name)


@pytest.mark.parametrize(
    ("given", "says"), [({"bals": "x"}, "'blas'"), ({"blas": "kbals"}, "'kblas'"), ({}, "-o blas=VALUE")]
)
def test_bad_options(plan, given, says):
    with pytest.raises(KitbuildError) as caught:
        plan("options: {blas: {choices: [kblas, none]}}\nsummary: ${blas}", **given)
    assert (caught.value.exit_code, says in caught.value.hint) == (2, True)


@pytest.mark.parametrize("seed", range(4))
def test_substitution_joins_literals_and_values_and_reads_no_value_again(plan, seed):
    rng = random.Random(seed)
    for _ in range(50):
        values = {name: "".join(rng.choices(["$", "{", "}", "${a}", "\\1", "中", "'"], k=4)) for name in "ab"}
        parts = rng.choices(
            [("${a}", values["a"]), ("${b}", values["b"]), ("$${", "${"), ("$x", "$x"), ("}", "}")], k=6
        )
        template = json.dumps("".join(written for written, _ in parts))
        assert plan(f"options: {{a: x, b: y}}\nsummary: {template}", **values).recipe.summary == "".join(
            meant for _, meant in parts
        )


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.parent.name)
def test_a_mangled_recipe_loads_or_is_refused_and_never_crashes(plan, file):
    rng, original, refused = random.Random(file.parent.name), file.read_bytes(), 0
    for _ in range(40):
        lines = original.splitlines(keepends=True)
        at = rng.randrange(len(lines))
        cut = rng.randrange(len(lines[at]))
        insert = rng.choice(
            [b"[", b"{", b": ", b"- ", b"${", b"&a ", b"*a", b"\n", b"\xff", b"'", b"\t", b"<<: "]
        )
        lines[at] = rng.choice(
            [b"", lines[at] * 2, lines[at][:cut] + b"\n", lines[at][:cut] + insert + lines[at][cut:]]
        )
        try:
            for_display(plan(b"".join(lines)).recipe)
        except KitbuildError as error:
            refused += 1
            assert (error.exit_code, bool(error.hint)) == (2, True)
    assert 0 < refused < 40


@pytest.mark.parametrize("seed", range(4))
def test_keys_ignore_layout_and_see_every_value(plan, seed):
    from kitbuild.engine.keys import command_key

    def key(step, flow):
        made = plan(
            yaml.safe_dump({"build": [step]}, sort_keys=False, default_flow_style=False).replace(
                "build:", "build:" + flow
            )
        )
        return command_key(made, made.recipe.build[0])

    rng = random.Random(seed)
    seen = {}
    for _ in range(60):
        step = {
            "run": rng.choice(["a", "a b", "1.0", "1.00"]),
            "in": rng.choice("xy"),
            "env": {rng.choice("AB"): rng.choice("12")},
        }
        items = [*step.items(), ("name", f"n{rng.random()}"), ("timeout", rng.randint(1, 99))]
        rng.shuffle(items)
        seen.setdefault(json.dumps(step), set()).add(key(dict(items), rng.choice(["", " # note"])))
    assert all(len(keys) == 1 for keys in seen.values())
    assert len(set.union(*seen.values())) == len(seen)


def test_the_schema_accepts_the_shipped_recipes_and_refuses_mistakes():
    jsonschema.Draft202012Validator.check_schema(schema(Recipe))
    validator = jsonschema.Draft202012Validator(schema(Recipe))
    for file in SHIPPED:
        validator.validate(yaml.safe_load(file.read_bytes()))
    for mistake in ("sorces: {}", "build: [{rnu: x}]", "build: [{cmake: {}}]", "incremental: maybe"):
        assert not validator.is_valid(yaml.safe_load(HEAD + mistake))


@pytest.mark.parametrize(
    "change",
    ["sources: {a: {ref: v2}}", "needs: {a: {options: {b: c}}}", "variables: {a: {values: {b: c}}}"],
)
def test_the_schema_accepts_a_partial_entry_only_with_extends(change):
    validator = jsonschema.Draft202012Validator(schema(Recipe))
    validator.validate(yaml.safe_load(f"{HEAD}extends: other\n{change}"))
    assert not validator.is_valid(yaml.safe_load(HEAD + change))
    assert not validator.is_valid(yaml.safe_load(HEAD + "extends: other\nbuild: [{cmake: {}}]"))


@pytest.mark.parametrize(
    ("table", "given", "value"),
    [
        ("{by: ARCH, values: {aarch64: arm, x86_64: intel}}", {}, "arm"),
        ("{by: HOST_ARCH, values: {aarch64: arm, x86_64: 'intel ${size}'}}", {}, "intel small"),
        ("{by: size, values: {large: '${required}'}, default: ''}", {}, ""),
        ("{by: size, values: {large: '${required}'}, default: ''}", {"size": "large", "required": "9"}, "9"),
        ("{by: ARCH, values: {aarch64: arm, x86_64: intel}, former_option: old}", {}, "arm"),
        ("{by: ARCH, values: {aarch64: arm, x86_64: intel}, former_option: old}", {"old": "x86_64"}, "intel"),
    ],
)
def test_a_table_picks_its_row(plan, table, given, value):
    text = f"options: {{size: small, required: {{}}}}\nvariables: {{v: {table}}}\nenv: {{V: '${{v}}'}}\n"
    made = plan(text + "build: {run: echo $v}", **given)
    assert made.recipe.env == {"V": value}
    assert made.variables_of(made.recipe.build[0]) == {"v": value}
    assert given.keys() <= made.build_options.keys()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("{by: ARHC, values: {}}", "unknown variable 'ARHC'"),
        ("{by: JOBS, values: {}}", "unknown variable 'JOBS'"),
        ("{by: ARCH, values: {arm64: a}}", "'ARCH' is never 'arm64'"),
        ("{by: ARCH, values: {x86_64: '${typo}'}, default: a}", "unknown variable 'typo'"),
        ("{by: ARCH, values: {x86_64: a}}", "'v' has no value with ARCH=aarch64"),
        ("{by: v, values: {a: a}}", "circular"),
        ("{values: {a: a}}", "the key 'by' is missing"),
    ],
)
def test_a_wrong_table_is_named(plan, table, message):
    with pytest.raises(RecipeError, match=f"recipe.yaml:[34]: .*{message}"):
        plan(f"variables: {{v: {table}}}\nenv: {{V: '${{v}}'}}")


@pytest.mark.parametrize("fast", ["on", "off"])
def test_an_argument_a_setting_and_a_call_have_their_own_conditions(plan, fast):
    text = """
options: {fast: on}
build:
  - cmake: {source: a, defines: {A: 1, B: {value: 2, when: {fast: on}}, C: {value: 3, unless: {fast: on}}}}
  - bazel: {targets: a, args: [-a, {value: "-b${fast}", when: {fast: on}}]}
verify: {run: a, calls: {function: f, library: l, when: {fast: on}}}
"""
    jsonschema.validate(yaml.load(HEAD + text, yaml.BaseLoader), schema(Recipe))
    recipe = plan(text, fast=fast).recipe
    found = recipe.build[0].cmake.defines, recipe.build[1].bazel.args, len(recipe.verify[0].calls)
    expected = {"on": ({"A": "1", "B": "2"}, ["-a", "-bon"], 1), "off": ({"A": "1", "C": "3"}, ["-a"], 0)}
    assert found == expected[fast]
