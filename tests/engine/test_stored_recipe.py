"""A kit that passed its build passes `verify`, with the same recipe and choices."""

import shutil
from pathlib import Path

from kitbuild.kit.kit import Kit
from tests.support import write

MAKES = "build: [{run: touch $OUT/file}]\n"


def test_names_that_look_secret_keep_their_values_outside_options(project):
    project.recipe(f"""{MAKES}
options: {{stop_token: {{default: a, choices: [a, b]}}}}
variables: {{pad_token: "0"}}
env: {{EOS_TOKEN: end}}
verify:
  - run: echo "$EOS_TOKEN $pad_token $stop_token 12.5 ms"
    expect: ^end 0 b
    figures: {{ms_per_token: "([0-9.]+) ms"}}
""")
    [check] = project.run("verify", project.build("-o", "stop_token=b")["kit"], "--json").json["checks"]
    assert check["figures"] == {"ms_per_token": 12.5}


def test_names_that_look_secret_keep_their_values_in_reports(project):
    project.recipe(f"""{MAKES}
options: {{stop_token: {{default: stop-here, choices: [stop-here]}}}}
verify:
  - {{run: echo $EOS_TOKEN 1, env: {{EOS_TOKEN: end-of-text}}, expect: .+, figures: {{ms_per_token: (1)}}}}
""")
    built, shown = project.build(), project.run("show", "demo", "--json").json
    assert built["checks"][0]["summary"] == "end-of-text 1"
    assert shown["plan"]["verify"][0]["env"] == {"EOS_TOKEN": "end-of-text"}
    assert "***" not in f"{built}{shown}" + Path(built["kit"], "manifest.json").read_text()


def test_a_stored_check_keeps_its_test_data_and_its_references(project):
    project.recipe("""
        options: {token: {}}
        env: {INDEX: "http://me:${token}@host/?key=${token}"}
        build: [{run: touch $OUT/file}]
        verify:
          - {run: 'echo "http://a:test-data@host/?key=sample"', expect: 'http://a:test-data@host/\\?key=sample'}
          - {run: 'test "$INDEX" = "http://me:$token@host/?key=$token"; echo $INDEX', expect: "me:${token}@"}
    """)
    kit = project.build("-o", "token=hunter2")["kit"]
    assert "hunter2" not in Path(kit, "manifest.json").read_text()
    project.run("verify", kit, "-o", "token=hunter2")


def test_secret_options_stay_out_of_the_manifest_and_verify_asks_for_them(project):
    project.recipe(f"""{MAKES}
options: {{api_key: {{default: hunter2-default}}, token: hunter2-short, password: {{}}}}
verify: [{{run: 'test "${{#password}}" = 13'}}]
""")
    kit = project.build("-o", "password=hunter2-given")["kit"]
    assert "hunter2" not in Path(kit, "manifest.json").read_text()
    assert "option password; give it with -o" in project.run("verify", kit, status=6).stderr
    project.run("verify", kit, "-o", "password=hunter2-given")


def test_a_script_beside_the_recipe_travels_with_the_kit(project, tmp_path):
    host_script = write(tmp_path, {"vendor.sh": "export THEIRS=1\n"}) / "vendor.sh"
    project.write({"recipes/demo/setup/env.sh": 'export OURS="$1"\n'})
    project.recipe(f"""{MAKES}
activate: [{{script: setup/env.sh, args: 天}}, {host_script}]
verify: [{{run: echo "$OURS $THEIRS", expect: ^天 1}}]
""")
    kit = project.build()["kit"]
    shutil.rmtree(project.root / "recipes")
    project.run("verify", kit)
    host_script.unlink()
    assert f"{host_script} could not be sourced" in project.run("verify", kit, status=6).stderr


def test_verify_keeps_the_installation_that_the_build_found(project, tmp_path):
    write(tmp_path, {"second/lib/name": "second", "third/lib/name": "third"})
    project.recipe(f"""{MAKES}
options:
  root: {{find: [{tmp_path}/first, {tmp_path}/second]}}
  lib: {{find: "${{root}}/lib"}}
verify: [{{run: cat "$lib/name", expect: .+}}]
""")
    kit = project.build()["kit"]

    def used(*args):
        return project.run("verify", kit, "--json", *args).json["checks"][0]["summary"]

    write(tmp_path, {"first/lib/name": "first"})
    assert (used(), used("-o", f"root={tmp_path}/third")) == ("second", "third")
    shutil.rmtree(tmp_path / "second")
    assert used() == "first"


def test_a_figure_that_release_0_1_0_masked_is_skipped(project):
    project.recipe("""
        build: [{run: touch $OUT/f}]
        verify: {run: echo 3 4, figures: {ms_per_token: (3), speed: (4)}}
    """)
    kit = Kit.open(Path(project.build()["kit"]))
    kit.manifest.verification.recipe["verify"]["figures"]["ms_per_token"] = "***"
    kit.write_documents()
    done = project.run("verify", kit.path, "--json")
    assert done.json["checks"][0]["figures"] == {"speed": 4}
    assert "a figure was skipped" in done.stderr


def test_a_failed_check_names_the_option_whose_path_is_missing(project, tmp_path):
    project.recipe(f"""
        options: {{v: {{find: [{tmp_path}]}}}}
        build: [{{run: touch $OUT/f}}]
        verify: {{run: test -d $v}}
    """)
    error = project.run("verify", project.build()["kit"], "-o", "v=/nope", "--json", status=6).json["error"]
    assert "option v was not found at /nope" in error["hint"]
