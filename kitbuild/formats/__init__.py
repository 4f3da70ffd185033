"""Readers of binary file formats."""
