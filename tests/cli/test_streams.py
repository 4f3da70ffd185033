"""kitbuild works, or ends cleanly, when a standard stream is closed or cannot be written."""

import json
import os
import subprocess

import pytest

from tests.support import KITBUILD

RECIPE = """
    build: [{run: 'echo from the step; echo x > "$OUT/x"'}]
    verify: [{run: 'cat "$OUT/x"', expect: x}]
"""


def run(project, redirections, *args, **streams):
    command = ["bash", "-c", f'exec "$@" {redirections}', "bash", *KITBUILD, *args]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.run(command, cwd=project.root, text=True, **streams)


@pytest.fixture
def unread_pipe():
    read_end, write_end = os.pipe()
    os.close(read_end)
    yield write_end
    os.close(write_end)


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_build_works_with_closed_streams(project, tmp_path, closed):
    project.recipe(RECIPE)
    done = run(project, closed, "build", "demo", "--json")
    assert done.returncode == 0 and "Traceback" not in done.stderr
    assert not done.stdout or json.loads(done.stdout)["ok"]
    [log] = tmp_path.glob("cache/work/*/logs/step-*")
    assert log.read_text() == "from the step\n"


def test_no_file_takes_the_place_of_a_closed_stream(project):
    project.recipe(RECIPE)
    project.build()
    script = f"links=$(readlink /proc/{{$PPID,$$}}/fd/[012]); echo $links > {project.root}/links"
    assert run(project, "<&- >&- 2>&-", "shell", "demo", "-c", script).returncode == 0
    assert (project.root / "links").read_text().split() == [os.devnull] * 6


@pytest.mark.parametrize(
    ("args", "status"), [(["list"], 141), (["--help"], 141), (["schema"], 141), (["why", "x", "--json"], 2)]
)
def test_output_without_a_reader_ends_quietly(project, unread_pipe, args, status):
    done = run(project, "", *args, stdout=unread_pipe)
    assert done.returncode == status and "Broken" not in done.stderr


def test_messages_without_a_reader_change_no_result(project, unread_pipe):
    project.recipe(RECIPE)
    for recipe, status in (("demo", 0), ("absent", 2)):
        done = run(project, "", "build", recipe, "--json", stderr=unread_pipe)
        assert done.returncode == json.loads(done.stdout)["exit_code"] == status


def test_output_to_a_full_disk_is_an_error(project):
    done = run(project, ">/dev/full", "list")
    assert (done.returncode, done.stderr.count("\n")) == (3, 1) and "No space left" in done.stderr
