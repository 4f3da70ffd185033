# TensorFlow's own target for this test has no sources on Arm.
cc_binary(
    name = "test",
    srcs = [
        "eigen_mkldnn_contraction_kernel_test.cc",
        "tensorflow/core/platform/test.h",
    ],
    deps = [
        "//tensorflow/tsl/framework/contraction:eigen_contraction_kernel",
        "@gtest",
    ],
)

# Bazel names its local toolchain after the host, whatever $CC is.
cc_toolchain_suite(
    name = "toolchains",
    toolchains = {cpu: "@local_config_cc//:cc-compiler-k8" for cpu in ("aarch64", "k8")},
)
