"""Rehearsals with the real Bazel: TensorFlow, the BoostKit patch, KDNN and KML are miniatures."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from kitbuild.recipe import loader, plan
from tests import bazel_support
from tests.debian_support import pool_file
from tests.recipes import blas_stand_ins, miniatures
from tests.recipes.blas_stand_ins.builds import (
    SharingProject,
    checks_of,
    copy_of_recipe,
    failed,
    files_of,
    missing,
    options,
    output_of,
)
from tests.recipes.miniatures import TSL, edit, patch_of_changes, waive
from tests.support import ROOT, commit, write

RECIPE = "tensorflow-kdnn"
PYTHON = "{}.{}".format(*min(sys.version_info[:2], (3, 11)))
DEBIAN_SOURCE = "tensorflow_2.14.1+dfsg.orig.tar.xz"
DEBIAN_SHA256 = "9dfff0627def4e999f66a80d0fb57fd0651d12d525dcd67d6c24f1e9bca72b93"


class Rehearsal:
    def __init__(self, folder):
        self.folder = folder
        self.kdnn = miniatures.kdnn(folder / "kdnn")
        self.upstream = miniatures.tensorflow(folder / "tensorflow")
        self.sources = {
            "tensorflow": f"file://{self.upstream}",
            "boostkit": f"file://{miniatures.boostkit(folder / 'boostkit', self.upstream)}",
            "bazel": bazel_support.launcher(folder / "bin"),
        }
        self.project = SharingProject(folder / "project", folder / "cache")

    def build(self, *args, status=0, recipe=RECIPE, sources=(), **chosen):
        given = [
            *options(kdnn=self.kdnn, python=PYTHON, **chosen),
            *waive("arch", "cpu", "memory_gb", "disk_gb"),
        ]
        path = [os.path.dirname(os.path.realpath(sys.executable)), os.environ["PATH"]]
        sources = {**self.sources, **dict(sources)}
        if chosen.get("bazel") == "host":
            path.insert(0, str(sources.pop("bazel").parent))
        given += [word for name, place in sources.items() for word in ("--source", f"{name}={place}")]
        return self.project.build(*given, *args, recipe=recipe, status=status, env={"PATH": ":".join(path)})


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
    assert rehearsal.build()["action"] == "nothing"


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
    assert "failed: KDNN on, BiasAdd 33x17x65" in log and "KDNN off: 50 of 50 passed" in log


@pytest.mark.full
@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        ("tensorflow/matmul.cc", "m > 1 &&", "m > 5000 &&", "a float MatMul never entered KDNN::Gemm::Run"),
        ("third_party/KDNN/kdnn_adapter.h", "*on == '0'", "*on == 'n'", "KDNN is still on"),
    ],
)
def test_kdnn_bypassed_or_stuck_on_fails_verification(rehearsal, built, tmp_path, file, old, new, problem):
    vendor = miniatures.boostkit(
        tmp_path / "vendor", rehearsal.upstream, lambda tree: edit(tree / file, old, new)
    )
    log = log_of_failed_check(rehearsal.build(sources={"boostkit": vendor}, status=6))
    assert "KDNN on: 50 of 50 passed" in log and "never said" not in log
    assert f"failed: {problem}" in log


@pytest.mark.full
def test_a_misspelt_define_builds_and_fails_verification(rehearsal, tmp_path):
    recipe = copy_of_recipe(RECIPE, tmp_path / "recipes", "enable_kdnn: true", "enable_kdnn: True")
    log = log_of_failed_check(rehearsal.build(recipe=recipe, status=6))
    assert "KDNN on: 50 of 50 passed" in log
    assert "built without --define=enable_kdnn=true" in log


@pytest.mark.full
def test_the_vendors_patch_really_breaks_configure(rehearsal, tmp_path):
    recipe = copy_of_recipe(RECIPE, tmp_path / "recipes", "keep_modes: true", "keep_modes: false")
    error = rehearsal.build(recipe=recipe, status=1)["error"]
    assert error["step"] == "configure" and "Permission denied" in error["excerpt"][0]


@pytest.mark.full
def test_contractions_on_kblas_with_the_real_header_and_the_hosts_bazel(rehearsal, tmp_path):
    pin = ["--no-deps", "--only-binary=:all:", "--platform=manylinux2014_x86_64", "--python-version=3.11"]
    output_of(sys.executable, "-m", "pip", "download", "-q", *pin, "tensorflow-cpu==2.15.0", cwd=tmp_path)
    upstream = shutil.copytree(rehearsal.upstream, tmp_path / "tensorflow", symlinks=True)
    wanted = ("Eigen/", "unsupported/", "tsl/framework/", "tsl/platform/")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        for member in wheel.infolist():
            name = member.filename.removeprefix("tensorflow/include/")
            if name.startswith(wanted) and not member.is_dir():
                write(upstream / TSL, {name: wheel.read(member)})
    kml = blas_stand_ins.kml(tmp_path / "kml", ["lib/sve/kblas/locking"])
    report = rehearsal.build(sources={"tensorflow": upstream}, contraction="kblas", kml=kml, bazel="host")
    (calls,) = checks_of(report)["wheel"]["details"]["calls"]
    assert calls["function"] == "cblas_sgemm" and calls["count"] >= 40


@pytest.mark.full
def test_configure_and_the_build_change_on_real_tensorflow_source(rehearsal, built, tmp_path):
    """Debian's 2.14.1 is the nearest source to be had. Offline, Bazel gets as far as its first download."""
    archive = pool_file(f"main/t/tensorflow/{DEBIAN_SOURCE}", DEBIAN_SHA256)

    vendor = tmp_path / "vendor"
    commit(vendor, {"configure": "#!"})
    miniatures.copy("tensorflow/boostkit/third_party", vendor / "third_party")
    (vendor / "configure").chmod(0o644)
    write(vendor, {"0001-boostsra-tensorflow.patch": patch_of_changes(vendor)})
    sources = {"tensorflow": archive, "boostkit": vendor}
    error = rehearsal.build("--offline", "--clean", sources=sources, status=1)["error"]

    log = Path(error["log"])
    assert error["step"] == "compile" and "download is disabled" in log.read_text()
    assert "Configuration finished" in next(log.parent.glob("*configure.log")).read_text()
    assert "?" not in next(log.parent.glob("*configure.log")).read_text()
    tree = log.parent.parent / "live/work/tensorflow"
    settings = (tree / ".tf_configure.bazelrc").read_text()
    assert f'PYTHON_BIN_PATH="{tree.parent}/venv/bin/python"' in settings and "clang" not in settings.lower()

    patch = next((ROOT / "patches/tensorflow-kblas").glob("*.patch"))
    output_of("patch", "-p1", "--fuzz=0", "--forward", "-i", patch, cwd=tree / "tensorflow")
    rule = (
        (tree / "tensorflow/tsl/framework/contraction/BUILD")
        .read_text()
        .partition('_with_mkl",\n    srcs')[2]
    )
    assert rule.partition("\n)\n")[0].endswith('+ [":kblas"],')
