import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import write
from tests.support.blas_stand_ins.builds import consumers, output_of
from tests.support.debian import onednn_archive

WRONG_SGEMM = """
void cblas_sgemm(int order, int ta, int tb, int m, int n, int k, float alpha, const float *a, int lda,
                 const float *b, int ldb, float beta, float *c, int ldc) { c[0] = 1000; }
"""
PROGRAM = """
#include <dnnl.h>
#include <stdio.h>
int main(void) {
  float a[] = {1, 2, 3, 4}, c[4];
  if (dnnl_sgemm('N', 'N', 2, 2, 2, 1, a, 2, a, 2, 0, c, 2)) return 1;
  printf("%g %g %g %g", c[0], c[1], c[2], c[3]);
}
"""


@pytest.mark.parametrize(("scope", "generic"), [("full", False), ("matmul", True)])
def test_each_scope_has_one_step_with_the_chosen_blas(project, scope, generic):
    plan = project.run("show", "onednn", "-o", f"scope={scope}", "-o", "blas=openblas", "--json").json["plan"]
    [step] = [each for each in plan["build"] if "cmake" in each]
    defines = step["cmake"]["defines"]
    assert (defines["DNNL_BLAS_VENDOR"], "DNNL_TARGET_ARCH" in defines) == ("OPENBLAS", generic)


@pytest.mark.full
def test_the_real_build(project, tmp_path):
    """A quarter of an hour on two cores."""
    arguments = [
        "-o",
        "blas=openblas",
        "-o",
        "scope=matmul",
        "--source",
        f"onednn={onednn_archive()}",
    ]
    report = project.build(*arguments, recipe="onednn")
    assert {"lib/libdnnl.so", "include/oneapi/dnnl/dnnl.h", "tests/benchdnn"} <= set(report["artifacts"])
    assert "cblas_sgemm of libopenblas" in report["checks"][-1]["summary"]
    assert project.build(*arguments, recipe="onednn")["action"] == "nothing"

    kit = Path(report["kit"]).rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "cache")
    project.run("verify", kit)
    source = write(tmp_path / "app", {"main.c": PROGRAM}) / "main.c"
    assert list(map(output_of, consumers(kit, "dnnl", "DNNL::dnnl", source))) == ["7 10 15 22"] * 2
    assert_a_wrong_blas_fails(project, kit, tmp_path)


def assert_a_wrong_blas_fails(project, kit, tmp_path):
    """The same checks on the same files, with another library in OpenBLAS's place."""
    wrong = write(tmp_path / "wrong", {"sgemm.c": WRONG_SGEMM})
    subprocess.run(["cc", "-shared", "-fPIC", "sgemm.c", "-o", "libwrong.so"], cwd=wrong, check=True)
    recipe = json.loads((kit / "manifest.json").read_text())["verification"]["recipe"]
    recipe.update(
        name="wrong",
        env={"LD_PRELOAD": str(wrong / "libwrong.so")},
        artifacts=[{"copy": str(kit / name)} for name in os.listdir(kit) if (kit / name).is_dir()],
    )
    project.write({"recipes/wrong/recipe.yaml": json.dumps(recipe)})
    error = project.build("-o", "blas=openblas", "-o", "scope=matmul", recipe="wrong", status=6)["error"]
    assert "__REPRO: --matmul --fast-ref=false 10x30:30x20" in error["message"]
    assert "matmul on OpenBLAS" in [check["name"] for check in error["checks"] if not check["passed"]]
