"""Patch upkeep: check, edit, save and rebase. Each returns what --json prints."""
