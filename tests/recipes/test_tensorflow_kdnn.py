"""Rehearsals with the real Bazel: TensorFlow, the BoostKit patch, KDNN and KML are miniatures."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import kitbuild
from kitbuild.recipe import loader, plan
from tests.support import ROOT, blas_stand_ins, conda_prefix, miniatures, real_tensorflow, write
from tests.support.blas_stand_ins.builds import (
    checks_of,
    copy_of_recipe,
    failed,
    files_of,
    missing,
    options,
    output_of,
)
from tests.support.miniatures import KERNEL, TSL, edit, waive
from tests.support.source_harness import rpm, zipped
from tests.support.tensorflow_rehearsal import PYTHON, RECIPE, Rehearsal


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    return Rehearsal(tmp_path_factory.mktemp("tensorflow-kdnn"))


@pytest.fixture(scope="module")
def built(rehearsal):
    return rehearsal.build()


def log_of_failed_check(report):
    assert list(failed(report)) == ["wheel"]
    return Path(report["error"]["log"]).read_text()


@pytest.mark.skipif(
    any(map(os.path.exists, ["/usr/local/kdnn", "/usr/local/kml"])), reason="this host has them"
)
def test_a_host_without_the_vendors_parts_is_told_all_of_them(project, tmp_path):
    lacking = missing(project.build("-o", "contraction=kblas", recipe=RECIPE, status=3))
    for text in ("boostcore-kdnn", "gitcode.com/boostkit/boostsra", "kdnn.hpp", "libkdnn.a", "Install KML"):
        assert text in lacking
    assert not (tmp_path / "cache/git").exists()


def test_a_cross_build_is_refused():
    loaded = loader.load(ROOT / "recipes" / RECIPE / "recipe.yaml")
    for host, wanted in {"aarch64": [["aarch64"]], "x86_64": [["aarch64"], ["x86_64"]]}.items():
        recipe = plan.resolve(loaded, {}, arch="aarch64", host_arch=host).recipe
        assert [need.arch for need in recipe.requires if need.kind == "arch"] == wanted


@pytest.mark.parametrize(
    ("version", "ok"), [("6.5.0", True), ("6.1.0", True), ("6.3.2", False), ("7.4.1", False)]
)
def test_the_hosts_bazel_must_be_one_that_links_tensorflow(project, tmp_path, version, ok):
    write(tmp_path, {"bin/bazel": f"#!/bin/sh\necho bazel {version}\n"})
    chosen, env = options(bazel="host", kdnn=tmp_path), {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert ("bazel >=" not in missing(project.build(*chosen, recipe=RECIPE, status=3, env=env))) == ok


@pytest.mark.parametrize(("patchset", "other"), [("guide", "maintained"), ("maintained", "guide")])
def test_doctor_names_the_patch_set_that_suits_this_kdnn(project, tmp_path, patchset, other):
    kdnn = miniatures.kdnn(tmp_path / "my kdnn", patchset)

    def verdict(chosen):
        report = kitbuild.doctor(
            RECIPE, project=project.root, options={"kdnn": str(kdnn), "patchset": chosen}
        )
        return next(each for each in report["requirements"] if "KDNN that suits" in each["wanted"])

    assert verdict(patchset)["status"] == "ok"
    wrong = verdict(other)
    assert wrong["status"] == "missing" and f"-o patchset={patchset}" in wrong["hint"]
    assert "does not override" in wrong["found"]


@pytest.mark.parametrize(
    ("patchset", "header", "old", "new", "wanted"),
    [
        ("guide", "kdnn.hpp", "class PostOps;", "", "a KDNN with post-operations"),
        ("maintained", "service/kdnn_threading.hpp", "};", "virtual int More() = 0; };", "a KDNN that suits"),
    ],
)
def test_a_kdnn_that_suits_neither_patch_set(project, tmp_path, patchset, header, old, new, wanted):
    kdnn = miniatures.kdnn(tmp_path / "kdnn", patchset)
    edit(kdnn / "include" / header, old, new)
    error = project.build(*options(kdnn=kdnn, patchset=patchset), recipe=RECIPE, status=3)["error"]
    [lacking] = [each for each in error["missing"] if "KDNN" in each["wanted"]]
    assert lacking["wanted"].startswith(wanted) and "3.3.0" in lacking["hint"]


def test_the_header_patch_is_found_in_the_root_too(rehearsal, tmp_path):
    """Where the other revision of the vendor's patch creates it."""
    name = "tensorflow_kdnn_include_adapter.patch"
    vendor = miniatures.boostkit(
        tmp_path / "vendor",
        rehearsal.upstream,
        lambda tree: (tree / "third_party/KDNN" / name).rename(tree / name),
    )
    sources = {**rehearsal.sources, "boostkit": vendor, "bazel": write(tmp_path, {"bazel": "#!"}) / "bazel"}
    given = [word for name, place in sources.items() for word in ("--source", f"{name}={place}")]
    report = rehearsal.project.run(
        "patch", "check", RECIPE, *options(kdnn=rehearsal.kdnn), *given, "--json"
    ).json
    assert len(report["patches"]) == 3


