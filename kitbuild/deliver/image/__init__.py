"""Container images of kits. Each function returns what `kitbuild image --json` prints."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kitbuild.deliver.image.order import Order
from kitbuild.deliver.image.workshop import from_kit, from_recipe
from kitbuild.events import Reporter

__all__ = ["Order", "from_kit", "from_recipe", "pack_kit"]


def pack_kit(
    kit: Path,
    *,
    tag: str,
    base: str | None = None,
    push: bool = False,
    tls_verify: bool = True,
    reporter: Reporter,
    **more: Any,
) -> dict[str, Any]:
    """Packs a kit, runs its checks in the image, then tags it. `more` are other fields of `Order`."""
    return from_kit(kit, Order(tag=tag, base=base, push=push, tls_verify=tls_verify, **more), reporter)
