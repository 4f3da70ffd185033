"""The implementation of each command, as a function that returns its JSON report."""