@pytest.fixture(scope="module")
def packages(rehearsal):
    """The miniature KDNN, packed as the vendor packs the real one."""
    directory, name = rehearsal.directory / "packages", "boostcore-kdnn-3.1.0-1.aarch64.rpm"
    shutil.copytree(rehearsal.kdnn, directory / "files/usr/local/kdnn")
    package = rpm(directory, directory / "files")
    write(directory, {name: package, "kdnn.zip": zipped({name: package, "notice.txt": "text"})})
    return {"rpm": directory / name, "zip": directory / "kdnn.zip"}


@pytest.mark.parametrize("kind", ["rpm", "zip"])
def test_the_vendors_package_needs_no_installed_kdnn(rehearsal, packages, tmp_path, kind):
    sources = {**rehearsal.sources, "kdnn": packages[kind], "bazel": write(tmp_path, {"b": "#!"}) / "b"}
    given = [word for name, place in sources.items() for word in ("--source", f"{name}={place}")]
    report = rehearsal.project.run("patch", "check", RECIPE, *options(kdnn_from="package"), *given, "--json")
    assert len(report.json["patches"]) == 3


@pytest.mark.full
def test_a_wheel_from_the_vendors_zip_and_a_zip_that_does_not_suit(rehearsal, packages, tmp_path):
    chosen = {"kdnn_from": "package", "kdnn": tmp_path}
    report = rehearsal.build(sources={"kdnn": packages["zip"]}, **chosen)
    assert "KDNN runs MatMul and fused MatMul" in checks_of(report)["wheel"]["summary"]
    error = rehearsal.build(sources={"kdnn": miniatures.kdnn(tmp_path / "new")}, status=1, **chosen)["error"]
    assert error["step"] == "check KDNN" and "does not suit patchset=guide" in Path(error["log"]).read_text()


@pytest.mark.full
def test_the_wheel(rehearsal, built):
    tag = f"cp{PYTHON.replace('.', '')}"
    assert set(files_of(built)) == {
        f"tensorflow-2.15.0-{tag}-{tag}-linux_{os.uname().machine}.whl",
        "tests/check.py",
    }
    assert [step["name"] for step in built["steps"]] == ["venv", "configure", "compile", "pack"]
    assert set(checks_of(built)["wheel"]["figures"]) == {"gflops", "kdnn_off_gflops"}
    assert "throw" in (rehearsal.kdnn / "include/service/kdnn_service.hpp").read_text()
    assert ":env:.default-timeout='77'" in Path(built["steps"][2]["log"]).read_text()  # Bazel's pip has it
    assert rehearsal.build()["action"] == "nothing"


@pytest.mark.full
def test_the_maintained_set_with_a_toolset_and_the_cp_of_openeuler_24_03(rehearsal, tmp_path):
    toolset, cp = miniatures.toolset(tmp_path / "toolset"), conda_prefix("coreutils") / "bin/cp"
    chosen = {"patchset": "maintained", "kdnn": miniatures.kdnn(tmp_path / "kdnn")}
    activated = {"PATH": f"{toolset}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{toolset}/lib64"}
    [lacking] = rehearsal.build(env=activated, status=3, **chosen)["error"]["missing"]
    assert "GLIBCXX" in lacking["found"] and "-o compiler=gcc-toolset-12" in lacking["hint"]

    (toolset / "bin/cp").symlink_to(cp)
    assert subprocess.run([cp, "-n", cp, toolset / "specs"]).returncode == 1
    report = rehearsal.build(compiler="gcc-toolset-12", toolset=toolset, **chosen)
    assert "KDNN runs MatMul and fused MatMul" in checks_of(report)["wheel"]["summary"]
    manifest = json.loads(Path(report["kit"], "manifest.json").read_text())
    assert {tool["name"]: tool["version"] for tool in manifest["tools"]}["g++"].startswith("14.")


