"""`kitbuild nightly`: rebuilds what moved, and reports it night by night."""
