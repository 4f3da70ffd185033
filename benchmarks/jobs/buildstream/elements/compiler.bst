# BuildStream builds in a root of its own, so the host's compiler is imported.
kind: import
sources:
- {kind: local, path: compiler}
