"""Build, patch and verify vendor-tuned libraries from a recipe."""

__version__ = "0.1.0"
