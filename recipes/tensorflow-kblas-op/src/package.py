"""A float32 matrix product for TensorFlow 2.15 that runs on the BLAS in this package."""

import os

import tensorflow as tf

__all__ = ["matmul"]

# The op uses TensorFlow's C++ interface, which changes with each minor version.
if not tf.__version__.startswith("2.15."):
    raise ImportError(f"tensorflow_kblas_op needs TensorFlow 2.15, not {tf.__version__}")

_ops = tf.load_op_library(os.path.join(os.path.dirname(__file__), "matmul_op.so"))


def matmul(a, b, transpose_a=False, transpose_b=False, name=None):
    """As `tf.matmul`, for two float32 matrices on the CPU."""
    return _ops.kblas_mat_mul(a, b, transpose_a=transpose_a, transpose_b=transpose_b, name=name)


@tf.RegisterGradient("KblasMatMul")
def _gradient(op, upstream):
    a, b = op.inputs
    transpose_a, transpose_b = op.get_attr("transpose_a"), op.get_attr("transpose_b")
    return (
        matmul(b, upstream, transpose_b, True)
        if transpose_a
        else matmul(upstream, b, False, not transpose_b),
        matmul(upstream, a, True, transpose_a)
        if transpose_b
        else matmul(a, upstream, not transpose_a, False),
    )
