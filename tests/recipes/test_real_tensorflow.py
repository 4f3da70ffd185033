"""tensorflow-kdnn and its series on real TensorFlow code. Only the vendor's parts are stand-ins."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import (
    ROOT,
    blas_stand_ins,
    commit,
    diff,
    git,
    miniatures,
    real_bazel,
    real_tensorflow,
    write,
)
from tests.support.blas_stand_ins.builds import checks_of, on_x86, options, output_of
from tests.support.debian import pool_file, unpack_packages
from tests.support.miniatures import KERNEL
from tests.support.tensorflow_rehearsal import PYTHON, Rehearsal

pytestmark = pytest.mark.full
HERE = Path(__file__).parent
PICTURE = "tensorflow/lite/g3doc/images/build/build_workflow_diag.png"
PLUGIN = """
    options: {fix: {choices: [on, off]}, package: {path: true}}
    sources: {src: {path: ../../src}}
    prepare:
      - {copy: "${package}/include/tensorflow/core/kernels/matmul_op_impl.h", to: src/tensorflow/core/kernels}
      - {patch: hook.patch, in: src}
      - {series: tensorflow-kdnn, in: src, when: {fix: on}}
    build:
      - in: src
        run: |
          $CXX -O3 -fPIC -c gemm.cc
          $CXX -std=c++17 -O0 -w -DNDEBUG -DENABLE_KDNN -DEIGEN_MAX_ALIGN_BYTES=64 -I. -I"$package/include" \\
            -fPIC -fvisibility=hidden -shared plugin.cc gemm.o -o "$OUT/libtfkernel_kdnn.so" \\
            -L"$package" -l:libtensorflow_framework.so.2 -l:libtensorflow_cc.so.2
