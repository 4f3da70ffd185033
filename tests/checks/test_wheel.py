import os
import shutil
import time

import pytest

from kitbuild.checks.wheel import WheelKind
from kitbuild.core.cache import Cache
from kitbuild.recipe.model import Call, Elf, Wheel, WheelCheck
from kitbuild.runtime.wheelhouse import Wheelhouse
from tests.support import write
from tests.support.check_harness import FOREIGN, HOST, PYTHON, CheckHarness, make_wheel

BLAS = "int gemm(int x) { return x + 1; }"
NATIVE = f"py3-none-linux_{HOST}"


def wheel(**fields):
    return WheelCheck(wheel=Wheel(file="*.whl", **fields))


def library(harness, flags=""):
    return {"demo/libblas-1a2b3c.so": harness.compile(harness.work / "libblas.so", BLAS, flags).read_bytes()}


def test_the_pattern_must_match_one_wheel(harness):
    harness.fails(wheel(), "it matches none")
    make_wheel(harness.kit)
    harness.passes(wheel())
    make_wheel(harness.kit, version="2.0")
    harness.fails(wheel(), "demo-1.0-py3-none-any.whl, demo-2.0-py3-none-any.whl")


@pytest.mark.parametrize(
    ("tag", "asked", "problem"),
    [
        (f"cp39-cp39-linux_{HOST}", {"python": "3.9"}, ""),
        (f"cp311-cp311-linux_{HOST}", {"python": "3.9"}, "is for cp311, not Python 3.9"),
        (f"cp310-cp310-linux_{HOST}", {"python": "3.1"}, "not Python 3.1"),
        (f"cp39-cp39-linux_{HOST}", {"python": "3.11"}, "not Python 3.11"),
        (f"cp38-abi3-manylinux2014_{HOST}.manylinux_2_17_{HOST}", {"python": "3.10.4"}, ""),
        ("py3-none-any", {"python": "3.9"}, ""),
        ("py3-none-any", {"platform": HOST}, f"platform tag any, not {HOST}"),
        (f"py3-none-linux_{FOREIGN}", {}, f"linux_{FOREIGN}, not {HOST}"),
        (f"py3-none-linux_{FOREIGN}", {"platform": FOREIGN}, ""),
        (f"py3-none-macosx_11_0_{HOST}", {}, "macosx"),
        (NATIVE, {"platform": f"linux_{HOST}"}, ""),
        (NATIVE, {"platform": "manylinux*"}, "not manylinux*"),
    ],
)
def test_tags(harness, tag, asked, problem):
    make_wheel(harness.kit, tag=tag)
    outcome = harness.run(wheel(**asked))
    assert outcome.passed == (not problem)
    assert problem in outcome.summary


def test_a_new_name_does_not_make_another_python(harness):
    path = make_wheel(harness.kit, tag=f"cp311-cp311-linux_{HOST}")
    path = path.rename(harness.kit / f"demo-1.0-cp311-cp311-manylinux2014_{HOST}.whl")
    harness.passes(wheel(python="3.11"))
    path.rename(harness.kit / f"demo-1.0-cp39-cp39-linux_{HOST}.whl")
    harness.fails(wheel(python="3.9"), "was renamed: its WHEEL file says cp311")


@pytest.mark.parametrize(
    ("after", "problem"),
    [
        ({"demo/__init__.py": "VERSION = '1.1'\n"}, "demo/__init__.py differs"),
        ({"demo/extra.py": ""}, "demo/extra.py is not in RECORD"),
        ({"demo/__init__.py": None}, "in RECORD but not in the wheel"),
        ({"demo-1.0.dist-info/RECORD": None}, "not a valid wheel"),
        ({"demo-1.0.dist-info/RECORD": "demo/__init__.py,,\n"}, "demo/__init__.py differs"),
        ({"../outside.py": ""}, "outside its directory"),
    ],
)
def test_record(harness, after, problem):
    make_wheel(harness.kit, after=after)
    harness.fails(wheel(), problem)


def test_files_that_are_no_wheels(harness):
    path = make_wheel(harness.kit)
    path = path.rename(harness.kit / "demo.whl")
    harness.fails(wheel(), "demo.whl is not a valid wheel")
    path.write_bytes(b"<html>")
    harness.fails(wheel(), "not a zip file")


def test_libraries_inside(harness):
    make_wheel(harness.kit, files=library(harness), tag=NATIVE)
    harness.passes(wheel(elf=[Elf(file="**/libblas*", exports=["gemm"])]))
    harness.fails(wheel(elf=[Elf(file="**/libblas*", imports=["kdnn"])]), "does not import kdnn")
    harness.fails(wheel(elf=[Elf(file="demo/libkdnn.so")]), "no binary in the wheel matches")


