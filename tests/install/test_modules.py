"""The modulefiles, with real Lmod and Environment Modules."""

import json
import os
import subprocess

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.full

SUMMARY = '[exec touch ran] $env(HOME) "{ ]]) os.execute("touch ran") --\nexec touch ran \\'


@pytest.mark.parametrize(
    "system",
    ["/usr/share/lmod/lmod/init/bash", ROOT / ".tools/modules/init/bash"],
    ids=["lmod", "environment-modules"],
)
def test_the_module_follows_installs_and_rollbacks(project, answer, tmp_path, system):
    prefix = tmp_path / "the [鲲鹏] $HOME kits"
    (tmp_path / "a.c").write_text(
        '#include <stdio.h>\nint answer(void); int main(void) { printf("%d\\n", answer()); }'
    )

    def loaded(name="demo"):
        script = f"""
            . {system}; module use "$1"; module whatis {name}; module load {name}
            cc a.c -lanswer && ./a.out; module unload demo; echo "${{LD_LIBRARY_PATH-gone}}"
        """
        (tmp_path / "modules").unlink(missing_ok=True)
        (tmp_path / "modules").symlink_to(prefix / "modulefiles")
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LANG": "C.UTF-8"}
        done = subprocess.run(
            ["bash", "-c", script, "", tmp_path / "modules"],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
        )
        assert not (tmp_path / "ran").exists()
        assert done.stdout.split()[-1:] == ["gone"], done.stderr
        return done.stdout.split()[-2]

    recipe = project.root / "recipes/demo/recipe.yaml"
    versions = []
    for value in (1, 2):
        kit = answer(value)
        recipe.write_text(
            recipe.read_text().replace("A small C library, built and checked", json.dumps(SUMMARY))
        )
        project.build("-o", f"answer={value}")
        versions.append(project.run("install", kit, "--prefix", prefix, "--json").json["version"])
        assert loaded() == str(value)
    project.run("install", "demo", "--prefix", prefix, "--rollback")
    assert (loaded(), loaded(f"demo/{versions[1]}")) == ("1", "2")
