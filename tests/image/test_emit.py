"""`--emit`, which needs no engine. test_containers.py builds such contexts."""

import json
import os
import re
import shutil
import tarfile

import pytest

from kitbuild.commands.image import ImageOptions, from_kit
from kitbuild.commands.image.spec import KUNPENG_BASE, OTHER_BASE
from kitbuild.core.errors import HostError, RecipeError, SourceError, UsageError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from kitbuild.kit.manifest import describe_files
from kitbuild.recipe import catalog
from tests.support import ROOT, commit, diff, write
from tests.support.images import AWKWARD, build_command, build_from, containerfile, emit, kit_of, stage


@pytest.mark.parametrize("recipe", catalog.recipes(ROOT))
def test_a_shipped_recipe_is_emitted_on_a_host_with_no_programs(project, monkeypatch, recipe):
    monkeypatch.setenv("PATH", "")
    context = emit(project, recipe)
    assert re.search(rf"kitbuild build {recipe} (--use \S+ )*--locked", build_command(context))
    assert (context / f"project/recipes/{recipe}/recipe.yaml").is_file()
    assert os.listdir(project.root) == ["context"]


def test_kunpeng_builds_are_native_on_openeuler(project):
    warnings = []
    text = containerfile(emit(project, "eigen-kblas", warnings=warnings))
    assert f"ARG BASE={KUNPENG_BASE}\n" in text
    assert '"$(uname -m)" = aarch64' in text
    assert "aarch64-linux-gnu" not in text and "qemu" not in text
    assert "without --rpms, the base image must have /usr/local/kml/include/kblas.h" in "".join(warnings)
    assert f"ARG BASE={OTHER_BASE}\n" in containerfile(
        emit(project, "eigen-kblas", options={"blas": "openblas"})
    )
    with pytest.raises(UsageError, match="is for aarch64, not x86_64"):
        emit(project, "eigen-kblas", target="x86_64")


def test_the_base_comes_from_the_flag_then_the_recipe(project):
    project.recipe("image: {base: example.org/own:1}")
    assert "ARG BASE=example.org/own:1\n" in containerfile(emit(project))
    assert "ARG BASE=other:2\n" in containerfile(emit(project, order={"base": "other:2"}))


def test_each_stage_gets_its_own_packages(project):
    project.recipe("""
        requires:
          - {tool: swig, dnf: swig-dnf, apt: swig-apt}
          - {library: libz.so.1, runtime: true, dnf: zlib, apt: zlib1g}
          - {tool: taskset, for: verify, dnf: util-linux, apt: util-linux}
          - {tool: other, dnf: inactive, apt: inactive, when: {ARCH: aarch64}}
        build:
          - cmake: {source: app}
    """)
    context = emit(project, target="x86_64")
    builder, system = (stage(context, name).split() for name in ("builder", "system"))
    assert {"swig-dnf", "swig-apt", "cmake", "ninja-build", "zlib", "zlib1g", "util-linux"} <= {*builder}
    assert {"zlib", "zlib1g"} <= {*system} and not {"swig-apt", "gcc", "python3", "util-linux"} & {*system}
    assert "inactive" not in containerfile(context)


