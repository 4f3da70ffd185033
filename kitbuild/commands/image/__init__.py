"""Builds container images of kits. Each function returns what `kitbuild image --json` prints."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kitbuild.commands.image.builder import from_kit, from_recipe
from kitbuild.commands.image.options import ImageOptions
from kitbuild.core.events import Reporter

__all__ = ["ImageOptions", "from_kit", "from_recipe", "pack_kit"]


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
    """Builds an image from a kit, runs the kit's checks in it, then tags it.

    `more` takes the other fields of `ImageOptions`.
    """
    return from_kit(kit, ImageOptions(tag=tag, base=base, push=push, tls_verify=tls_verify, **more), reporter)
