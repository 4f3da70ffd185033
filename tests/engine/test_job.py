"""The engine's seams: jobs that are derived, stores that are injected, and entries from other files."""

import contextlib
import dataclasses
import shutil

import pytest

from kitbuild.engine.build import Build
from kitbuild.engine.job import Job
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit


def test_a_derived_job_leaves_the_first_as_it_was(project):
    project.recipe("sources: {here: {path: .}, gone: {path: nowhere}}")
    job = Job.resolve(Request("demo", project.root))
    smaller = job.without_sources(job.absent_sources())
    assert list(smaller.sources.ids()) == list(smaller.plan.recipe.sources) == ["here"]
    assert list(job.sources.origins) == list(job.plan.recipe.sources) == ["here", "gone"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        job.plan = smaller.plan


class DirectoryStore:
    def __init__(self, root):
        self.root = root

    def locked(self, key):
        return contextlib.nullcontext()

    def find(self, key):
        return Kit.open(self.root / key) if (self.root / key).exists() else None

    def add(self, kit):
        return Kit.open(shutil.copytree(kit.path, self.root / kit.manifest.key))


def test_another_store_serves_a_host_with_an_empty_cache(project, tmp_path):
    project.recipe("build: {run: echo made > $OUT/file}")
    store, actions = DirectoryStore(tmp_path / "store"), []
    for _ in range(2):
        actions.append(Build(Job.resolve(Request("demo", project.root)), store).run()["action"])
        assert (project.root / "out/demo/file").read_text() == "made\n"
        assert not (tmp_path / "cache/kits").exists()
        shutil.rmtree(tmp_path / "cache")
        shutil.rmtree(project.root / "out")
    assert actions == ["clean", "restore"]
