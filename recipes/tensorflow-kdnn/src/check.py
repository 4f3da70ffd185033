"""Checks TensorFlow with KDNN on and off. The switch is read once, so each trial is a process."""

import ctypes
import itertools
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np

ANNOUNCEMENT = "KDNN custom operations are on"
KDNN_GEMM = re.compile(rb"^([0-9a-f]+) [TtWw] _ZNK?4KDNN\w*Gemm\w*3Run", re.MULTILINE)
BREAKPOINTS = {"x86_64": b"\xcc", "aarch64": b"\x00\x00\x20\xd4"}
# (m, k, n). TensorFlow offers KDNN only products in which all three exceed 1.
SHAPES = [(1, 40, 9), (2, 3, 5), (33, 17, 65), (128, 256, 64), (67, 1031, 45)]
FUSIONS = [["BiasAdd"], ["BiasAdd", "Relu"]]
RANDOM = np.random.default_rng(0)


def sample(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def matmul(a, b, transpose_a=False, transpose_b=False):
    import tensorflow as tf

    return tf.matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b).numpy()


def fused_matmul(a, b, bias, fusion, transpose_b=False):
    """Calls the kernel by name: whether the graph optimiser would choose it depends on the processor."""
    import tensorflow as tf
    from tensorflow.python.eager import context, execute

    attrs = ("T", tf.float32.as_datatype_enum, "transpose_a", False, "transpose_b", transpose_b)
    attrs += ("num_args", 1, "fused_ops", fusion)
    inputs = [tf.constant(each) for each in (a, b, bias)]
    return execute.execute(b"_FusedMatMul", 1, inputs, attrs, context.context())[0].numpy()


def cases():
    """(name, result, NumPy's result, the size of the terms that were added)."""
    for (m, k, n), tb in itertools.product(SHAPES, (False, True)):
        a, b, bias = sample(m, k), sample(k, n), sample(n)
        product, size = a.astype(float) @ b, abs(a) @ abs(b)
        right, shape = b.T if tb else b, f"{m}x{k}x{n} transpose_b={tb}"
        yield f"MatMul {shape}", matmul(a, right, False, tb), product, size
        yield f"MatMul {shape} transpose_a", matmul(a.T, right, True, tb), product, size
        factors = np.array([1, -2, 4], np.float32).reshape(3, 1, 1)
        # In a batch, a transpose reaches the kernel as an adjoint flag.
        for name, left, ta in ((shape, a, False), (f"{shape} transpose_a", a.T, True)):
            result = matmul(left * factors, np.stack([right] * 3), ta, tb)
            yield f"batch {name}", result, product * factors, size * 4
        for fusion in FUSIONS:
            wanted = np.maximum(product + bias, 0) if "Relu" in fusion else product + bias
            yield (
                f"{'+'.join(fusion)} {shape}",
                fused_matmul(a, right, bias, fusion, tb),
                wanted,
                size + abs(bias),
            )


def compare(label):
    verdicts = []
    for name, result, wanted, size in cases():
        verdicts.append(result.shape == wanted.shape and bool((abs(result - wanted) <= 1e-5 * size).all()))
        if not verdicts[-1]:
            print(f"failed: {label}, {name} differs from NumPy")
    print(f"{label}: {sum(verdicts)} of {len(verdicts)} passed")


def measure(label, n=1024):
    import tensorflow as tf

    a, b = tf.constant(sample(n, n)), tf.constant(sample(n, n))
    times = []
    while len(times) < 3 or sum(times) < 1:
        start = time.perf_counter()
        tf.matmul(a, b)
        times.append(time.perf_counter() - start)
    print(f"{label}: {2 * n**3 / min(times) / 1e9:.2f} GFLOPS (n={n}, best of {len(times)})")


def stop_at_kdnn():
    """Makes this process exit with the status SIGTRAP as soon as it enters KDNN's Gemm::Run.

    KDNN is linked statically, so no loader sees the call, and its announcement comes before
    TensorFlow decides whether to use it. So this sets a debugger's breakpoints, in memory only.
    """
    import tensorflow as tf

    package, bases = os.path.dirname(os.path.realpath(tf.__file__)), {}
    with open("/proc/self/maps") as maps:
        for line in maps:
            addresses, *_, path = line.rstrip("\n").split(maxsplit=5)
            if path.startswith(package + os.sep):
                bases.setdefault(path, int(addresses.partition("-")[0], 16))
    with open("/proc/self/mem", "r+b", buffering=0) as memory:
        for path, base in bases.items():
            symbols = subprocess.run(["nm", "--no-sort", path], capture_output=True, check=True).stdout
            for offset in KDNN_GEMM.findall(symbols):
                memory.seek(base + int(offset, 16))
                memory.write(BREAKPOINTS[os.uname().machine])
    libc = ctypes.CDLL(None)
    libc.signal(int(signal.SIGTRAP), libc._exit)


def trial(name):
    if name != "on":
        stop_at_kdnn()
    if name == "MatMul":
        matmul(sample(128, 256), sample(256, 64))
    elif name == "fused MatMul":
        fused_matmul(sample(128, 256), sample(256, 64), sample(64), FUSIONS[-1])
    else:
        compare(f"KDNN {name}")
        measure(f"KDNN {name}")


def problems_of(name):
    switch = "0" if name == "off" else "1"
    env = {**os.environ, "TF_ENABLE_KDNN_OPTS": switch, "TF_CPP_MIN_LOG_LEVEL": "0"}
    done = subprocess.run([sys.executable, __file__, name], env=env, stderr=subprocess.PIPE)
    said, entered = done.stderr.decode(errors="replace"), done.returncode == signal.SIGTRAP
    if done.returncode and not entered:
        print(said)
        yield f"the trial '{name}' ended with status {done.returncode}"
    elif name == "off":
        if entered or ANNOUNCEMENT in said:
            yield "KDNN is still on with TF_ENABLE_KDNN_OPTS=0"
    elif name == "on":
        if ANNOUNCEMENT not in said:
            yield f"TensorFlow never said '{ANNOUNCEMENT}': it was built without --define=enable_kdnn=true"
    elif not entered:
        yield f"a float {name} never entered KDNN::Gemm::Run"


def main():
    problems = [problem for name in ("on", "off", "MatMul", "fused MatMul") for problem in problems_of(name)]
    for problem in problems:
        print(f"failed: {problem}")
    if not problems:
        print("KDNN runs MatMul and fused MatMul, and neither when off")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(trial(sys.argv[1]) if sys.argv[1:] else main())
