"""What a step sees."""

import os
import resource
import shutil
import socket
import subprocess

import pytest

from tests.support import write


def printed(demo, recipe, script, **arguments):
    demo.recipe(f'{recipe}\nbuild:\n  - run: |\n      {{ {script}; }} > "$OUT/printed"\n')
    demo.make(out=demo.kit, **arguments)
    return (demo.kit / "printed").read_text()


def test_is_fixed(demo, monkeypatch):
    for name in ("CFLAGS", "LD_LIBRARY_PATH", "PYTHONPATH", "MAKEFLAGS", "LANGUAGE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, "callers")
    before = os.umask(0o077)
    try:
        text = printed(
            demo, "options: {word: a}\nenv: {N: 'x${JOBS}'}", "env; echo umask=$(umask) $word", jobs=3
        )
    finally:
        os.umask(before)
    env = dict(line.split("=", 1) for line in text.splitlines())
    assert [name for name, value in env.items() if value == "callers"] == ["CUDA_VISIBLE_DEVICES"]
    wanted = {"N": "x3", "TZ": "UTC", "LC_ALL": "C.UTF-8", "RUNNER": "", "LDFLAGS": "", "umask": "0022 a"}
    assert wanted.items() <= env.items()
    assert "word" not in env


@pytest.mark.parametrize(
    "value", ["$(touch hacked)", "a'b\"c`d`", "${WORK}", "two\nlines", "中文 ;&|", "", "$${"]
)
def test_a_value_stays_text(demo, value):
    text = printed(
        demo, "options: {word: a}\nenv: {W: '${word}'}", 'printf %s "$word$W"', options={"word": value}
    )
    assert text == value * 2


def test_a_required_tool_comes_from_the_callers_path_and_its_neighbours_do_not(demo, tmp_path, monkeypatch):
    host = write(tmp_path / "my tools", {"sort": '#!/bin/sh\necho "$0" "$1"\n', "neighbour": "#!/bin/sh\n"})
    monkeypatch.setenv("PATH", f"{host}:{os.environ['PATH']}")
    text = printed(demo, "requires: [{tool: sort}]", "sort 'a b'; command -v neighbour || true")
    assert text == f"{host}/sort a b\n"


def test_a_shim_that_hands_over_to_the_next_on_path_does_not_loop(demo, tmp_path, monkeypatch):
    host = write(tmp_path / "shims", {"seq": '#!/bin/sh\nexec seq "$@"\n'})
    monkeypatch.setenv("PATH", f"{host}:{os.environ['PATH']}")
    assert printed(demo, "requires: [{tool: seq}]", "timeout 20 seq 2") == "1\n2\n"


def test_activation_and_path(demo, tmp_path):
    script = f'export VENDOR="$1$UNSET" PATH={tmp_path}/kit/bin:$PATH\necho noise\n'
    write(tmp_path / "kit", {"env.sh": script, "bin/vendorcc": "#!/bin/sh\necho 4.2.0\n"})
    demo.write({"app/bin/own": "#!/bin/sh\necho own\n"})
    recipe = f"""
activate: {{script: {tmp_path}/kit/env.sh, args: [on]}}
requires: [{{tool: vendorcc, version: '>=4'}}]
sources: {{app: {{path: ../../app}}}}
path: app/bin"""
    assert printed(demo, recipe, "echo $VENDOR; vendorcc; own") == "on\n4.2.0\nown\n"


def test_the_open_file_limit_is_raised(demo):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (500, hard))
    try:
        assert printed(demo, "requires: [{open_files: 900}]", "ulimit -Sn") == "900\n"
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_directories_with_spaces_and_chinese_names_build(project, tmp_path):
    env = {"KITBUILD_HOME": str(tmp_path / "缓存 [a] directory")}
    project.run("new", "demo")
    assert project.build("--out", tmp_path / "成品 1", env=env)["checks"][1]["passed"]


def test_a_compiler_that_says_no_version_still_builds(demo, tmp_path, monkeypatch):
    real = shutil.which("cc")
    host = write(tmp_path / "host", {"cc": f'#!/bin/sh\n[ "$1" = --version ] || exec {real} "$@"\n'})
    monkeypatch.setenv("PATH", f"{host}:{os.environ['PATH']}")
    assert printed(demo, "", 'echo __FILE__ > f.c; $CC -E -P "$WORK/f.c"') == '"/kitbuild/work/f.c"\n'


@pytest.mark.full
def test_ccache_serves_a_script_that_wipes_its_output(demo):
    demo.write(
        {"app/build.sh": "#!/bin/sh\nrm -rf out; mkdir out; gcc -c a.c -o out/a.o\n", "app/a.c": "int a;\n"}
    )
    demo.recipe("sources: {app: {path: ../../app}}\nbuild: [{in: app, run: ./build.sh}]")

    def hits():
        env = {**os.environ, "CCACHE_DIR": str(demo.cache / "ccache")}
        rows = subprocess.check_output(["ccache", "--print-stats"], env=env, text=True).splitlines()
        return sum(int(row.split()[1]) for row in rows if "_cache_hit" in row)

    demo.make()
    demo.make(clean=True)
    assert hits() == 1
    demo.make(clean=True, ccache=False)
    assert hits() == 1


@pytest.mark.full
def test_the_sandbox_has_a_read_only_host_and_no_network(demo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"(exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]})"
        demo.recipe(f"""
            build:
              - run: |
                  echo 'int a;' | $CC -x c -c - -o a.o
                  if touch {tmp_path}/escaped; then touch "$OUT/wrote"; fi
                  if {connect}; then touch "$OUT/connected"; fi
              - network: true
                run: '{connect}; touch "$OUT/allowed"'
            verify: [{{run: touch here}}]
        """)
        assert demo.make(sandbox=True)["artifacts"] == ["allowed"]
        assert demo.manifest()["sandbox"]
        assert demo.make()["artifacts"] == ["allowed", "connected", "wrote"]
