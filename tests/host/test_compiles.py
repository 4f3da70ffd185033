import os
import shutil

import pytest

from tests.support import write


def trials(project, *args, status=0, env=None):
    report = project.run("doctor", "demo", "--json", *args, status=status, env=env).json
    return [each for each in report["requirements"] if each["kind"] == "compiles"]


@pytest.mark.parametrize(
    ("trial", "found"),
    [
        ("{}", "it compiles"),
        ("{run: true}", "it compiles and runs"),
        ("{language: c, code: 'int class;'}", "it compiles"),
        ("{code: 'int class;'}", "it does not compile: trial.cc:1:10: error: "),
        ("{code: 'int x = WORDS;', flags: ['-DWORDS=1 + 1']}", "it compiles"),
        ("{code: 'int f(); int main() { f(); }'}", "undefined reference to `f()'"),
        ("{code: 'int main() {}', flags: [-lno-such-library]}", "cannot find -lno-such-library"),
        ("{code: '// the main (host) header'}", "it compiles"),
        ("{code: 'int main() {}', flags: ['-Wl,--no-such-flag']}", "unrecognized option '--no-such-flag'"),
        ("{code: 'int main() { return 7; }'}", "it compiles"),
        ("{code: 'int main() { return 7; }', run: true}", "does not run: it exited with status 7"),
    ],
)
def test_code_is_compiled_linked_and_run_as_far_as_asked(project, trial, found):
    project.recipe(f"requires: [{{compiles: {trial}}}]")
    ok = found in ("it compiles", "it compiles and runs")
    [result] = trials(project, status=0 if ok else 3)
    assert found in result["found"] and result["status"] == ("ok" if ok else "missing")


def test_it_has_the_builds_compiler_and_environment_and_not_the_callers(project, tmp_path):
    write(tmp_path, {"bin/my-cc": f'#!/bin/sh\nexec {shutil.which("cc")} -DMINE "$@"\n'})
    project.recipe("""
        env: {CC: my-cc, CFLAGS: -DFROM_RECIPE, CPPFLAGS: "-include ${WORK}/not-yet.h"}
        requires:
          - compiles:
              language: c
              run: true
              code: |
                #include <stdlib.h>
                int main(void) { return MINE + FROM_RECIPE != 2 || getenv("LD_LIBRARY_PATH"); }
    """)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "LD_LIBRARY_PATH": str(tmp_path)}
    assert [each["status"] for each in trials(project, env=env)] == ["ok"]
    assert not any((tmp_path / "cache/scratch").iterdir())


def test_a_failure_stops_the_build_before_any_download(project):
    project.recipe("""
        requires: [{compiles: {name: a new header, code: '#error too old'}, hint: Use -o old=on}]
        sources: {app: {git: "file:///no/upstream"}}
    """)
    said = project.run("build", "demo", status=3).stderr
    assert all(text in said for text in ("a new header: it does not compile", "too old", "Use -o old=on"))
    project.run("build", "demo", "--waive", "compiles", status=4)


@pytest.mark.parametrize(
    ("more", "lacking"),
    [("", "/no/vendor.h"), ("env: {CXX: no-such-c++}", "no-such-c++")],
    ids=["file", "tool"],
)
def test_a_missing_header_or_compiler_is_not_blamed_on_the_code(project, more, lacking):
    header = "" if more else "{file: /no/vendor.h}, "
    project.recipe(f"{more}\nrequires: [{header}{{compiles: {{code: '#include </no/vendor.h>'}}}}]")
    assert [each["wanted"] for each in project.build(status=3)["error"]["missing"]] == [lacking]


def test_an_unrelated_missing_file_hides_nothing(project):
    project.recipe("requires: [{file: /no/vendor.h}, {compiles: {code: '#error broken', flags: -I/usr}}]")
    assert [each["kind"] for each in project.build(status=3)["error"]["missing"]] == ["file", "compiles"]


@pytest.mark.full
def test_a_cross_build_runs_it_under_the_emulator(project):
    foreign = "aarch64" if os.uname().machine == "x86_64" else "x86_64"
    project.recipe(
        f"requires: [{{compiles: {{code: 'int main() {{ return !__{foreign}__; }}', run: true}}}}]"
    )
    assert [each["status"] for each in trials(project, "--target", foreign)] == ["ok"]
    assert [each["status"] for each in trials(project, status=3)] == ["missing"]
