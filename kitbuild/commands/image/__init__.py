"""Builds container images of kits. Each function returns what `kitbuild image --json` prints."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kitbuild.commands.image.builder import base_id, from_kit, from_recipe
from kitbuild.commands.image.options import ImageOptions
from kitbuild.core.events import Reporter

__all__ = ["ImageOptions", "base_id", "from_kit", "from_recipe", "pack_kit"]


def pack_kit(
    kit: Path | Sequence[Path],
    *,
    tag: str,
    base: str | None = None,
    push: bool = False,
    tls_verify: bool = True,
    reporter: Reporter,
    **more: Any,
) -> dict[str, Any]:
    """Builds an image from one kit or several, runs their checks in it, then tags it.

    `more` takes the other fields of `ImageOptions`.
    """
    return from_kit(kit, ImageOptions(tag=tag, base=base, push=push, tls_verify=tls_verify, **more), reporter)
