from types import SimpleNamespace

import tensorflow as tf


def execute(name, outputs, inputs, attrs, context):
    assert (name, outputs) == (b"_FusedMatMul", 1)
    (a, b, bias), attrs = inputs, dict(zip(attrs[::2], attrs[1::2]))
    c = tf.matmul(a, b, attrs["transpose_a"], attrs["transpose_b"]).numpy() + bias
    return [SimpleNamespace(numpy=lambda: c.clip(min=0) if "Relu" in attrs["fused_ops"] else c)]
