"""The table of audit rules. Every kit must pass them, in addition to its recipe's checks."""

from __future__ import annotations

from kitbuild.audit import architecture, floor, identity, loading, paths, wheels
from kitbuild.audit.rule import Rule

# Repairs run in this order. `wheels` adds libraries, and `loading` then makes them reachable.
RULES: dict[str, Rule] = {
    "paths": paths.PathsRule(),
    "wheels": wheels.WheelsRule(),
    "loading": loading.LoadingRule(),
    "identity": identity.IdentityRule(),
    "architecture": architecture.ArchitectureRule(),
    "floor": floor.FloorRule(),
}
