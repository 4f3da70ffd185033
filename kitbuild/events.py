"""The public import path of `Event` and `Reporter`, documented in docs/reference/images.md."""

from kitbuild.core.events import Event, Reporter

__all__ = ["Event", "Reporter"]
