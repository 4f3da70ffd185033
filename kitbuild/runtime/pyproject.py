"""Reads the build requirements of a Python project, without running its code."""

from __future__ import annotations

import warnings
from pathlib import Path

from kitbuild.runtime.wheelhouse import project_name

FILES = ("pyproject.toml", "setup.py")
# What these backends ask for only once they run, when it is too late to pin it.
_ASKED_LATER = {
    "setuptools": ["wheel"],
    "meson-python": ["ninja", "patchelf"],
    "scikit-build-core": ["cmake", "ninja", "pathspec", "pyproject-metadata"],
}


def build_requirements(project: Path) -> list[str]:
    """Empty if `FILES` are missing or invalid: the step reports that."""
    from build import BuildException, ProjectBuilder

    try:
        with warnings.catch_warnings(record=True):
            declared = ProjectBuilder(project).build_system_requires
    except BuildException:
        return []
    return sorted(declared.union(*(_ASKED_LATER.get(project_name(each), ()) for each in declared)))
