"""Times a float32 product, and fails if it is wrong."""

import timeit

import numpy as np

SIZE = 2000

# Small whole numbers, so that every sum is exact in any order. Products of integers do not use the BLAS.
random = np.random.default_rng(0)
a, b = random.integers(-4, 5, (2, SIZE, SIZE))
x = random.integers(1, 1000, SIZE)
left, right = a.astype(np.float32), b.astype(np.float32)

seconds = min(timeit.repeat(lambda: left @ right, number=1, repeat=5))
if not np.array_equal(np.einsum("ij,j", left @ right, x, dtype=np.float64), a @ (b @ x)):
    raise SystemExit("error: the product is wrong")
print(f"{2e-9 * SIZE**3 / seconds:.2f} GFLOPS")
