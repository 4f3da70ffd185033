"""The real TensorFlow that can be had: the wheel of 2.15.0, and Debian's source of 2.14.1."""

import sys

from tests.support.blas_stand_ins.builds import output_of
from tests.support.debian import TOOLS, one_worker_at_a_time, pool_file


def wheel():
    """For Python 3.11 on x86_64. Its headers serve every architecture."""
    pin = ["--no-deps", "--only-binary=:all:", "--platform=manylinux2014_x86_64", "--python-version=3.11"]
    with one_worker_at_a_time("tensorflow"):
        if not any(TOOLS.glob("tensorflow_cpu-2.15.0-*.whl")):
            output_of(sys.executable, "-m", "pip", "download", *pin, "tensorflow-cpu==2.15.0", cwd=TOOLS)
    return next(TOOLS.glob("tensorflow_cpu-2.15.0-*.whl"))


def source():
    sha256 = "9dfff0627def4e999f66a80d0fb57fd0651d12d525dcd67d6c24f1e9bca72b93"
    return pool_file("main/t/tensorflow/tensorflow_2.14.1+dfsg.orig.tar.xz", sha256)


def with_hook(header):
    """matmul_op_impl.h with a stand-in for the vendor's hook, in its place and with its defect."""
    hook = """// kdnn support
#if defined(ENABLE_KDNN)
    if (std::is_same<Scalar, float>::value && !trans_x && KdnnIsOn())
      return KdnnProducts(in_x, in_y, trans_y, bcast, out);
#endif
"""
    start = header.index("int batch_size) {\n", header.index("struct ParallelMatMulKernel<Scalar, false>"))
    at = header.index("\n", start) + 1
    return (header[:at] + hook + header[at:]).replace(
        "\nnamespace tensorflow {", '\n#include "kdnn_adapter.h"\nnamespace tensorflow {', 1
    )
