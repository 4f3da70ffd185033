"""`kitbuild compare`: what differs between two kits, and which of them is faster on this host."""
