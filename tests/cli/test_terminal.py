"""The live view, on a pseudo-terminal. A step waits for the file `go`, so no test depends on timing."""

import json
import re
import subprocess
import sys

import pytest

import kitbuild
from kitbuild.cli.rows import row
from kitbuild.core.events import Event
from tests.support.terminal import on_terminal

CHECKS = r"""
    build: [{name: make, run: 'echo x > "$OUT/x"'}]
    verify: [{name: speed, run: echo proved 7, expect: proved, figures: {gflops: 'proved (\d)'}}]
"""


@pytest.fixture
def go(project, tmp_path):
    """Writes a recipe whose second step waits until the returned file exists."""
    project.recipe(
        f"""
        build:
          - {{name: configure, run: 'printf "no line end\\033[?25l"'}}
          - name: compile
            run: |
              echo "[1,234 / 5,678] Linking [bold]x with a name that is too long for a narrow terminal"
              until [ -e {tmp_path}/go ]; do sleep 0.02; done
          - {{name: install, run: 'echo x > "$OUT/x"'}}
        """
    )
    return tmp_path / "go"


def test_a_row_shows_the_recipe_the_step_and_its_progress_and_then_goes(project, go):
    with on_terminal(project, "build", "demo") as terminal:
        terminal.wait_for(r"demo: compile \(step 2 of 3, \d+:\d\d\) \[=== +\] 1234/5678 Linking \[bold\]x")
        go.touch()
        screen = terminal.finish()
    assert "of 3" not in screen and "Linking" not in screen
    assert len(re.findall(r"^ok +compile \(", screen, re.MULTILINE)) == screen.count("compile") == 1


def test_the_time_left_comes_from_the_last_run(project, go, tmp_path):
    go.touch()
    kitbuild.build("demo", project=project.root)
    [times] = tmp_path.glob("cache/work/*/times.json")
    times.write_text(json.dumps(dict.fromkeys(json.loads(times.read_text()), 7500)))
    go.unlink()
    with on_terminal(project, "build", "demo", "--clean") as terminal:
        terminal.wait_for(r"compile \(step 2 of 3, \d+:\d\d, about 2 h \d min left\)")


@pytest.mark.parametrize(("columns", "encoding"), [(36, "utf-8"), (70, "ascii")])
def test_ctrl_c_leaves_no_row_and_a_visible_cursor(project, go, columns, encoding):
    with on_terminal(
        project, "build", "demo", columns=columns, env={"PYTHONIOENCODING": encoding}
    ) as terminal:
        terminal.wait_for(r"demo: compile.*1234/5678" if columns > 40 else r"demo: compile \(2/3")
        terminal.type(b"\x03")
        screen = terminal.finish(130)
    assert re.search(r"\nok +configure \(.*\)\nFAILED +compile .*\n?.*\nerror: interrupted\nResume", screen)
    assert terminal.screen.cursor_visible and "^C" not in screen


def test_verbose_output_appears_above_the_row_while_the_step_runs(project, go):
    with on_terminal(project, "build", "demo", "-v") as terminal:
        terminal.wait_for(r"^output +compile \(step 2 of 3\)\n\[1,234 .* terminal\n.*demo: compile \(step 2")
        terminal.type(b"\x03")
        screen = terminal.finish(130)
    assert re.search(r"\nno line end\nok +configure", screen)
    assert "demo: compile" not in screen and terminal.screen.cursor_visible


def test_a_check_is_shown_once_with_its_figures(project):
    project.recipe(CHECKS)
    for command in (["build", "demo"], ["verify", "out/demo"]):
        with on_terminal(project, *command) as terminal:
            screen = terminal.finish()
        assert screen.count("proved") == 1 and re.search(r"gflops +7", screen)


def test_checks_that_did_not_run_now_are_in_the_report(project):
    project.recipe(CHECKS)
    kitbuild.build("demo", project=project.root)
    with on_terminal(project, "build", "demo", "--out", "copy") as terminal:
        assert re.search(r"checks \(not run now.*\n  ok  speed .*: proved", terminal.finish())


def test_a_pipe_gets_the_whole_report_and_the_terminal_does_not_repeat_it(project):
    project.recipe(CHECKS)
    with on_terminal(project, "build", "demo", stdout=subprocess.PIPE) as terminal:
        screen, report = terminal.finish(), terminal.process.stdout.read().decode()
    assert re.search(r"checks:\n  ok  speed \(.*\): proved\n +gflops +7\nsteps:\n  make ", report)
    assert "check speed" in screen and "proved" not in screen


def test_a_failed_check_gives_its_reason_once(project):
    project.recipe("verify: [{name: speed, run: exit 3}]")
    with on_terminal(project, "build", "demo") as terminal:
        screen = terminal.finish(6)
    assert "FAILED  check speed" in screen and screen.count("status 3") == 1


def test_two_recipes_have_their_own_rows_and_output(project):
    script = """if True:
        from kitbuild.cli.progress import display
        from kitbuild.core.events import Reporter
        with display(verbose=True) as listener:
            low, high = (Reporter(listener).with_fields(kit=name) for name in ("low", "high"))
            with low.task("compile") as one:
                with high.task("compile") as other:
                    one.on_output(b"from low")
                    other.on_output(b"from high\\n")
                    input()
                input()
    """
    with on_terminal(project, command=[sys.executable, "-c", script]) as terminal:
        terminal.wait_for(r"low: compile\nfrom low\noutput +high: compile\nfrom high\n.* low: .*\n.* high: ")
        terminal.type(b"\n")
        terminal.wait_for(r"^ok +high: compile .*\n.* low: compile \(\d+:\d\d\)\Z")


def test_an_overdue_step_has_no_estimate():
    step = Event("started", "compile").changed(recipe="demo", step=1, steps=2, expected_seconds=200)
    assert "about 3 min left" in row(step.changed(seconds=20), 100).plain
    assert "about 1 s left" in row(step.changed(seconds=199.9), 100).plain
    assert row(step.changed(seconds=201), 100).plain.endswith("(step 1 of 2, 3:21)")


def test_a_row_fits_every_width_and_cuts_the_name_before_the_time_left():
    step = Event("progress", "编译\t" * 20, "a\nb" * 50, 1, 2, 5)
    step = step.changed(recipe="demo", step=2, steps=5, expected_seconds=65)
    for width in range(1, 200):
        text = row(step, width)
        assert text.cell_len <= width and text.plain.isprintable()
        assert width < 40 or "1 min left)" in text.plain
