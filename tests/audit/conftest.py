import json
import os
import shutil
import subprocess
import textwrap

import pytest

import kitbuild
from tests.support.kind_examples import SOURCE, write_recipe


class Audited:
    """Builds a kit from one script. The source `src` has answer.c, and caller.c, which prints its result."""

    def __init__(self, project, tmp_path):
        self.project, self.cache = project, tmp_path / "cache"
        self.kit = project.root / "out/demo"
        self.write({name: SOURCE[name] for name in ("answer.c", "caller.c", "main.c")})

    def write(self, files):
        self.project.write({f"recipes/demo/src/{name}": text for name, text in files.items()})

    def build(self, script, target=None, **sections):
        """Returns the audit's findings, as `LEVEL RULE FILE`."""
        step = {"run": f"mkdir $OUT/bin $OUT/lib\n{textwrap.dedent(script)}"}
        write_recipe(self.project, build=[step], **sections)
        self.report = kitbuild.build("demo", project=self.project.root, out=self.kit, target=target)
        self.manifest = json.loads((self.kit / "manifest.json").read_text())
        self.messages = "\n".join(each["message"] for each in self.report["audit"]["findings"])
        return {f"{each['level']} {each['rule']} {each['file']}" for each in self.report["audit"]["findings"]}

    def refused(self, script, **sections):
        with pytest.raises(kitbuild.KitbuildError) as caught:
            self.build(script, **sections)
        assert caught.value.exit_code == 6, caught.value.message
        assert not self.kit.exists()
        return caught.value.message

    def elsewhere(self, script):
        """Runs a user's script on the kit, after it has moved to $KIT and the cache is gone."""
        if self.kit.exists():
            self.moved = self.kit.rename(self.cache.with_name("moved"))
            shutil.rmtree(self.cache)
        env = {"PATH": os.environ["PATH"], "KIT": str(self.moved)}
        source = self.project.root / "recipes/demo/src"
        done = subprocess.run(["bash", "-ec", script], cwd=source, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


@pytest.fixture
def audited(project, tmp_path):
    return Audited(project, tmp_path)
