"""Offline bundles: all that a build fetches, in one file. `packing` makes one; `supplying` builds from it."""

from kitbuild.commands.bundle.build import supplying

__all__ = ["supplying"]
