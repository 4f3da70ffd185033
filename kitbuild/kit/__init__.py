"""Finished kits: the manifest, the store that keeps them and the output directory."""
