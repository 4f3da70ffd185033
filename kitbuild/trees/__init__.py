"""File trees as indexes, so that they can be patched and compared without being written out."""
