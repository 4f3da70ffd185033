"""Provides a public import path only. The code is in `kitbuild.commands`."""
