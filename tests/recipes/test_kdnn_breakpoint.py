"""The breakpoint by which tensorflow-kdnn's check proves a statically linked KDNN, on this processor."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import ROOT, miniatures, write
from tests.support.blas_stand_ins.builds import output_of

MATMUL = """
#include <cstdlib>
#include <thread>
#include "kdnn.hpp"
extern "C" __attribute__((visibility("default")))
void MatMul(const float *a, const float *b, float *c, int m, int k, int n) {
  if (std::getenv("ON")) std::thread([&] { KDNN::Gemm(m, k, n).Run(a, b, c); }).join();
}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """As in TensorFlow, the symbol is local and another thread enters it."""
    site = write(tmp_path_factory.mktemp("site"), {"matmul.cc": MATMUL})
    package = miniatures.copy("tensorflow/upstream/tensorflow/package", site / "tensorflow")
    protection = "-mbranch-protection=standard" if os.uname().machine == "aarch64" else "-fcf-protection"
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden", protection]
    kdnn = [f"-I{miniatures.HERE}/kdnn/include", '-DSPOILER=""', miniatures.HERE / "kdnn/kdnn.cc"]
    output_of("c++", *flags, site / "matmul.cc", *kdnn, "-o", package / "libtensorflow_cc.so.2")
    return site


@pytest.mark.parametrize("trial", ["MatMul", "fused MatMul"])
@pytest.mark.parametrize(
    ("env", "status"), [({"ON": "1"}, signal.SIGTRAP), ({}, 0)], ids=["entered", "bypassed"]
)
def test_it_stops_only_a_process_that_enters_kdnn(site, trial, env, status):
    command = [sys.executable, ROOT / "recipes/tensorflow-kdnn/src/check.py", trial]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(site), **env}, capture_output=True)
    assert done.returncode == status, done.stderr
