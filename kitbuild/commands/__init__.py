"""The work of each command, as functions that return its JSON report."""
