import os
import subprocess
import sys

import pytest

import kitbuild
from tests.support import KITBUILD, diff

LISTS = """\
cmake_minimum_required(VERSION 3.15)
project(demo C)
option(FAST "" OFF)
add_library(answer SHARED answer.c other.c)
if(FAST)
  set_source_files_properties(answer.c PROPERTIES COMPILE_DEFINITIONS FAST)
endif()
add_executable(check check.c)
target_link_libraries(check answer)
install(TARGETS answer)
"""
SOURCES = {
    "app/CMakeLists.txt": LISTS,
    "app/answer.c": '#ifdef FAST\nconst char *answer = "fast " WORDS;\n'
    "#else\nconst char *answer = WORDS;\n#endif\n",
    "app/other.c": "int other;\n",
    "app/check.c": "#include <stdio.h>\nextern const char *answer;\nint main(void) { puts(answer); }\n",
    "patches/demo/series": "# none yet\n",
}


@pytest.fixture(autouse=True)
def cmake_from_the_test_extras(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}")


@pytest.mark.parametrize("generator", ["ninja", "make"])
@pytest.mark.parametrize("cache", ["cache", "my cache"])
def test_a_patched_default_takes_effect_in_place(project, tmp_path, monkeypatch, generator, cache):
    monkeypatch.setenv("KITBUILD_HOME", str(tmp_path / cache))
    project.write(SOURCES)
    project.recipe(f"""
        incremental: true
        sources: {{app: {{path: ../../app}}}}
        prepare: [{{series: demo, in: app}}]
        build:
          - define: {{WORDS: '"it''s $two words"'}}
          - cmake: {{source: app, install: true, generator: {generator}}}
        artifacts: [{{copy: build/check, to: tests}}]
        verify: [{{run: '"$OUT/tests/check"', expect: .+}}]
    """)
    events = []
    first = kitbuild.build("demo", project=project.root, ccache=False, on_event=events.append)
    assert first["checks"][0]["summary"] == "it's $two words"
    assert any(event.kind == "progress" and event.total for event in events)
    [other] = tmp_path.glob(f"{cache}/work/*/live/work/build/**/other.c.o")
    compiled = other.stat().st_mtime_ns

    patch = diff("CMakeLists.txt", LISTS, LISTS.replace("OFF", "ON"))
    project.write({"patches/demo/series": "on.patch\n", "patches/demo/on.patch": patch})
    second = kitbuild.build("demo", project=project.root, ccache=False)
    assert (second["mode"], second["checks"][0]["summary"]) == ("incremental", "fast it's $two words")
    if generator == "ninja":  # make keeps one file of flags for the whole target
        assert other.stat().st_mtime_ns == compiled


def test_a_failure_shows_the_compilers_error_not_ninjas_summary(project):
    project.write({**SOURCES, "app/other.c": "int other = ;\n"})
    project.recipe("sources: {app: {path: ../../app}}\nbuild: [{define: {WORDS: 0}}, {cmake: {source: app}}]")
    error = project.build(status=1)["error"]
    assert "other.c:1:13: error: expected expression" in error["excerpt"][0]


@pytest.mark.full
def test_cross_builds_and_checks_under_the_emulator(project):
    foreign = "aarch64" if os.uname().machine == "x86_64" else "x86_64"
    libm = "find_library(LIBM m)\ntarget_link_libraries(check ${LIBM})\n"  # the cross compiler's own
    project.write({**SOURCES, "app/CMakeLists.txt": LISTS + libm})
    project.recipe("""
        sources: {app: {path: ../../app}}
        build: [{define: {WORDS: '"far"'}}, {cmake: {source: app, install: true}}]
        artifacts: [{copy: build/check, to: tests}]
        verify:
          - elf: {file: lib/libanswer.so}
          - {run: $RUNNER "$OUT/tests/check", expect: far}
          - {name: speed, run: "false", when: {ARCH: "${HOST_ARCH}"}}
    """)
    report = project.build("--target", foreign)
    kit = report["kit"]
    assert (len(report["checks"]), report["checks_not_run"]) == (2, ["speed"])
    assert kit.endswith(f"demo-{foreign}")
    header = subprocess.check_output(["readelf", "-h", f"{kit}/lib/libanswer.so"], text=True)
    assert foreign.replace("_", "-") in header.lower()
    assert "not run  speed" in project.run("verify", kit).stdout


@pytest.mark.full
def test_a_cross_build_does_not_find_the_libraries_in_the_hosts_lib64(project):
    """The host gets the layout of Fedora and openEuler, in a mount namespace."""
    foreign = "aarch64" if os.uname().machine == "x86_64" else "x86_64"
    lists = """cmake_minimum_required(VERSION 3.15)
        project(app C)
        find_library(LIBRARY hostonly)
        find_package(HostOnly QUIET)
        file(WRITE $ENV{OUT}/found "${LIBRARY} ${HostOnly_FOUND}")
    """
    host = ["libc.so.6", "libhostonly.so", "cmake/HostOnly/HostOnlyConfig.cmake"]
    project.write({"app/CMakeLists.txt": lists, **{f"lib64/{name}": "" for name in host}})
    project.recipe("sources: {app: {path: ../../app}}\nbuild: {cmake: {source: app}}")
    script = 'cp -a /usr/lib64/. lib64 && mount --bind lib64 /usr/lib64 && exec "$@"'
    build = [*KITBUILD, "build", "demo", "--target", foreign, "--out", "kit"]
    subprocess.run(["unshare", "-rm", "sh", "-c", script, "sh", *build], cwd=project.root, check=True)
    assert (project.root / "kit/found").read_text() == "LIBRARY-NOTFOUND 0"
