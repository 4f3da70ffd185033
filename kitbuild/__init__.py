"""Builds, patches and verifies vendor-tuned libraries from a recipe. See docs/reference/api.md."""

from typing import TYPE_CHECKING, Any

from kitbuild._version import __version__ as __version__
from kitbuild.core.errors import KitbuildError

if TYPE_CHECKING:
    from kitbuild.api import build, doctor, list_recipes, verify

__all__ = ["KitbuildError", "build", "doctor", "list_recipes", "verify"]


def __getattr__(name: str) -> Any:
    """Imports the API on first use, so that importing the package stays fast."""
    if name not in __all__:
        raise AttributeError(f"module 'kitbuild' has no attribute '{name}'")
    from kitbuild import api

    return getattr(api, name)
