"""Offline bundles: all that a build fetches, in one file. `create` makes one, and `build` uses one."""
