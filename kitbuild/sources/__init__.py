"""Pins a recipe's sources, fetches them into the cache, and reads them as snapshots."""
