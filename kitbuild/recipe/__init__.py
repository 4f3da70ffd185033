"""From a recipe file and options to a frozen plan."""
