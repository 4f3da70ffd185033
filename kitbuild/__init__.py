"""Build, patch and verify vendor-tuned libraries from a recipe. docs/reference/api.md describes these names."""

from typing import TYPE_CHECKING, Any

from kitbuild._version import __version__ as __version__
from kitbuild.core.errors import KitbuildError

if TYPE_CHECKING:
    from kitbuild.api import build, doctor, list_recipes, verify

__all__ = ["KitbuildError", "build", "doctor", "list_recipes", "verify"]


def __getattr__(name: str) -> Any:
    """Loads the engine only for those who use it."""
    if name not in __all__:
        raise AttributeError(f"module 'kitbuild' has no attribute '{name}'")
    from kitbuild import api

    return getattr(api, name)
