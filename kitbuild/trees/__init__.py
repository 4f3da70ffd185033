"""Represents file trees as indexes, so that they can be patched and compared without writing them."""
