"""A public import path, from docs/reference/images.md."""

from kitbuild.commands.image import pack_kit

__all__ = ["pack_kit"]
