"""The table of build step kinds. Each is one module, and one struct in `recipe/model.py`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kitbuild.recipe import model
from kitbuild.runtime.kind import distinct_names
from kitbuild.steps import autotools, bazel, cmake, define, make, meson, package_files, run, venv, wheel
from kitbuild.steps.kind import Prefetcher, StepKind

KINDS: dict[type[model.Step], StepKind[Any]] = {
    model.RunStep: run.RunKind(),
    model.DefineStep: define.DefineKind(),
    model.CMakeStep: cmake.CMakeKind(),
    model.MakeStep: make.MakeKind(),
    model.AutotoolsStep: autotools.AutotoolsKind(),
    model.MesonStep: meson.MesonKind(),
    model.BazelStep: bazel.BazelKind(),
    model.VenvStep: venv.VenvKind(),
    model.WheelStep: wheel.WheelKind(),
    model.PackageFilesStep: package_files.PackageFilesKind(),
}


def kind_of(step: model.Step) -> StepKind[Any]:
    return KINDS[type(step)]


def names(steps: Iterable[model.Step]) -> list[str]:
    return distinct_names([step.name or kind_of(step).title(step) for step in steps])


def prefetchers() -> dict[str, Prefetcher[Any]]:
    """The prefetchers by kind name, for the step kinds that have one."""
    return {struct.kind: kind.prefetcher for struct, kind in KINDS.items() if kind.prefetcher}
