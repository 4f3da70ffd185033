"""Hosts as clusters and containers really have them."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import KITBUILD, commit, write
from tests.support.check_harness import FOREIGN

RESULT = "build: {run: mkdir $OUT/lib; echo done > $OUT/lib/result}\nverify: {run: cat $OUT/lib/result}"
COMPILES = "build: {run: \"echo 'int main() { return V; }' | $CC -xc - -o $OUT/main\"}"


def compiled(target, code, *flags):
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-xc", "-", *flags, "-o", target], input=code, text=True, check=True)
    return target


def test_a_module_whose_compiler_needs_its_library_path(project, tmp_path):
    module = tmp_path / "module"
    compiled(module / "lib/libsite.so", "void site(void) {}", "-shared", "-fPIC")
    start = "void site(); int execv(); int main(int n, char **v) { site(); execv(v[0] = GCC, v); }"
    compiled(module / "bin/gcc", start, f'-DGCC="{shutil.which("gcc")}"', "-w", f"-L{module}/lib", "-lsite")
    project.recipe(
        COMPILES.replace("V;", "0;").replace("$OUT/main", "$OUT/main; echo $CC$(env | grep LD_LIB) >$OUT/env")
    )
    project.build(env={"PATH": f"{module}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{module}/lib"})
    assert (project.root / "out/demo/env").read_text() == "gcc\n"


def test_a_module_that_has_gcc_but_no_cc(project, tmp_path):
    module = write(tmp_path / "module", {"gcc": f'#!/bin/sh\nexec {shutil.which("gcc")} -DV=7 "$@"\n'})
    project.recipe(COMPILES)
    said = project.run("build", "demo", env={"PATH": f"{module}:{os.environ['PATH']}", "CC": "gcc"}).stderr
    assert subprocess.run([project.root / "out/demo/main"]).returncode == 7 and "ignored" not in said


@pytest.mark.parametrize(("name", "value"), [("CC", "clang-99"), ("CFLAGS", "-O3")])
def test_a_variable_of_the_caller_that_is_ignored_gets_a_note(project, name, value):
    project.recipe(RESULT)
    assert (
        f"{name}={value} in your environment is ignored"
        in project.run("build", "demo", env={name: value}).stderr
    )


def test_a_cache_without_locks(project, tmp_path):
    code = "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }"
    env = {"LD_PRELOAD": str(compiled(tmp_path / "nfs.so", code, "-shared", "-fPIC"))}
    project.recipe(f"build: {{run: echo >> {tmp_path}/runs; sleep 0.5; touch $OUT/x}}")
    builds = [project.start("build", "demo", env=env) for _ in range(2)]
    assert [(each.communicate(), each.returncode)[1] for each in builds] == [0, 0]
    assert (tmp_path / "runs").read_text() == "\n"


def test_a_long_cache_path_leaves_room_for_sockets(project, tmp_path):
    bind = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/' + 'x' * 40)"
    project.write({"recipes/demo/src/bind.py": bind})
    project.recipe(f"sources: {{src: {{path: src}}}}\nbuild: {{run: {sys.executable} src/bind.py}}")
    project.build(env={"KITBUILD_HOME": str(tmp_path / ("long" * 30))})


@pytest.mark.parametrize("umask", [0o077, 0o002])
def test_a_kit_has_the_same_modes_under_any_umask(project, umask):
    project.recipe(RESULT)
    project.start("build", "demo", preexec_fn=lambda: os.umask(umask)).communicate()
    kit = project.root / "out/demo"
    assert {each.stat().st_mode & 0o777 for each in [kit, *kit.rglob("*")]} == {0o644, 0o755}


def test_a_shared_out_directory_keeps_its_mode(project, tmp_path):
    project.recipe(RESULT)
    (tmp_path / "team").mkdir()
    (tmp_path / "team").chmod(0o2750)
    for flags in ([], ["--clean"]):
        project.build("--out", tmp_path / "team", *flags)
        assert (tmp_path / "team").stat().st_mode & 0o7777 == 0o2750


@pytest.mark.full
def test_pruning_needs_no_free_space(project, tmp_path):
    project.recipe(RESULT)
    kitbuild, cache = " ".join(KITBUILD), tmp_path / "cache"
    script = f"""
        set -e; mkdir {cache}; mount -t tmpfs -o size=4m,nr_inodes=300 tmpfs {cache}; {kitbuild} build demo
        if touch {cache}/{{1..300}} 2>/dev/null; then exit 1; fi
        {kitbuild} cache prune --all; touch {cache}/room
    """
    subprocess.run(["unshare", "-rm", "bash", "-c", script], cwd=project.root, check=True)


@pytest.mark.full
def test_a_cross_build_does_not_see_the_hosts_packages(project):
    script = "/usr/bin/pkg-config --exists openblas && touch $OUT/found || touch $OUT/absent"
    project.recipe(f"build: {{run: {script}}}")
    assert project.build()["artifacts"] == ["found"]
    assert project.build("--target", FOREIGN)["artifacts"] == ["absent"]


@pytest.fixture
def as_user():
    if os.geteuid():
        pytest.skip("only root can be several users")
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        shared = Path(directory)
        os.chown(shared, 0, 61000)
        shared.chmod(0o2777)

        def run(user, *args):
            env = {"PATH": "/usr/bin:/bin", "KITBUILD_HOME": f"{shared}/cache"}  # and no HOME
            # The capability lets it read this Python, and write nothing more.
            become = ["setpriv", f"--reuid={user}", "--regid=61000", "--clear-groups"]
            become += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
            command = ["sh", "-c", 'umask 002; exec "$@"', "sh", *become, *KITBUILD, *map(str, args)]
            done = subprocess.run(command, cwd=shared, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

        yield shared, run


@pytest.mark.full
def test_two_users_with_no_home_share_a_cache_directory(as_user):
    shared, run = as_user
    commit(shared / "upstream", {"m.c": "int m = X;\n"})
    recipe = (
        f"format: 1\nname: demo\noptions: {{x: 0}}\nsources: {{app: {{git: 'file://{shared}/upstream'}}}}\n"
    )
    write(shared, {"recipes/demo/recipe.yaml": recipe + "build: {run: $CC -DX=$x -c app/m.c -o $OUT/m.o}"})
    for user in (61001, 61002):
        subprocess.run(["chown", "-R", str(user), shared / "upstream"], check=True)
        run(user, "build", "demo", "-o", f"x={user}")
    for user in (61002, 61001):
        run(user, "cache", "prune", "--all")
    assert not list(shared.glob("cache/**/m.o"))
