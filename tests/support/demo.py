"""A small project whose steps leave a trace, built in this process."""

import json
import textwrap
from pathlib import Path

import pytest

import kitbuild
from tests.support import Project, diff

RECIPE = """\
options:
  word: {default: plain}
  suite: {default: short, choices: [short, long]}
sources:
  app: {path: ../../app}
prepare:
  - series: demo
    in: app
env:
  FLAVOUR: mild
build:
  - name: one
    run: echo one >> TRACE; cat app/text > first; echo "$word" >> first
  - name: two
    run: echo two >> TRACE; test ! -e BROKEN; cp first second
artifacts:
  - {copy: second, to: share}
verify:
  - run: echo check >> TRACE; cat "$OUT/share/second"; echo "$suite"
    expect: ^patched
"""


class Demo(Project):
    def __init__(self, tmp_path):
        super().__init__(tmp_path / "project")
        self.trace, self.broken = tmp_path / "trace", tmp_path / "broken"
        self.cache = tmp_path / "cache"
        self.kit = self.root / "out/demo"
        self.file = self.root / "recipes/demo/recipe.yaml"
        self.write({"app/text": "original\n", "patches/demo/series": "fix.patch\n"})
        self.patch("patched")
        self.recipe(RECIPE)

    def recipe(self, body, name="demo"):
        text = textwrap.dedent(body).replace("TRACE", str(self.trace)).replace("BROKEN", str(self.broken))
        super().recipe(text, name)

    def patch(self, line):
        self.write({"patches/demo/fix.patch": diff("text", "original\n", f"{line}\n")})

    def edit(self, old, new):
        text = self.file.read_text()
        assert old in text
        self.file.write_text(text.replace(old, new, 1))

    def make(self, **arguments):
        return kitbuild.build("demo", project=self.root, **arguments)

    def fail(self, code, **arguments):
        with pytest.raises(kitbuild.KitbuildError) as caught:
            self.make(**arguments)
        assert caught.value.exit_code == code, caught.value.message
        return caught.value

    def ran(self):
        """What ran since the last call."""
        words = self.trace.read_text().split() if self.trace.exists() else []
        self.trace.write_text("")
        return words

    def manifest(self, kit=None):
        return json.loads(Path(kit or self.kit, "manifest.json").read_text())

    @property
    def result(self):
        return (self.kit / "share/second").read_text()

    @property
    def work(self):
        [directory] = self.cache.glob("work/*/live/work")
        return directory