@pytest.mark.full
def test_a_wrong_kdnn_fails_only_when_it_is_on(rehearsal, built):
    write(rehearsal.kdnn, {"spoiled": ""})
    try:
        path = {"PATH": f"{os.path.dirname(os.path.realpath(sys.executable))}:{os.environ['PATH']}"}
        report = rehearsal.project.run(
            "verify", built["kit"], "--json", *waive("cpu"), status=6, env=path
        ).json
    finally:
        write(rehearsal.kdnn, {"spoiled": None})
    log = log_of_failed_check(report)
    assert "failed: KDNN on, BiasAdd 33x17x65" in log and "KDNN off: 60 of 60 passed" in log


@pytest.mark.full
@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        (KERNEL, "m > 1 &&", "m > 5000 &&", "a float MatMul never entered KDNN::Gemm::Run"),
        ("third_party/KDNN/kdnn_adapter.h", "*on == '0'", "*on == 'n'", "KDNN is still on"),
    ],
)
def test_kdnn_bypassed_or_stuck_on_fails_verification(rehearsal, built, tmp_path, file, old, new, problem):
    vendor = miniatures.boostkit(
        tmp_path / "vendor", rehearsal.upstream, lambda tree: edit(tree / file, old, new)
    )
    log = log_of_failed_check(rehearsal.build(sources={"boostkit": vendor}, status=6))
    assert "KDNN on: 60 of 60 passed" in log and "never said" not in log
    assert f"failed: {problem}" in log


@pytest.mark.full
def test_a_misspelt_define_builds_and_fails_verification(rehearsal, tmp_path):
    recipe = copy_of_recipe(RECIPE, tmp_path / "recipes", "enable_kdnn: true", "enable_kdnn: True")
    log = log_of_failed_check(rehearsal.build(recipe=recipe, status=6))
    assert "KDNN on: 60 of 60 passed" in log
    assert "built without --define=enable_kdnn=true" in log


@pytest.mark.full
def test_the_vendors_patch_really_breaks_configure(rehearsal, tmp_path):
    recipe = copy_of_recipe(RECIPE, tmp_path / "recipes", "keep_modes: true", "keep_modes: false")
    error = rehearsal.build(recipe=recipe, status=1)["error"]
    assert error["step"] == "configure" and "Permission denied" in error["excerpt"][0]


@pytest.mark.full
def test_contractions_on_kblas_with_the_real_header_and_the_hosts_bazel(rehearsal, tmp_path):
    upstream = shutil.copytree(rehearsal.upstream, tmp_path / "tensorflow", symlinks=True)
    wanted = ("Eigen/", "unsupported/", "tsl/framework/", "tsl/platform/")
    with zipfile.ZipFile(real_tensorflow.wheel()) as wheel:
        for member in wheel.infolist():
            name = member.filename.removeprefix("tensorflow/include/")
            if name.startswith(wanted) and not member.is_dir():
                write(upstream / TSL, {name: wheel.read(member)})
    kml = blas_stand_ins.kml(tmp_path / "kml", ["lib/sve/kblas/multi"], "-DTHREADED")
    report = rehearsal.build(sources={"tensorflow": upstream}, contraction="kblas", kml=kml, bazel="host")
    (calls,) = checks_of(report)["wheel"]["details"]["calls"]
    assert calls["function"] == "cblas_sgemm" and calls["count"] >= 40

    # Neither another KBLAS on the loader's path nor the loss of this one may matter.
    other = blas_stand_ins.kml(tmp_path / "other", ["lib"])
    blas_stand_ins.spoiler(other).touch()
    shutil.rmtree(kml)
    shutil.unpack_archive(next(Path(report["kit"]).glob("*.whl")), tmp_path / "installed", "zip")
    library = tmp_path / "installed/tensorflow/libtensorflow_cc.so.2"
    loaded = output_of("ldd", library, env={"LD_LIBRARY_PATH": str(other / "lib")})
    assert re.findall(r"libkblas\S* => (\S+)", loaded) == [str(library.with_name("libkblas-tensorflow.so"))]