def test_libraries_must_suit_the_tag(harness):
    pure = make_wheel(harness.kit, files=library(harness))
    harness.fails(wheel(), "platform tag any")
    pure.unlink()
    make_wheel(harness.kit, files=library(harness), tag=f"py3-none-linux_{FOREIGN}")
    harness.fails(wheel(platform=FOREIGN), f"is built for {HOST}, not {FOREIGN}")


def test_a_cross_built_wheel_is_inspected_but_not_run(harness):
    harness.env["ARCH"] = FOREIGN
    make_wheel(harness.kit, tag=f"py3-none-linux_{FOREIGN}")
    harness.passes(wheel())
    harness.fails(wheel(run="true"), "cannot be installed or run here")


def test_expectations_need_a_script(harness):
    make_wheel(harness.kit)
    harness.fails(WheelCheck(wheel=Wheel(file="*.whl"), expect=["ok"]), "tests nothing")
    harness.fails(wheel(run="# later"), "tests nothing")


def test_python_is_needed_only_to_install():
    assert WheelKind().required_tools(wheel(python="3.9")) == []
    assert [need.tool for need in WheelKind().required_tools(wheel(python="3.9", run="true"))] == [
        "python3.9"
    ]
    assert [need.tool for need in WheelKind().required_tools(wheel(install=["numpy"]))] == ["python3"]


def test_the_script_runs_in_a_fresh_environment(tmp_path, index):
    harness = CheckHarness(tmp_path / "a b, 目录")
    make_wheel(index, "dependency")
    make_wheel(index, "extra")
    make_wheel(index, "demo", version="9.0")
    requires = ["dependency", 'absent; extra == "gpu"', 'absent; python_version < "3"']
    make_wheel(harness.kit, files=library(harness), tag=NATIVE, requires=requires)
    script = """python -c '
import ctypes, demo, dependency, extra, importlib.util
assert not importlib.util.find_spec("pytest")
print(demo.VERSION, ctypes.CDLL(demo.__path__[0] + "/libblas-1a2b3c.so").gemm(41))'"""
    check = WheelCheck(
        wheel=Wheel(file="*.whl", python=PYTHON, install=["extra"], run=script),
        expect=[r"\A1.0 42$"],
        reject=["Successfully installed"],
        calls=[Call(function="gemm", library="libblas")],
    )
    assert "gemm of libblas-1a2b3c.so called 1 time" in harness.passes(check).summary
    assert "Successfully installed" in harness.log.read_text()


def test_a_wheel_that_does_not_install(harness, index):
    make_wheel(harness.kit, requires=["absent"])
    harness.fails(wheel(run="true"), "cannot download packages", "absent")
    make_wheel(harness.kit, requires=[]).unlink()
    make_wheel(harness.kit, tag=f"cp36-cp36m-linux_{HOST}")
    harness.fails(wheel(run="true"), "does not install on Python", "not a supported wheel")


def test_offline_from_the_wheelhouse_of_its_install_list(harness, index):
    make_wheel(index, "dependency")
    make_wheel(harness.kit, requires=["dependency>=1"])
    check = wheel(install=["dependency==1.0"], run="python -c 'import demo, dependency'")
    harness.fails(check, "offline, and the cache has no wheels", offline=True)
    Wheelhouse.of(Cache(harness.root / "cache"), PYTHON, HOST, check.wheel.install).download()
    shutil.rmtree(index)
    harness.passes(check, offline=True)


def test_a_wheelhouse_for_another_python_and_machine(tmp_path, index):
    make_wheel(index, "top", requires=['old; python_version < "3.9"', f'near; platform_machine == "{HOST}"'])
    for tag in (f"manylinux_2_28_{FOREIGN}", f"manylinux_2_28_{HOST}", f"manylinux_2_39_{FOREIGN}"):
        make_wheel(index, "old", tag=f"cp38-cp38-{tag}")
    cache = Cache(tmp_path / "cache")
    directory = Wheelhouse.of(cache, "3.8", FOREIGN, ["top"]).download()
    expected = [f"old-1.0-cp38-cp38-manylinux_2_28_{FOREIGN}.whl", "top-1.0-py3-none-any.whl"]
    assert sorted(path.name for path in directory.glob("*.whl")) == expected
    assert Wheelhouse.of(cache, "3.8.18", FOREIGN, ["top"]).download(offline=True) == directory

    write(directory, {expected[1]: b"damaged"})
    Wheelhouse.of(cache, "3.8", FOREIGN, ["top"]).download()
    assert (directory / expected[1]).read_bytes() == (index / expected[1]).read_bytes()


def test_wheels_in_use_count_as_recent(tmp_path):
    wheels = Wheelhouse.of(Cache(tmp_path), PYTHON, HOST, [])
    directory, long_ago = wheels.download(), time.time() - 40 * 86400
    for path in (directory, *directory.iterdir()):
        os.utime(path, (long_ago, long_ago))
    wheels.download(offline=True)
    assert directory.stat().st_mtime > time.time() - 3600  # what `cache prune` goes by
