"""Puts kits to use: container images and nightly rebuilds."""
