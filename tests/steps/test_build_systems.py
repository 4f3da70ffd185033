"""What the steps make, autotools and meson each promise, on small projects under the real tools."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import diff
from tests.support.check_harness import FOREIGN

pytestmark = pytest.mark.full

MAIN = '#include <stdio.h>\n#include <low.h>\nint main(void) { printf("%s %d\\n", WORDS, low()); }\n'
FILES = {
    "app/main.c": MAIN,
    # Like many real makefiles, it ignores CPPFLAGS and LDFLAGS.
    "app/plain/Makefile": "CC = gcc\nmain: ../main.c\n\t$(CC) $< -llow -o $@\n"
    "install: main\n\tinstall -D main $(DESTDIR)/usr/local/bin/main\n",
    "app/configure.ac": "AC_INIT([a], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
    "AC_CHECK_LIB([low], [low])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "app/Makefile.am": "bin_PROGRAMS = main\n",
    "app/meson.build": "project('a', 'c')\nlow = meson.get_compiler('c').find_library('low')\n"
    "executable('main', 'main.c', dependencies: low, install: true)\n",
    "patches/demo/series": "# none yet\n",
}
STEPS = {
    "make": "{make: {install: true}, in: app/plain}",
    "autotools": "autotools: {source: app, reconf: true, install: true}",
    "meson": "meson: {source: app, install: true}",
}
LOW = """
    build:
      - run: |
          mkdir "$OUT/lib" "$OUT/include"
          echo 'int low(void);' > "$OUT/include/low.h"
          echo 'int low(void) { return 7; }' | $CC -shared -fPIC -x c - -o "$OUT/lib/liblow.so"
"""


@pytest.fixture(autouse=True)
def tools_from_the_test_extras(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}")


def write_recipe(project, step):
    project.write(FILES)
    project.recipe(LOW, "low")
    project.recipe(f"""
        incremental: true
        needs: {{low: low}}
        sources: {{app: {{path: ../../app}}}}
        prepare: [{{series: demo, in: app}}]
        build:
          - define: {{WORDS: '"two words"'}}
          - {step}
        verify: [{{run: '$RUNNER "$OUT/bin/main"', expect: .+}}]
    """)


def add_patch(project, name, old, new):
    project.write({"patches/demo/series": "fix.patch\n", "patches/demo/fix.patch": diff(name, old, new)})


@pytest.mark.parametrize("step", STEPS)
def test_defines_needs_and_a_patch_reach_a_kit_that_stands_alone(project, tmp_path, step):
    write_recipe(project, STEPS[step])
    assert "two words 7" in project.build()["checks"][0]["summary"]
    add_patch(project, "main.c", MAIN, MAIN.replace("low())", "low() + 1)"))
    report = project.build()
    assert report["action"] == "incremental"
    kit = Path(report["kit"]).rename(tmp_path / "moved")
    (tmp_path / "cache").rename(tmp_path / "gone")
    (project.root / "out").rename(tmp_path / "gone-too")
    assert subprocess.check_output([kit / "bin/main"], text=True) == "two words 8\n"


@pytest.mark.parametrize("step", STEPS)
def test_a_cross_build_links_the_need_for_the_target(project, step):
    write_recipe(project, STEPS[step])
    assert "two words 7" in project.build("--target", FOREIGN)["checks"][0]["summary"]


def test_meson_finds_a_static_library_of_a_need_in_a_cross_build(project):
    write_recipe(project, STEPS["meson"])
    archive = '-c -x c - -o low.o; $AR rc "$OUT/lib/liblow.a" low.o'
    project.recipe(LOW.replace('-shared -fPIC -x c - -o "$OUT/lib/liblow.so"', archive), "low")
    project.write({"app/meson.build": FILES["app/meson.build"].replace("'low')", "'low', static: true)")})
    assert "two words 7" in project.build("--target", FOREIGN)["checks"][0]["summary"]


@pytest.mark.parametrize(("step", "flag"), [("make", "-j3"), ("autotools", "-j3"), ("meson", "-j 3")])
def test_the_job_count_is_passed_on(project, step, flag):
    write_recipe(project, STEPS[step])
    assert flag in project.run("build", "demo", "-v", "-j", "3").stderr


@pytest.mark.parametrize(
    ("flags", "variables", "level"),
    [
        ([], "{}", "size"),
        (["--env", "CFLAGS=-O0"], "{}", "none"),
        (["--env", "CFLAGS=-O0"], "{CFLAGS: -O1}", "speed"),
    ],
)
def test_cflags_that_are_set_reach_a_makefile_with_its_own(project, flags, variables, level):
    source = "#if __OPTIMIZE_SIZE__\nsize\n#elif __OPTIMIZE__\nspeed\n#else\nnone\n#endif\n"
    makefile = "CFLAGS = -Os\nlevel:\n\t$(CC) $(CFLAGS) -E -P level.c >$(OUT)/level\n"
    project.write({"app/level.c": source, "app/Makefile": makefile})
    project.recipe(
        f"sources: {{app: {{path: ../../app}}}}\nbuild: [{{make: {{variables: {variables}}}, in: app}}]"
    )
    assert Path(project.build(*flags)["kit"], "level").read_text().strip() == level


def test_a_makefile_that_would_install_onto_the_host_is_stopped(project, tmp_path):
    project.write({"app/Makefile": f"all:\ninstall:\n\ttouch {tmp_path}/installed\n"})
    project.recipe("sources: {app: {path: ../../app}}\nbuild: [{make: {install: true}, in: app}]")
    assert "neither PREFIX" in project.build(status=1)["error"]["message"]
    assert not (tmp_path / "installed").exists()


def test_a_patch_to_configure_ac_needs_reconf(project):
    write_recipe(project, "autotools: {source: app}")
    subprocess.run(["autoreconf", "--install"], cwd=project.root / "app", check=True, capture_output=True)
    add_patch(project, "configure.ac", FILES["app/configure.ac"], FILES["app/configure.ac"] + "# new\n")
    assert "reconf: true" in project.build(status=1)["error"]["hint"]
