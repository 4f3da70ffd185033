"""The release's commands, flags, exit codes, JSON, file formats and Python API keep working."""

import json
import platform
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
import yaml

import kitbuild
from kitbuild.deliver.image import pack_kit
from kitbuild.events import Reporter
from tests.compat import sample
from tests.support import write

# `python -m kitbuild` for each argument, in one process because starting is most of the cost.
RUN_EACH = """
import runpy, sys
for line in sys.argv[1:]:
    sys.argv = line.split()
    try:
        runpy.run_module("kitbuild", run_name="__main__")
    except SystemExit as end:
        assert not end.code, line
"""


def recorded(name):
    return yaml.safe_load((sample.FORMAT1 / name).read_text())


def test_every_command_takes_its_flags():
    """An unknown flag is refused before --help is acted on, and --help before any other flag."""
    lines = [f"{command} --help {' '.join(flags)}" for command, flags in recorded("flags.yaml").items()]
    subprocess.run([sys.executable, "-c", RUN_EACH, *lines, "kitbuild -h", "kitbuild --version"], check=True)


def test_commands_keep_their_exit_codes_and_json(project):
    """The session also reads a recipe, nightly files and a configuration that use every key."""
    today = sample.answers(project)
    lost = {command: set(old) - today[command] for command, old in recorded("answers.yaml").items()}
    assert {command: places for command, places in lost.items() if places} == {}
    assert project.run("shell", "demo", "compile", "-c", "ls").stdout.count("libanswer.so") == 1


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_signals_keep_their_exit_codes(project, number):
    process = project.start("build", "faults", "-o", "fault=wait")
    next(line for line in process.stderr if "waiting" in line)  # the step's name
    process.send_signal(number)
    process.communicate()
    assert process.returncode == 128 + number


def test_shipped_recipes_keep_their_options(project):
    for recipe, options in recorded("options.yaml").items():
        today = project.run("show", recipe, "--json").json["options"]
        for name, choices in options.items():
            allowed = today[name]["choices"]  # none: any value
            assert not allowed or (choices and set(choices) <= set(allowed)), (recipe, name)


@pytest.mark.parametrize(
    ("recipe", "option", "flags", "sources"),
    [
        ("sgemm", "wheel_arch", [], ["openblas"]),
        ("eigen-kblas", "wheel_arch", ["-o", "blas=openblas"], ["openblas"]),
        ("tensorflow-kblas-op", "wheel_arch", ["-o", "blas=openblas"], ["openblas", "tensorflow"]),
        ("tensorflow-kdnn", "bazel_arch", [], ["bazel"]),
    ],
)
def test_an_option_that_became_a_table_still_selects_the_download(project, recipe, option, flags, sources):
    def shown(*more):
        plan = project.run("show", recipe, *flags, *more, "--json").json["plan"]
        return [plan["sources"][name] for name in sources]

    here = platform.machine()
    [other] = {"x86_64", "aarch64"} - {here}
    native, foreign = shown(), shown("-o", f"{option}={other}")
    assert shown("-o", f"{option}={here}") == native
    assert all(one["sha256"] != two["sha256"] for one, two in zip(native, foreign))
    assert shown("--target", other) == (foreign if option == "wheel_arch" else native)
    assert option not in project.run("show", recipe).stdout


def test_the_python_functions_take_their_keywords(project, tmp_path, capfd):
    events, arch = [], platform.machine()
    common = {"project": project.root, "options": {"speed": "7"}, "target": arch}
    report = kitbuild.build(
        "demo",
        **common,
        out=tmp_path / "kit",
        sources={"src": project.root / "recipes/demo/src"},
        refs={"app": "main"},
        jobs=1,
        waive=["cpu"],
        on_event=events.append,
        bundle=None,
        clean=True,
        **dict.fromkeys(["resume", "offline", "locked", "sandbox", "ccache", "dry_run"], False),
    )
    assert report["checks"][1]["figures"] == {"gflops": 7}
    overrides = json.loads((tmp_path / "kit/manifest.json").read_text())["overrides"]
    assert [list(overrides[key]) for key in ("sources", "refs", "waived")] == [["src"], ["app"], ["cpu"]]
    assert events[0]._fields == ("kind", "task", "text", "done", "total", "seconds")
    assert {"started", "done"} <= {event.kind for event in events}

    verified = kitbuild.verify(report["kit"], options={"speed": "8"}, waive=["cpu"], on_event=events.append)
    assert verified["checks"][1]["figures"] == {"gflops": 8}
    assert kitbuild.doctor("demo", **common)["ok"]
    assert "demo" in [each["name"] for each in kitbuild.list_recipes(project.root)["recipes"]]
    with pytest.raises(kitbuild.KitbuildError) as raised:
        kitbuild.build("faults", project=project.root)
    error = raised.value
    assert error.exit_code == 1 and error.message and error.hint and "broken" in error.details["excerpt"]
    assert capfd.readouterr() == ("", "")


def test_pack_kit_reports_to_a_subclass_of_reporter(tmp_path, monkeypatch):
    """It gets as far as the build of the image, where the stand-in for podman fails."""
    tasks = []

    class Tasks(Reporter):
        @contextmanager
        def task(self, name):
            tasks.append(name)
            with super().task(name) as task:
                yield task

    podman = f"""#!/bin/sh
        [ "$1" != build ] && echo '[{{"Architecture": "{platform.machine()}"}}]'
    """
    monkeypatch.setenv("PATH", f"{write(tmp_path / 'bin', {'podman': podman})}:{sample.PATH}")
    with pytest.raises(kitbuild.KitbuildError) as raised:
        pack_kit(sample.restore_kit(tmp_path / "kit"), tag="demo:1", reporter=Tasks())
    assert raised.value.exit_code == 1 and tasks
