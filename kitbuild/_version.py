"""The version of kitbuild."""

__version__ = "0.1.0"
