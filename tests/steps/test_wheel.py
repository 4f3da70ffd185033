import json
import shutil
import subprocess
import sys

import pytest

from kitbuild.formats import wheels
from tests.support import diff, python_project
from tests.support.check_harness import make_wheel
from tests.support.kind_examples import write_recipe
from tests.support.python_project import module_in, wheel_of

PRINT_TOTAL = (
    "import ctypes, sample; print(ctypes.CDLL(sample.__file__.replace('sample.py', 'native.so')).total())"
)


@pytest.fixture
def sample(project, index):
    python_project.write(project)
    return project


def step(**keys):
    return {"wheel": {"source": "src", **keys}}


def test_pip_upgrades_to_more_patches_and_to_a_higher_revision(sample, tmp_path):
    def build(patches, revision=0):
        for n in range(patches):
            sample.write(
                {f"recipes/demo/{n}.patch": diff("sample.py", f"LEVEL = {n}\n", f"LEVEL = {n + 1}\n")}
            )
        prepare = [{"patch": f"{n}.patch", "in": "src"} for n in range(patches)]
        write_recipe(sample, prepare=prepare, build=[step(revision=revision)])
        return shutil.copy(wheel_of(sample.build()), tmp_path / "shelf")

    def installed_level():
        pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", "-U"]
        subprocess.run([*pip, "--find-links", tmp_path / "shelf", "sample"], check=True)
        return int(subprocess.check_output([python, "-Bc", "import sample; print(sample.LEVEL)"]))

    python = tmp_path / "env/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (tmp_path / "shelf").mkdir()
    build(9)
    assert installed_level() == 9
    build(10)
    assert installed_level() == 10
    build(1, revision=1)
    assert installed_level() == 1


def test_the_version_follows_the_source_and_not_the_later_steps(sample):
    write_recipe(sample, build=[step()])
    first = wheel_of(sample.build())
    assert first.name.startswith("sample-1.0+kb.0.0.h")
    with wheels.opened(first) as wheel:
        assert wheels.record_errors(wheel) == []
        assert wheels.fields(wheel, "METADATA", "Version") == [first.name.split("-")[1]]
        assert {name.partition("+")[0] for name in wheel.namelist()} == {"sample-1.0"}
    content = first.read_bytes()
    write_recipe(sample, build=[step(), {"run": "true"}])
    assert wheel_of(sample.build("--clean")) == first and first.read_bytes() == content
    sample.write({"recipes/demo/src/sample.py": "LEVEL = 'edited'\n"})
    assert wheel_of(sample.build()) != first


def test_a_local_version_of_the_project_is_kept(tmp_path):
    wheel = wheels.add_local_version(make_wheel(tmp_path, version="2.0+cpu"), "kb.1")
    assert wheel.name == "demo-2.0+cpu.kb.1-py3-none-any.whl"


def test_the_backend_gets_its_requirements_and_the_job_count(sample, index):
    for name in ("declared", "asked", "added"):
        make_wheel(index, name)
    python_project.write(sample, ["declared"])
    script = (
        "python -c 'import declared, asked, added'; echo $MAKEFLAGS $CMAKE_BUILD_PARALLEL_LEVEL >sample.py"
    )
    write_recipe(sample, build=[step(requires=["added", "asked"], settings={"ask": "asked", "run": script})])
    assert module_in(sample.build("-j", "7")) == "-j7 7\n"


def test_repair_takes_the_library_that_was_linked(sample):
    sample.write(
        {
            "recipes/demo/src/answer.c": "int answer(void) { return 40; }\n",
            "recipes/demo/src/native.c": "int answer(void);\nint total(void) { return answer() + MORE; }\n",
        }
    )
    write_recipe(
        sample,
        env={"LDFLAGS": "-L${WORK}/lower"},
        build=[
            {"run": "mkdir lower; $CC -shared -fPIC src/answer.c -o lower/libanswer.so"},
            {"define": {"MORE": "(1 + 1)"}},
            step(repair=True, settings={"link": "-lanswer"}),
        ],
        verify=[{"wheel": {"file": "wheels/*", "run": f'python -c "{PRINT_TOTAL}"'}, "expect": "^42$"}],
    )
    report = sample.build()
    assert "manylinux" in wheel_of(report).name and report["audit"]["findings"] == []


def test_a_wheel_that_is_not_repaired_gets_the_library_of_a_need(sample, stack):
    sample.write({"recipes/demo/src/native.c": "int answer(void);\nint total(void) { return answer(); }\n"})
    write_recipe(
        sample,
        needs={"base": "lower"},
        build=[step(settings={"link": "-lanswer"})],
        verify=[{"wheel": {"file": "wheels/*", "run": f'python -c "{PRINT_TOTAL}"'}, "expect": "^51$"}],
    )
    assert "+kb.0.1.h" in wheel_of(sample.build()).name
    # It leaves the need's files as they are, but a clean build would count it.
    sample.write({"patches/fixes/new.patch": "--- /dev/null\n+++ b/NEWS\n@@ -0,0 +1 @@\n+none\n"})
    sample.write({"patches/fixes/series": "more.patch\nnew.patch\n"})
    assert "+kb.0.2.h" in wheel_of(sample.build()).name


