"""The version of kitbuild."""

__version__ = "0.2.0.dev0"
