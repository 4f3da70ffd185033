"""Real oneDNN on the real Arm Compute Library, both from Debian 13, built for aarch64 and run under qemu."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import write
from tests.support.blas_stand_ins.builds import checks_of, failed, missing, on_x86, options, output_of
from tests.support.debian import onednn_archive, pool_file, unpack_packages

ACL_SOURCE = "main/a/arm-compute-library/arm-compute-library_24.11+dfsg.orig.tar.xz"
ACL_SHA256 = "cebdf5dfe8b35007a84e3dfb6794ffe07064d9297bffeb5df0765437bf69c556"


def built_acl(directory):
    """As ACL's own build leaves it: the source, with the libraries in build/."""
    (directory / "build").mkdir(parents=True)
    output_of("tar", "-xf", pool_file(ACL_SOURCE, ACL_SHA256), "--strip-components=1", cwd=directory)
    package = unpack_packages(directory.with_name("package"), "trixie", "arm64", "libarm-compute43")
    for library in package.glob("usr/lib/*/libarm_compute*"):
        shutil.copy(library, directory / "build", follow_symlinks=False)
    for name in ("libarm_compute", "libarm_compute_graph"):
        (directory / f"build/{name}.so").symlink_to(f"{name}.so.43")
    return directory


def debian_13_target(directory):
    """Debian's ACL needs Debian 13's C and C++ libraries, which may be newer than the cross compiler's."""
    root = unpack_packages(
        directory / "root", "trixie", "arm64", "libc6", "libstdc++6", "libgcc-s1", "libgomp1"
    )
    (root / "lib").symlink_to("usr/lib")
    compiler, qemu = map(shutil.which, ["aarch64-linux-gnu-g++", "qemu-aarch64-static"])
    launchers = {
        "aarch64-linux-gnu-g++": f'#!/bin/sh\nexec {compiler} "$@" -Wl,--allow-shlib-undefined\n',
        "qemu-aarch64-static": f'#!/bin/sh\n[ "$1" != -L ] || shift 2\nexec {qemu} -L {root} "$@"\n',
    }
    return {"PATH": f"{write(directory / 'bin', launchers)}:{os.environ['PATH']}"}


@on_x86
def test_acl_needs_an_arm_target_and_its_files(project, tmp_path):
    lacking = missing(project.build(*options(acl=tmp_path), recipe="onednn", status=3))
    for text in ("--target aarch64", "arm_compute/graph.h", "libarm_compute.so"):
        assert text in lacking


@on_x86
@pytest.mark.full
def test_benchdnn_passes_on_acl_under_qemu(project, tmp_path):
    env, acl = debian_13_target(tmp_path / "target"), built_acl(tmp_path / "acl")
    arguments = [*options(acl=acl, scope="matmul"), "--target", "aarch64"]
    arguments += ["--source", f"onednn={onednn_archive()}"]
    assert "links and runs" in missing(project.build(*arguments, recipe="onednn", status=3))  # without `env`
    report = project.build(*arguments, recipe="onednn", env=env)
    assert "gemm:acl" in checks_of(report)["matmul on ACL"]["summary"]
    assert {"lib/libdnnl.so", "lib/libarm_compute.so.43"} <= set(report["artifacts"])

    # Without ACL's kernel the results are still right, so only the check of the implementation can tell.
    recipe = project.root / "recipes/onednn/recipe.yaml"
    project.run("new", "onednn", "--from", "onednn")
    recipe.write_text(recipe.read_text().replace("--skip-impl=brg,", "--skip-impl=acl,"))
    assert list(failed(project.build(*arguments, recipe="onednn", env=env, status=6))) == ["matmul on ACL"]

    kit = Path(report["kit"]).rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "cache")
    shutil.rmtree(acl)
    project.run("verify", kit, env=env)