def test_a_need_that_auditwheel_leaves_to_the_host_raises_the_tag(sample):
    source = "#include <sys/random.h>\nint answer(void) { return 42 + getrandom(0, 0, 0); }"  # glibc 2.25
    compile_it = '$CC -shared -fPIC -x c - -Wl,-soname,libICE.so.6 -o "$OUT/lib/libICE.so.6"'
    script = f'mkdir "$OUT/lib"; echo "{source}" | {compile_it}'
    sample.recipe(f"build: [{{run: {json.dumps(script)}}}]", "ice")
    native = "#include <unistd.h>\nint answer(void);\nint total(void) { return answer() + !getpid(); }\n"
    sample.write({"recipes/demo/src/native.c": native})
    write_recipe(
        sample,
        needs={"ice": "ice"},
        build=[step(repair=True, settings={"link": "-l:libICE.so.6"})],
        verify=[{"wheel": {"file": "wheels/*", "run": f'python -c "{PRINT_TOTAL}"'}, "expect": "^42$"}],
    )
    assert "-manylinux_2_26_" in wheel_of(sample.build()).name


def test_a_library_that_repair_takes_from_the_host_is_recorded(sample):
    native = (
        "int numa_available(void), getpid(void);\nint total(void) { return numa_available() + getpid(); }"
    )
    sample.write({"recipes/demo/src/native.c": native})
    write_recipe(sample, build=[step(repair=True, settings={"link": "-l:libnuma.so.1"})])
    assert "a wheel holds the host's /" in sample.run("build", "demo").stderr
    sbom = json.loads((sample.root / "out/demo/sbom.cdx.json").read_text())
    assert "libnuma.so.1.0.0" in [
        each["name"] for part in sbom["components"] for each in part.get("components", [part])
    ]


@pytest.mark.parametrize("flags", ["-c -include missing.h", "-lmissing"])
def test_a_compiler_error_that_the_backend_ignores_gets_a_warning(sample, flags):
    write_recipe(sample, build=[step(settings={"run": f"$CC -x c /dev/null {flags} || true"})])
    assert "the wheel may lack an extension" in sample.run("build", "demo").stderr


def test_setuptools_keeps_pythons_own_flags(sample, index):
    for name in ("setuptools", "wheel"):
        make_wheel(index, name)
    python_project.write(sample, ["setuptools>=1"])
    write_recipe(sample, build=[step(settings={"run": "echo $CFLAGS >sample.py"})])
    assert module_in(sample.build()) == "-DNDEBUG -fwrapv -O2\n"


def test_a_failed_build_resumes_at_the_wheel(sample, tmp_path):
    write_recipe(sample, build=[{"run": "true"}, step(settings={"run": f"cat {tmp_path}/go"})])
    error = sample.build(status=1)["error"]
    assert error["step"] == "wheel src" and "go: No such file" in error["excerpt"][0]
    (tmp_path / "go").touch()
    report = sample.build()
    assert [each["name"] for each in report["steps"]] == ["wheel src"] and report["exact"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no pyproject.toml or setup.py"),
        ("[build-system", "Failed to parse"),
        ("[build-system]\nrequires = []\nbuild-backend = 'absent'", "'absent' is not available"),
    ],
)
def test_a_project_that_cannot_be_built(sample, text, message):
    sample.write({"recipes/demo/src/pyproject.toml": text})
    write_recipe(sample, build=[step()])
    assert message in sample.build(status=1)["error"]["message"]


@pytest.mark.full
def test_it_builds_in_the_sandbox(sample):
    write_recipe(sample, build=[step(settings={"run": "if touch /forbidden; then rm /forbidden; false; fi"})])
    assert module_in(sample.build("--sandbox")) == "LEVEL = 0\n"


@pytest.mark.real
def test_markupsafe_from_its_sdist(project):
    project.recipe("""
    sources:
      markupsafe: {pypi: MarkupSafe==2.1.5, sdist: true}
    build:
      - wheel: {source: markupsafe, repair: true}
    verify:
      - wheel: {file: wheels/*.whl, run: python -c 'import markupsafe._speedups'}
    """)
    assert "manylinux" in wheel_of(project.build()).name
    assert project.build("--offline", "--locked")["action"] == "nothing"


@pytest.mark.real
def test_meson_python_gets_defines_jobs_and_settings(project):
    module = """#include <Python.h>
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tiny", GREETING " " WHOM, -1};
    PyMODINIT_FUNC PyInit_tiny(void) { return PyModule_Create(&definition); }
    """
    build = """project('tiny', 'c', version: '1.0')
    import('python').find_installation(pure: false).extension_module('tiny', 'tiny.c', install: true,
      c_args: '-DWHOM="@0@"'.format(get_option('whom')))
    """
    project.write(
        {
            "recipes/demo/src/tiny.c": module,
            "recipes/demo/src/meson.build": build,
            "recipes/demo/src/meson_options.txt": "option('whom', type: 'string')\n",
            # The release with which NumPy 1.26 builds.
            "recipes/demo/src/pyproject.toml": '[build-system]\nbuild-backend = "mesonpy"\n'
            'requires = ["meson-python>=0.15,<0.16"]\n',
        }
    )
    check = {"file": "wheels/*", "run": "python -c 'import tiny; print(tiny.__doc__)'"}
    write_recipe(
        project,
        build=[{"define": {"GREETING": '"good day"'}}, step(settings={"setup-args": "-Dwhom=you"})],
        verify=[{"wheel": check, "expect": "^good day you$"}],
    )
    report = project.build("-j", "3")
    with open(report["steps"][1]["log"]) as log:
        assert "ninja -j3" in log.read()


def test_a_requirement_that_only_the_backend_knows_must_be_listed(sample, index):
    make_wheel(index, "asked")
    write_recipe(sample, build=[step(settings={"ask": "asked"})])
    error = sample.build(status=1)["error"]
    assert "do not include all of asked" in error["message"] and "`requires`" in error["hint"]
