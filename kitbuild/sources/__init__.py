"""A recipe's sources: pinning them, fetching them into the cache, and reading them as snapshots."""
