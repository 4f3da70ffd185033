"""`kitbuild nightly`: rebuilds the kits whose inputs changed, and reports the results of each run."""
