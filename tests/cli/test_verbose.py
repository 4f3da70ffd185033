"""`-v` with stderr on a pipe."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import KITBUILD

RECIPE = """
    build: [{name: make, run: 'echo said the step; echo x > "$OUT/x"'}]
    verify: [{run: 'echo said the check >&2'}]
"""


def test_output_goes_to_stderr_and_only_when_asked(project):
    project.recipe(RECIPE)
    run = project.run("build", "demo", "-v", "--json")
    assert run.json["ok"] and "start   make (step 1 of 1)\nsaid the step\nok      make" in run.stderr
    assert "\nsaid the check\n" in run.stderr
    assert "\nsaid the check\n" in project.run("verify", "out/demo", "-v").stderr
    assert "\nsaid the check\n" not in project.run("verify", "out/demo").stderr


def test_output_is_masked_as_in_the_log(project):
    project.recipe(
        """
        options: {api_token: {default: none}}
        build:
          - run: printf %s "${api_token:0:5}"; sleep 0.2; printf '%s \\377\\n' "${api_token:5}"
        """
    )
    run = project.run("build", "demo", "-v", "--json", "-o", "api_token=s3cret-word")
    assert Path(run.json["steps"][0]["log"]).read_bytes() == b"*** \xff\n"
    assert "\n*** \ufffd\n" in run.stderr and "s3cre" not in run.stderr


def test_a_reader_that_leaves_does_not_end_the_build(project):
    project.recipe("build: [{run: 'seq 300000; echo x > \"$OUT/x\"'}]")
    with project.start("build", "demo", "-v", "--json") as build:
        assert "1\n" in build.stderr
        build.stderr.close()
        report = json.load(build.stdout)
    assert build.returncode == 0
    assert Path(report["steps"][0]["log"]).read_text().endswith("\n300000\n")


@pytest.mark.parametrize("blocking", [True, False])
def test_a_long_line_arrives_whole_and_is_not_kept_in_memory(project, blocking):
    size = 80_000_000 if blocking else 2_000_000
    project.recipe(f"build: [{{run: 'head -c {size} /dev/zero; grep VmHWM /proc/$PPID/status'}}]")
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, blocking)
    command = [*KITBUILD, "build", "demo", "-v"]
    with subprocess.Popen(command, cwd=project.root, stdout=subprocess.DEVNULL, stderr=write_end) as build:
        os.close(write_end)
        zeros, text = 0, b""
        while chunk := os.read(read_end, 1 << 14):
            zeros, text = zeros + chunk.count(0), text + chunk.replace(b"\0", b"")
    os.close(read_end)
    assert build.returncode == 0 and zeros == size
    assert int(text.split(b"VmHWM:")[1].split()[0]) < 80_000  # in kB
