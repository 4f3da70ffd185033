"""The `kitbuild patch` commands: check, edit, save and rebase. Each returns what --json prints."""
