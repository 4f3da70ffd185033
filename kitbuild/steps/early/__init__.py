"""Compiles patched files before the rest of a build, so that a broken patch fails early."""
