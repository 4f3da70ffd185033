"""The order for one build of a nightly run."""

from __future__ import annotations

from typing import Optional

import msgspec

from kitbuild.commands.nightly.history import Result
from kitbuild.commands.nightly.matrix import Variant


class BuildSpec(msgspec.Struct, kw_only=True):
    """Everything needed to run one build. It is sent to a Slurm node as JSON."""

    variant: Variant
    directory: str
    night: str
    commits: dict[str, str]  # of the tracked sources
    kits: list[str]  # earlier kits that may still be up to date
    last_good: Optional[Result]
    previous: Optional[Result]
    pin: bool  # tonight's kit becomes the baseline, whatever its speed
