"""kitbuild itself as an aarch64 program, with the compiler, Python and git of openEuler 22.03's time."""

import json
import re
from pathlib import Path

import pytest

from tests.support import ROOT, arm_host, real_tensorflow
from tests.support.blas_stand_ins.builds import checks_of, on_x86, output_of

pytestmark = [pytest.mark.full, on_x86]


@pytest.mark.parametrize("tests", ["tests/checks/test_calls.py", "tests/recipes/test_kdnn_breakpoint.py"])
def test_the_proofs_of_calls(tmp_path, tests):
    run = [
        "python3",
        "-m",
        "pytest",
        "-m",
        "not full",
        f"--basetemp={tmp_path}/tests",
        "-p",
        "no:cacheprovider",
    ]
    said = output_of(*arm_host.command(ROOT, *run, tests, shared=tmp_path))
    assert "Python 3.9." in said and re.search(r"= \d+ passed(, \d+ deselected)? in", said), said


def test_eigen_kblas(tmp_path):
    project = arm_host.ArmProject(tmp_path / "project")
    arguments = ["-o", "blas=openblas", "--source", f"tensorflow={real_tensorflow.wheel()}"]
    report = project.build(*arguments, recipe="eigen-kblas")
    assert checks_of(report)["float on a thread pool"]["details"]["calls"][0]["count"] > 0
    manifest = json.loads(Path(report["kit"], "manifest.json").read_text())
    versions = {tool["name"]: tool["version"] for tool in manifest["tools"]}
    assert (manifest["arch"], versions["c++"][:3], versions["git"][:5]) == ("aarch64", "10.", "2.30.")
    assert project.build(*arguments, recipe="eigen-kblas")["action"] == "nothing"
