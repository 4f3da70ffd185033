"""The public import path of `pack_kit`, documented in docs/reference/images.md."""

from kitbuild.commands.image import pack_kit

__all__ = ["pack_kit"]
