"""A public import path, from docs/reference/images.md."""

from kitbuild.core.events import Event, Reporter

__all__ = ["Event", "Reporter"]
