"""Compares the installed op with tf.matmul, then times both."""

import itertools
import sys
import timeit

import numpy as np
import tensorflow as tf
from tensorflow_kblas_op import matmul

# m, n, k. Vectors and empty matrices take paths of their own; a long k is split into blocks.
SHAPES = [
    (1, 1, 1),
    (0, 3, 2),
    (2, 3, 0),
    (1, 37, 19),
    (7, 5, 3),
    (33, 17, 65),
    (9, 11, 2503),
    (301, 517, 203),
]
RANDOM = np.random.default_rng(1)


def whole_numbers(rows, columns, transposed=False):
    """Their sums are exact in any order, so results can be compared bit for bit."""
    shape = (columns, rows) if transposed else (rows, columns)
    return tf.constant(RANDOM.integers(-8, 9, shape).astype(np.float32))


def product_and_gradients(multiply, a, b, transposes, upstream):
    with tf.GradientTape() as tape:
        tape.watch([a, b])
        product = multiply(a, b, *transposes)
    return [product, *tape.gradient(product, [a, b], output_gradients=upstream)]


def comparisons():
    for (m, n, k), transposes in itertools.product(SHAPES, itertools.product([False, True], repeat=2)):
        a, b = whole_numbers(m, k, transposes[0]), whole_numbers(k, n, transposes[1])
        arguments = (a, b, transposes, whole_numbers(m, n))
        ours, theirs = (product_and_gradients(each, *arguments) for each in (matmul, tf.matmul))
        yield f"m={m} n={n} k={k} transposes={transposes}", all(map(np.array_equal, ours, theirs))

    a, b = whole_numbers(20, 30), whole_numbers(30, 40)
    graph = tf.function(matmul).get_concrete_function(tf.TensorSpec([None, 30]), tf.TensorSpec([30, 40]))
    yield "in a graph", np.array_equal(graph(a, b), tf.matmul(a, b))
    yield "shape inference", graph.output_shapes.as_list() == [None, 40]
    yield "sizes that do not fit", is_refused(a, a)
    yield "a vector", is_refused(a[0], b)


def is_refused(a, b):
    try:
        matmul(a, b)
    except tf.errors.InvalidArgumentError:
        return True
    return False


def gflops(multiply, n=1024):
    a, b = whole_numbers(n, n), whole_numbers(n, n)
    return 2e-9 * n**3 / min(timeit.repeat(lambda: multiply(a, b), number=1, repeat=10))


def main():
    results = dict(comparisons())
    for name in [name for name, right in results.items() if not right]:
        print(f"FAILED {name}")
    print(f"{sum(results.values())} of {len(results)} passed with TensorFlow {tf.__version__}")
    if not all(results.values()):
        return 1
    print(f"kblas op: {gflops(matmul):.2f} GFLOPS")
    print(f"tf.matmul: {gflops(tf.matmul):.2f} GFLOPS")
    return 0


if __name__ == "__main__":
    with tf.device("CPU"):
        sys.exit(main())
