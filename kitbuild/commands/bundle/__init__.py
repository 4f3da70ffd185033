"""Offline bundles: one file with everything that a build fetches. `create` writes one; `build` uses one."""
