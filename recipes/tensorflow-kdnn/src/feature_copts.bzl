"""The compiler options of the chosen features. The vendor's patch creates this file with none."""

load("//tensorflow/patch_features:kdnn_copts.bzl", "kdnn_copts")

boostsra_feature_copt = kdnn_copts
