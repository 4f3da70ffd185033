"""Facts about this machine, and whether it has what a recipe requires."""
