"""Puts a finished kit where people use it: `kitbuild install`, `kitbuild pack` and `kitbuild env`."""
