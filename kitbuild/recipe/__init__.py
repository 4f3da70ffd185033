"""Loads a recipe file and resolves it, with the user's options, into an immutable plan."""
