"""Builds the recipe tensorflow-kdnn with the real Bazel, on miniatures unless other sources are given."""

import os
import sys

from tests.support import miniatures, real_bazel
from tests.support.blas_stand_ins.builds import SharingProject, options
from tests.support.miniatures import waive

RECIPE = "tensorflow-kdnn"
PYTHON = "{}.{}".format(*min(sys.version_info[:2], (3, 11)))


class Rehearsal:
    def __init__(self, directory):
        self.directory = directory
        self.kdnn = miniatures.kdnn(directory / "kdnn", "guide")
        self.upstream = miniatures.tensorflow(directory / "tensorflow")
        self.sources = {
            "tensorflow": f"file://{self.upstream}",
            "boostkit": miniatures.boostkit(directory / "boostkit", self.upstream),
        }
        self.project = SharingProject(directory / "project", directory / "cache")

    def build(self, *args, status=0, recipe=RECIPE, sources=(), env=(), **chosen):
        given = [
            *options(**{"kdnn": self.kdnn, "python": PYTHON, **chosen}),
            *waive("arch", "cpu", "memory_gb", "disk_gb"),
        ]
        path = [os.path.dirname(os.path.realpath(sys.executable)), os.environ["PATH"]]
        sources = {**self.sources, "bazel": real_bazel.launcher(self.directory / "bin"), **dict(sources)}
        if chosen.get("bazel") == "host":
            path.insert(0, str(sources.pop("bazel").parent))
        given += [word for name, place in sources.items() for word in ("--source", f"{name}={place}")]
        env = {"PATH": ":".join(path), "PIP_DEFAULT_TIMEOUT": "77", **dict(env)}
        return self.project.build(*given, *args, recipe=recipe, status=status, env=env)
