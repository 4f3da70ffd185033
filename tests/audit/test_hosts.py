"""The rules `architecture` and `floor`: on which hosts a kit can run."""

import platform

import pytest

from kitbuild.host import facts
from tests.support.check_harness import FOREIGN, HOST

SHARED = "-shared -fPIC src/answer.c"


@pytest.mark.full
def test_a_library_for_the_build_host_in_a_cross_kit(audited):
    both = f"$CC {SHARED} -o $OUT/lib/liba.so; gcc {SHARED} -o $OUT/"
    assert f"libb.so is built for {HOST}, not {FOREIGN}" in audited.refused(
        f"{both}lib/libb.so", target=FOREIGN
    )
    assert audited.build(f"{both}bin/generator", target=FOREIGN) == {"warning architecture bin/generator"}


@pytest.mark.full
@pytest.mark.parametrize(("size", "found"), [(4096, {"warning architecture lib/liba.so"}), (65536, set())])
def test_page_alignment_on_aarch64(audited, size, found):
    assert (
        audited.build(f"$CC {SHARED} -z max-page-size={size} -o $OUT/lib/liba.so", target="aarch64") == found
    )


def test_an_assembly_file_that_makes_the_stack_executable(audited):
    audited.write({"kernel.s": ".text\nkernel: ret\n"})
    assert audited.build(f"$CC {SHARED} src/kernel.s -z execstack -o $OUT/lib/liba.so")
    assert "executable stack" in audited.messages
    assert not audited.build(f"$CC {SHARED} src/kernel.s -z noexecstack -o $OUT/lib/liba.so")


def test_the_manifest_has_the_floor(audited):
    code = "#include <sys/random.h>\n#include <string>\n"
    code += "long f(std::string s) { return getrandom(&s.append(s)[0], 1, 0); }"
    audited.write({"a.cc": code})
    audited.build("$CXX -shared -fPIC src/a.cc -o $OUT/lib/liba.so")
    floor = audited.manifest["floor"]
    assert (floor["glibc"], floor["processor"]) == ("2.25", None)
    assert floor["libstdc++"].startswith("3.4.")


@pytest.mark.parametrize(
    ("version", "floor"),
    [("CXXABI_1.3.15", {"libstdc++": "3.4.33"}), ("GLIBC_ABI_DT_RELR", {"glibc": "2.36"})],
)
def test_other_symbol_versions_of_a_release_raise_the_floor(audited, tmp_path, version, floor):
    audited.write({"versions": f"{version} {{ global: answer; }};"})
    link = f"cc {SHARED} -o {tmp_path}/libhost.so -Wl,--version-script=src/versions"
    audited.build(f"{link}; $CC src/caller.c -L{tmp_path} -lhost -Wl,-rpath,{tmp_path} -o $OUT/bin/main")
    assert floor.items() <= audited.manifest["floor"].items()


def test_verify_tests_the_libraries_first(audited, tmp_path):
    audited.write({version: f"{version} {{ global: answer; }};" for version in ("V1", "V2")})
    link = f"cc {SHARED} -o {tmp_path}/libhost.so -Wl,--version-script=src/"
    script = f"{link}V2; $CC src/caller.c -L{tmp_path} -lhost -Wl,-rpath,{tmp_path} -o $OUT/bin/main"
    audited.build(script, verify=[{"run": "$OUT/bin/main", "expect": "42"}])
    audited.elsewhere(f"cd ..; {link}V1")
    assert "bin/main needs V2" in audited.project.run("verify", audited.moved, status=3).stderr
    audited.project.run("verify", audited.moved, "--waive", "library", status=6)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86's flag")
def test_verify_tests_the_processor_of_a_tuned_kit(audited, monkeypatch):
    here = facts.tuning()
    monkeypatch.setattr(facts, "tuning", lambda: facts.Tuning("newer", [*here.flags, "avx1024"]))
    audited.build("$CC -march=native src/main.c -o $OUT/bin/main", verify=[{"run": "$OUT/bin/main"}])
    assert audited.manifest["floor"]["processor"]["name"] == "newer"
    assert "avx1024" in audited.project.run("verify", audited.kit, status=3).stderr
    audited.project.run("verify", audited.kit, "--waive", "cpu")
