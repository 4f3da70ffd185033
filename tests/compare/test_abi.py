import subprocess
from types import SimpleNamespace

import pytest

from kitbuild.commands.compare.abi import differences
from tests.support.check_harness import HOST, CheckHarness, make_wheel


class Side(CheckHarness):
    def library(self, path, symbols, soname="", flags=""):
        source = "".join(f"int {name}(void) {{ return 0; }}\n" for name in symbols.split())
        if not path.endswith(".a"):
            return self.compile(path, source, f"{flags} -Wl,-soname,{soname or path.rpartition('/')[2]}")
        member = self.compile("tests/member.o", source, flags)
        subprocess.run(["ar", "rc", self.kit / path, member], check=True)
        return self.kit / path


@pytest.fixture
def sides(tmp_path):
    return Side(tmp_path, kit="a"), Side(tmp_path, kit="b")


def found(sides):
    kits = [SimpleNamespace(path=each.kit, manifest=SimpleNamespace(arch=HOST)) for each in sides]
    report = differences(*kits, sides[0].work)
    return {
        key: [each if key == "unread" else " ".join(map(str, each.values())) for each in values]
        for key, values in report.items()
        if values
    }


def test_a_version_in_the_files_name_changes_nothing(sides):
    for side, version in zip(sides, ("0.3.21", "0.3.22")):
        side.library(f"lib/libblasp-r{version}.so", "gemm", "libblas.so.0")
        (side.kit / "lib/libblas.a").symlink_to(side.library(f"lib/libblas_{version}.a", "gemm").name)
    assert found(sides) == {}


@pytest.mark.parametrize("names", [("libre-8.so.0", "libre-16.so.0"), ("libre.so.1", "libre.so.2")])
def test_a_sibling_does_not_hide_a_loss(sides, names):
    for side, symbols in zip(sides, ("kept lost", "kept")):
        side.library(f"lib/{names[0]}", symbols)
        side.library(f"lib/{names[1]}", "kept lost")
    assert found(sides) == {"removed": [f"lib/{names[0]} lost"]}
    (sides[1].kit / "lib" / names[0]).unlink()
    assert found(sides)["sonames"] == [f"lib/{names[0]} {names[0]} None"]


def test_a_symbol_that_moves_to_another_version(sides):
    for side, script in zip(sides, ("V1 { kept; moved; }; V2 { };", "V1 { kept; }; V2 { moved; };")):
        (side.work / "map").write_text(script)
        side.library("lib/liba.so.1", "kept moved", flags=f"-Wl,--version-script={side.work}/map")
    assert found(sides) == {"removed": ["lib/liba.so.1 moved@V1"], "added": ["lib/liba.so.1 moved@V2"]}


def test_bytecode_is_not_taken_for_an_empty_library(sides):
    for side, flags in zip(sides, ("", "-flto")):
        side.library("lib/liba.a", "kept", flags=flags)
    assert found(sides) == {"unread": ["lib/liba.a"]}


def test_the_libraries_of_wheels_meet_across_versions(sides):
    for side, name, tag, symbols in zip(sides, ("Demo", "demo"), ("39", "311"), ("kept lost", "kept")):
        library = side.library("tests/liba.so", symbols, f"liba-{tag:0>8}.so.{tag}").read_bytes()
        paths = [f"{name}.libs/liba-{tag:0>8}.so.{tag}", f"pkg/_a.cpython-{tag}-{HOST}-linux-gnu.so"]
        make_wheel(side.kit, name, dict.fromkeys(paths, library), version=tag)
    [(kind, entries)] = found(sides).items()
    assert kind == "removed"
    assert sorted(each.partition("/")[2] for each in entries) == [
        "Demo.libs/liba-00000039.so.39 lost",
        f"pkg/_a.cpython-39-{HOST}-linux-gnu.so lost",
    ]
