"""Shared caches: signed kits in a directory, on a web server or in a registry."""