"""


@on_x86
def test_the_hook_needs_our_patch_under_real_tf_matmul(project, tmp_path):
    output_of(shutil.which(f"python{PYTHON}") or sys.executable, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    wheels = f"--find-links={real_tensorflow.wheel().parent}"
    output_of(
        python, "-m", "pip", "install", "--no-compile", wheels, "tensorflow-cpu==2.15.0", "numpy==1.24.3"
    )
    [package] = tmp_path.glob("venv/lib/*/site-packages/tensorflow")
    header = package / "include" / KERNEL
    assert git(tmp_path, "hash-object", header).startswith("c647780")  # as on the vendor's index line
    shutil.copytree(HERE / "hook_plugin", project.root / "src")
    project.write(
        {"hook.patch": diff(KERNEL, header.read_text(), real_tensorflow.with_hook(header.read_text()))}
    )
    project.recipe(PLUGIN)
    [by_hand] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/recipes/tensorflow-kdnn.md").read_text(), re.DOTALL
    )

    def run_with_plugin(fix):
        kit = project.build(*options(fix=fix, package=package))["kit"]
        # TensorFlow loads the plug-ins in this directory when it is imported.
        write(package, {"core/kernels/libtfkernel_kdnn.so": Path(kit, "libtfkernel_kdnn.so").read_bytes()})
        env = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0", "PYTHONDONTWRITEBYTECODE": ""}
        commands = [python, ROOT / "recipes/tensorflow-kdnn/src/check.py"], [python, "-c", by_hand]
        return [
            subprocess.run(each, env=env, cwd=tmp_path, capture_output=True, text=True) for each in commands
        ]

    check, users_test = run_with_plugin("off")
    wrong = re.findall(r"^failed: KDNN on, (.*) differs", check.stdout, re.MULTILINE)
    shapes = ["33x17x65", "128x256x64", "67x1031x45"]
    flags = ["transpose_b=False transpose_a", "transpose_b=True", "transpose_b=True transpose_a"]
    assert wrong == [f"batch {shape} {flag}" for shape in shapes for flag in flags], check.stdout
    assert "KDNN on: 51 of 60 passed" in check.stdout and "KDNN off: 60 of 60 passed" in check.stdout
    assert users_test.stdout == "WRONG\n", users_test.stderr

    check, users_test = run_with_plugin("on")
    assert check.returncode == 0 and "KDNN on: 60 of 60 passed" in check.stdout, check.stdout
    assert "KDNN runs MatMul and fused MatMul, and neither when off" in check.stdout
    assert users_test.stdout == "right\n", users_test.stderr


@on_x86
def test_bazel_builds_the_contraction_kernel_on_kblas_and_tensorflows_test_passes(project, tmp_path):
    packages = ["bazel-skylib", "bazel-rules-cc", "bazel-rules-java", "bazel-rules-proto", "googletest"]
    debian = unpack_packages(tmp_path / "debian", "bookworm", "amd64", *packages)
    kml = blas_stand_ins.kml(tmp_path / "kml", ["lib"], "-DTHREADED", compiler="aarch64-linux-gnu-gcc")
    abseil = "df6d1f5ef540725f3851201176a60486aab332410788465c9877910bb471c34a"
    sources = {
        "tensorflow": real_tensorflow.source(),
        "wheel": real_tensorflow.wheel(),
        "abseil": pool_file("main/a/abseil/abseil_20240722.0.orig.tar.gz", abseil),
    }
    given = [word for name, place in sources.items() for word in ("--source", f"{name}={place}")]
    given += [*options(kml=kml, debian=debian), "--target", "aarch64", "--offline"]
    env = real_bazel.on_path(tmp_path / "bin")
    report = project.build(*given, recipe=HERE / "contraction_on_bazel/recipe.yaml", env=env)
    assert checks_of(report)["TensorFlow's test"]["details"]["calls"][0]["count"] >= 1
    first, _, rest = Path(report["steps"][0]["log"]).read_text().partition("Build completed successfully")
    assert "patched files first" in first and "usual order" not in first + rest


def vendor_style_patch(tree):
    """Every kind of section that the BoostKit patch has. Returns it, with the files that it should leave."""
    files = [path for path in tree.rglob("*") if not path.is_dir()]
    executables = [path for path in files if not path.is_symlink() and os.access(path, os.X_OK)]
    links = [path for path in files if path.is_symlink()]
    deleted = [tree / PICTURE, *(tree / PICTURE).parents[2].glob("android/*.md")]
    git(tree, "init", "-q")
    git(tree, "add", "-f", *executables, *links, *deleted, KERNEL, ".bazelrc")
    git(tree, "commit", "-qm", "upstream")
    for path in executables:
        path.chmod(0o644)
    changes = {path: os.readlink(path).encode() for path in links}  # with no newline at the end
    write(tree, dict.fromkeys([*links, *deleted]))
    changes[tree / KERNEL] = real_tensorflow.with_hook((tree / KERNEL).read_text()).encode()
    changes[tree / ".bazelrc"] = (tree / ".bazelrc").read_bytes() + "# 鲲鹏 \n".encode()
    changes[tree / "tensorflow/python/empty.py"] = b""
    for file in (miniatures.HERE / "tensorflow/boostkit/third_party/KDNN").iterdir():  # one is itself a patch
        changes[tree / "third_party/KDNN" / file.name] = file.read_bytes()
    write(tree, changes)
    git(tree, "add", "-f", *changes)
    patch = subprocess.check_output(["git", "diff", "HEAD", "--no-renames", "--abbrev=7"], cwd=tree)
    return patch, changes, executables, deleted


def test_prepare_and_configure_on_the_real_tree(tmp_path):
    """Offline, Bazel gets as far as its first download."""
    upstream = tmp_path / "upstream"
    upstream.mkdir()
    output_of("tar", "-xf", real_tensorflow.source(), "--strip-components=1", cwd=upstream)
    patch, changes, executables, deleted = vendor_style_patch(upstream)
    assert f"index efd30b1..0000000\nBinary files a/{PICTURE} and /dev/null differ".encode() in patch
    assert patch.count(b"\nnew mode 100644") > 200 and patch.count(b"\ndeleted file mode 120000") >= 2
    commit(tmp_path / "vendor", {"0001-boostsra-tensorflow.patch": patch})

    sources = {"tensorflow": real_tensorflow.source(), "boostkit": tmp_path / "vendor"}
    rehearsal = Rehearsal(tmp_path / "rehearsal")
    # A build that fails in `configure` leaves the wheels of the venv step in the cache.
    rehearsal.build(sources={"bazel": write(tmp_path, {"bazel": "#!/bin/false"}) / "bazel"}, status=1)
    error = rehearsal.build("--offline", "--clean", sources=sources, status=1)["error"]
    log = Path(error["log"])
    assert error["step"] == "compile" and "download is disabled" in log.read_text()
    configured = next(log.parent.glob("*configure.log")).read_text()
    assert "Configuration finished" in configured and "?" not in configured
    tree = log.parent.parent / "live/work/tensorflow"
    settings = (tree / ".tf_configure.bazelrc").read_text()
    assert f'PYTHON_BIN_PATH="{tree.parent}/venv/bin/python"' in settings and "clang" not in settings.lower()

    def prepared(path):
        return tree / path.relative_to(upstream)

    fix = b"    trans_x = trans_x || adj_x;\n    trans_y = trans_y || adj_y;\n// kdnn support"
    changes[upstream / KERNEL] = changes[upstream / KERNEL].replace(b"// kdnn support", fix)
    assert [path for path, content in changes.items() if prepared(path).read_bytes() != content] == []
    assert not any(prepared(path).is_symlink() for path in changes)
    assert all(os.access(prepared(path), os.X_OK) for path in executables)
    assert len(deleted) > 1 and not any(prepared(path).exists() for path in deleted)
