"""The builder's Dockerfile and the shipped recipes, built and run as images."""

import shutil
import ssl
import subprocess

import pytest

from tests.support import ROOT, write
from tests.support.images import build

pytestmark = pytest.mark.full

CONTRACT = """
#include <eigen_kblas.h>
#include <stdio.h>
int main(void) {
  float a[] = {1, 2, 3, 4}, c[4];
  eigen_kblas_contract(NULL, EIGEN_KBLAS_ROW_MAJOR, 0, 0, 2, 2, 2, a, a, c);
  printf("%g %g %g %g\\n", c[0], c[1], c[2], c[3]);
}
"""


def test_the_dockerfile_gives_a_builder_for_any_user(podman, base, tmp_path):
    checkout = tmp_path / "checkout"
    shutil.copytree(
        ROOT, checkout, ignore=shutil.ignore_patterns(".venv*", ".git", ".tools", "*_cache", "out")
    )
    shutil.copy(ssl.get_default_verify_paths().cafile, checkout / "ca-bundle.crt")
    tag = "localhost/kitbuild-builder:1"
    podman("build", "--pull-never", "--network=host", f"--build-arg=BASE={base}", "-t", tag, checkout)
    script = "kitbuild list && kitbuild new demo && kitbuild build demo && kitbuild image demo --emit /tmp/c"
    said = podman.run(tag, "sh", "-c", f"{script} && cat /tmp/c/requirements.txt", options=["--user=1234"])
    assert "eigen-kblas" in said and "demo: clean build" in said and "typer" in said
    assert "pytest" not in said
    assert podman.run(tag, "find", "/", "-xdev", "-name", "ca-bundle.crt") == ""


def test_eigen_kblas_runs_after_a_trip_through_a_registry(project, podman, base, registry, tmp_path):
    tag, push = f"{registry}/eigen-kblas:2.15.0", {"push": True, "tls_verify": False}
    report = build(project, base, "eigen-kblas", tag, push, options={"blas": "openblas"})
    assert sum("64 of 64 passed" in check["summary"] for check in report["checks"]) == 4
    podman("rmi", "--force", "--no-prune", report["id"])
    pulled = f"{registry}/eigen-kblas@{report['digest']}"
    podman("pull", "--tls-verify=false", pulled)

    container = podman("create", "--pull=never", pulled)
    podman("cp", f"{container}:/opt/kit", tmp_path / "kit")
    podman("rm", container)
    user = write(tmp_path / "user", {"a.c": CONTRACT})
    flags = [f"-I{tmp_path}/kit/include", f"-L{tmp_path}/kit/lib", "-leigen_kblas"]
    subprocess.run(["cc", user / "a.c", *flags, "-Wl,--allow-shlib-undefined", "-o", user / "a"], check=True)
    assert podman.run(pulled, "/a", options=[f"--volume={user}/a:/a:ro"]) == "7 10 15 22"
    podman("rmi", "--force", report["id"])


def test_the_tensorflow_op_is_installed_beside_tensorflow(project, podman, base):
    tag = "localhost/tensorflow-kblas-op:2.15.0"
    report = build(project, base, "tensorflow-kblas-op", tag, options={"blas": "openblas"})
    assert "36 of 36 passed; scipy_cblas_sgemm" in report["checks"][-1]["summary"]
    program = "from tensorflow_kblas_op import matmul; print(matmul([[1., 2.]], [[3.], [4.]]).numpy())"
    assert podman.run(tag, "python", "-c", program) == "[[11.]]"
