load(":tensorflow.bzl", "tf_copts")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "contraction",
    srcs = ["contraction.cc"],
    deps = ["@local_tsl//tsl/framework/contraction:eigen_contraction_kernel_with_mkl"],
    alwayslink = True,
)

cc_library(
    name = "matmul",
    srcs = ["matmul.cc", "core/kernels/matmul_op_impl.h"],
    copts = tf_copts(),
    deps = [":contraction"],
    alwayslink = True,
)

cc_shared_library(
    name = "tensorflow_cc",
    roots = [":matmul"],
    shared_lib_name = "libtensorflow_cc.so.2",
    static_deps = ["@//:__subpackages__", "@local_tsl//:__subpackages__"],
)

# As TensorFlow's code generators: it links the kernel, and runs during the build.
cc_binary(
    name = "generator",
    srcs = ["generator.cc"],
    deps = ["@local_tsl//tsl/framework/contraction:eigen_contraction_kernel_with_mkl"],
)

genrule(
    name = "version",
    outs = ["version.txt"],
    cmd = "env -i $(location :generator) >$@",  # some of TensorFlow's actions have no environment
    tools = [":generator"],
)
