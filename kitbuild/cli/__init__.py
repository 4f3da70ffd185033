"""The command line interface: parses arguments, calls `kitbuild.commands` and prints the report."""