def test_a_context_builds_after_all_that_it_was_made_from_is_gone(project, tmp_path):
    outside = write(tmp_path / "far away", {"tree/far.txt": "far\n", "packed/top/archived.txt": "archived\n"})
    with tarfile.open(outside / "up.tar.gz", "w:gz") as archive:
        archive.add(outside / "packed/top", "top")
    commit(outside / "repo", {"git.txt": "git\n"}, tag="v1")
    commit(outside / "repo", {"git.txt": "moved on\n"})
    project.write(
        {
            "recipes/demo/src/a.txt": "one\n",
            "recipes/demo/src/run.sh": "#!/bin/sh\necho script\n",
            "recipes/demo/beside.patch": diff("a.txt", "two\n", "three\n"),
            "recipes/demo/unnamed.txt": "private",
            "recipes/sibling/shared.txt": "sibling\n",
            "patches/mine/series": "sub/1.patch\n",
            "patches/mine/sub/1.patch": diff("a.txt", "one\n", "two\n"),
            "top.patch": diff("a.txt", "three\n", "four\n"),
            "top/top.txt": "top\n",
        }
    )
    project.recipe(f"""
        options: {{word: plain}}
        sources:
          app: {{path: src}}
          again: {{path: src/a.txt}}
          sibling: {{path: ../sibling/shared.txt}}
          top: {{path: ../../top}}
          far: {{path: "{outside}/tree"}}
          local: {{git: "{outside}/repo", ref: v1}}
          replaced: {{git: "https://example.invalid/never.git"}}
        prepare:
          - {{series: mine, in: app}}
          - {{patch: beside.patch, in: app}}
          - {{patch: top.patch, in: app}}
        build:
          - run: (cat */*.txt; app/run.sh; printf %s "$word") > all
        artifacts: [{{copy: all}}]
    """)
    word = f"{AWKWARD}\nRUN false\n"
    request = {"options": {"word": word}, "sources": {"replaced": str(outside / "up.tar.gz")}}
    context = emit(project, to=tmp_path / "context", **request)
    shutil.rmtree(project.root)
    shutil.rmtree(outside)
    assert not list(context.rglob("unnamed.txt"))
    assert "\nRUN false" not in containerfile(context)
    assert "--locked" in build_command(context)
    expected = "one four far git archived sibling top script".replace(" ", "\n") + f"\n{word}"
    assert (build_from(context) / "all").read_text("utf-8") == expected


def test_host_files_travel_unless_a_package_installed_them(project, tmp_path):
    own = write(tmp_path / "own", {"sdk/x.h": "x", "extra/y.h": "y", "extra/y.c": "not copied"})
    project.recipe(f"""
        options: {{sdk: {{find: [/opt/sdk]}}}}
        requires: [{{file: "${{sdk}}/x.h"}}]
        sources: {{system: {{path: /usr/include}}}}
        prepare: [{{copy: "{own}/extra/*.h"}}, {{copy: /usr/include/stdio.h}}]
    """)
    context = emit(project, options={"sdk": str(own / "sdk")})
    assert {f"/{name}" for name in describe_files(context / "host")} == {f"{own}/sdk/x.h", f"{own}/extra/y.h"}
    assert not (context / "inputs").exists()


def test_the_lock_travels_and_a_missing_pin_is_named(project):
    project.recipe("sources: {app: {git: 'https://example.invalid/app.git', ref: v1}}")
    warnings = []
    assert build_command(emit(project, warnings=warnings)).startswith("kitbuild lock demo && kitbuild build")
    assert "no pin for source app" in warnings[0]
    with pytest.raises(SourceError, match="no pin for source app"):
        emit(project, locked=True)

    request = {"git": "https://example.invalid/app.git", "ref": "v1"}
    pins = {"app": [{"request": request, "pin": {"commit": "a" * 40}, "definition": ""}]}
    project.write(
        {"kitbuild.lock": "\ufeff" + json.dumps({"format": 1, "recipes": {"demo": pins, "b": pins}})}
    )
    context = emit(project, locked=True)
    assert build_command(context).startswith("kitbuild build demo --locked")
    assert json.loads((context / "project/kitbuild.lock").read_text())["recipes"] == {"demo": pins}
    assert f"org.opencontainers.image.revision='{'a' * 40}'" in containerfile(context)


