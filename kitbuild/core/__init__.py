"""Foundations with no knowledge of recipes: errors, events, files, processes and the cache directory."""
