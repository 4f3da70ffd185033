"""Builds a recipe's kit in the builder stage, with what the shared caches already have.

Only that stage knows its compilers, and so the keys. This host downloads the kits and tests their signatures,
so the stage needs no login, no skopeo and no ssh-keygen.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from kitbuild.commands.image import context, network
from kitbuild.commands.image.container_engine import ContainerEngine
from kitbuild.commands.image.inputs import BUILT_KIT, EXPLANATION, ContextInputs
from kitbuild.commands.image.options import ImageOptions
from kitbuild.commands.image.spec import ImageSpec
from kitbuild.core.errors import KitbuildError
from kitbuild.core.files import fresh_dir, remove
from kitbuild.shared.caches import SharedCaches, rejection


class BuilderStage:
    def __init__(
        self,
        engine: ContainerEngine,
        spec: ImageSpec,
        stack: Sequence[ContextInputs],
        options: ImageOptions,
        scratch: Path,
    ) -> None:
        self._engine, self._spec, self._stack = engine, spec, stack
        self._options, self._scratch = options, scratch
        self._credentials = {name: text for inputs in stack for name, text in inputs.credentials().items()}
        self._repositories = [each for inputs in stack for each in inputs.remote_repositories()]

    @property
    def downloaded(self) -> list[str]:
        return [inputs.job.kit_name for inputs in self._stack if inputs.downloaded]

    def build(self, shared: SharedCaches | None) -> Path:
        """Returns the kit's directory on this host."""
        if shared and shared.all:
            for count in range(1, len(self._stack) + 1):
                self._download(self._stack[:count], shared)
        return self._copy_out(self._build("build the kit", self._stack), BUILT_KIT)

    def _download(self, stack: Sequence[ContextInputs], shared: SharedCaches) -> None:
        """Gets the last kit of `stack`. The engine's layer cache keeps what comes before it."""
        inputs, name = stack[-1], stack[-1].job.plan.recipe.name
        image = self._build(f"find the key of {name}", stack, explain=True)
        keys = json.loads(self._copy_out(image, EXPLANATION).read_bytes())["keys"]
        for cache, key in shared.holders(name, keys):
            try:
                scratch = fresh_dir(self._scratch / f"download-{len(stack)}")
                inputs.downloaded, _ = shared.download(cache, name, key, scratch)
                self._build(f"verify the downloaded {name}", stack)
                return
            except KitbuildError as error:
                inputs.downloaded = None
                inputs.job.reporter.warn(rejection(cache, name, key, error))

    def _build(self, title: str, stack: Sequence[ContextInputs], *, explain: bool = False) -> str:
        directory = fresh_dir(self._scratch / "context")
        context.for_recipe(directory, self._spec, stack, self._options.rpm_files(), explain=explain)
        private = network.write(directory, self._credentials, self._repositories)
        return self._engine.build(title, directory, "builder", private, cache=self._options.cache)

    def _copy_out(self, image: str, path: str) -> Path:
        remove(copy := self._scratch / Path(path).name)
        with self._engine.container(image, ["true"]) as name:
            self._engine.copy(f"{name}:{path}", copy)
        return copy