def test_a_credential_stays_out_of_the_context(project, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter22@example.invalid/simple")
    project.recipe("""
        options: {api_token: none, mirror: none}
        build: [{run: 'echo "$api_token $mirror" > given'}]
        artifacts: [{copy: given}]
    """)
    context = emit(
        project, options={"api_token": "hunter22", "mirror": "https://me:hunter22@example.invalid"}
    )
    assert not [file for file in context.rglob("*") if file.is_file() and b"hunter22" in file.read_bytes()]
    write(context, {"settings/option-api_token": "one two", "settings/option-mirror": "three"})
    assert (build_from(context) / "given").read_text() == "one two three\n"


def test_only_an_untouched_context_is_replaced(starter):
    before = describe_files(emit(starter))
    assert describe_files(emit(starter)) == before
    assert "answer=7" in containerfile(emit(starter, options={"answer": "7"}))
    starter.write({"context/settings/ca.crt": "mine", "notes/a.txt": "mine", "file": "mine"})
    for directory, problem in {
        "context": "was changed",
        "notes": "is not empty",
        "file/x": "not a directory",
    }.items():
        present = describe_files(starter.root)
        with pytest.raises(UsageError, match=problem):
            emit(starter, to=directory)
        assert describe_files(starter.root) == present


def test_a_context_inside_a_path_source_does_not_hold_itself(project):
    project.write({"recipe.yaml": "format: 1\nname: demo\nsources: {app: {path: .}}", "a.c": ""})
    first = describe_files(emit(project, "recipe.yaml"))
    assert describe_files(emit(project, "recipe.yaml")) == first
    assert sorted(os.listdir(project.root / "context/project/recipes/demo")) == ["a.c", "recipe.yaml"]


@pytest.mark.parametrize(
    ("order", "problem"),
    [
        ({}, "no output was requested"),
        ({"tag": "Upper:1"}, "not a valid image name"),
        ({"tag": ""}, "not a valid image name"),
        ({"tag": "a", "base": "b\nRUN false"}, "not a valid image name"),
        ({"tag": "a", "base": "--privileged"}, "not a valid image name"),
        ({"push": True}, "--push needs --tag"),
        ({"tag": "team/a:1", "push": True}, "names no registry"),
        ({"tag": "a", "engine": "podmen"}, "--engine: 'podmen' is not a valid"),
        ({"tag": "a", "pull": "sometimes"}, "--pull: 'sometimes' is not a valid"),
        ({"tag": "a", "rpms": ROOT / "docs"}, "contains no .rpm file"),
        ({"tag": "a", "rpms": ROOT / "LICENSE"}, "is not a directory"),
        ({"oci": ROOT / "LICENSE"}, "is not an OCI archive"),
        ({"oci": ROOT / "LICENSE/a.tar"}, "cannot write"),
    ],
)
def test_a_bad_order_is_refused(order, problem):
    with pytest.raises(UsageError, match=problem):
        ImageOptions(**order)


@pytest.mark.parametrize("text", ["requires: [{tool: a, apt: 'b; false'}]", "image: {base: 'a b'}"])
def test_a_name_that_is_none_is_refused(project, text):
    project.recipe(text)
    with pytest.raises((RecipeError, UsageError), match=r"is not a valid (package|image) name"):
        emit(project)
    assert not (project.root / "context").exists()


def test_a_kit_is_packed_only_when_it_is_what_was_asked_for(starter, tmp_path, monkeypatch):
    kit, order = kit_of(starter), ImageOptions(emit=tmp_path / "context")
    from_kit(kit, order, Reporter(), Request("demo", starter.root, {"answer": "42"}))
    assert (order.emit / "kit/lib/libanswer.so").is_file() and not (order.emit / "kit/tests").exists()
    assert "AS builder" not in containerfile(order.emit)
    for request, problem in [
        (Request("demo", starter.root, {"answer": "7"}), "the option answer of this kit is 42, not 7"),
        (Request("sgemm", starter.root), "the recipe of this kit is demo, not sgemm"),
        (Request("", refs={"app": "v2"}), "cannot be used with --kit"),
    ]:
        with pytest.raises(UsageError, match=problem):
            from_kit(kit, order, Reporter(), request)
    with pytest.raises(UsageError, match="inside the kit"):
        from_kit(kit, ImageOptions(emit=kit / "context"), Reporter())
    with monkeypatch.context() as changed, pytest.raises(HostError, match="no podman or docker"):
        changed.setenv("PATH", "")
        from_kit(kit, ImageOptions(tag="a", base="localhost/a"), Reporter())
    write(kit, {"lib/libanswer.so": "other"})
    with pytest.raises(VerifyError, match=r"libanswer\.so \(changed\)"):
        from_kit(kit, order, Reporter())


def test_an_incremental_kit_is_refused(project):
    project.recipe("""
        incremental: true
        sources: {app: {path: src}}
        build: [{run: cp app/a b}]
        artifacts: [{copy: b}]
    """)
    for content in ("one", "two"):
        project.write({"recipes/demo/src/a": content})
        kit = kit_of(project)
    with pytest.raises(UsageError, match="built incrementally"):
        from_kit(kit, ImageOptions(emit=project.root / "context"), Reporter())


def test_the_command(starter):
    report = starter.run("image", "demo", "--emit", "a b", "--base", "own:1", "--json").json
    assert (report["context"], report["base"]) == (str(starter.root / "a b"), "own:1")
    assert "no recipe or kit" in starter.run("image", "--emit", "c", status=2).stderr
