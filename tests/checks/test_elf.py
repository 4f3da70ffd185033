import subprocess
import zipfile

import pytest

from kitbuild import checks
from kitbuild.files import sha256_file
from kitbuild.recipe.model import Elf, ElfCheck
from tests.checks.bench import FOREIGN, HOST
from tests.support import write

BLAS = "int gemm(void) { return 1; }"
DEMO = """
int gemm(void);
static int own(void) { return 1; }
__attribute__((visibility("hidden"))) int hidden(void) { return own(); }
int answer(void) { return gemm() + hidden(); }
"""


def elf(file="lib/libdemo.so", **fields):
    return ElfCheck(elf=Elf(file=file, **fields))


def demo(bench, flags=""):
    bench.compile("lib/libblas.so", BLAS, "-Wl,-soname,libblas.so.3")
    return bench.compile("lib/libdemo.so", DEMO, f"-s -lblas {flags}")


def test_symbols_and_libraries(any_bench):
    demo(any_bench)
    outcome = any_bench.passes(elf(exports=["answer", "ans*"], imports=["gemm"], needed=["libblas.so.3"]))
    assert outcome.details["files"]["lib/libdemo.so"]["arch"] == any_bench.env["ARCH"]
    wrong = elf(exports=["hidden", "own", "gemm", "ans"], imports=["answer"], needed=["libbla"])
    outcome = any_bench.fails(wrong, "export gemm: it imports it", "import answer: it defines it")
    assert len(outcome.problems) == 6


@pytest.mark.parametrize(
    ("soname", "matches"),
    [("libfoo.so", True), ("libfoo.so.3", True), ("libfoo-1a2b3c.so.3", True)]
    + [(name, False) for name in ("libfoobar.so", "libfoo-extra.so", "libfoo_static.so")],
)
def test_needed_names(bench, soname, matches):
    bench.compile("lib/libblas.so", BLAS, f"-Wl,-soname,{soname}")
    bench.compile("lib/libdemo.so", DEMO, "-lblas")
    assert bench.run(elf(needed=["libfoo"])).passed == matches


def test_architecture(bench):
    demo(bench)
    bench.fails(elf(arch=FOREIGN), f"is built for {HOST}, not {FOREIGN}")
    bench.env["ARCH"] = FOREIGN
    bench.fails(elf())
    bench.passes(elf(arch={"x86_64": "amd64", "aarch64": "ARM64"}[HOST]))


def test_cxx_names(bench):
    bench.compile("lib/libdemo.so", "namespace CatlassKernel { void BasicMatmul(int) {} }", cxx=True)
    bench.passes(elf(exports=["*CatlassKernel*BasicMatmul*"]))
    bench.fails(elf(exports=["BasicMatmul"]), "C++ name _ZN13CatlassKernel11BasicMatmulEi")


def test_static_libraries(bench):
    sources = {"a_member_with_a_long_name.o": DEMO, "b.o": "int lapack(); int gemm() { return lapack(); }"}
    members = [bench.compile(bench.work / name, source) for name, source in sources.items()]
    subprocess.run(["ar", "rcs", bench.kit / "lib/libdemo.a", *members], check=True)
    bench.passes(elf("lib/*.a", exports=["answer", "gemm"], imports=["lapack"]))
    assert len(bench.fails(elf("lib/*.a", exports=["own"], imports=["gemm"])).problems) == 2
    subprocess.run(["ar", "rcsT", bench.kit / "lib/libthin.a", *members], check=True)
    bench.fails(elf("lib/libthin.a"), "thin archive")


def test_an_object_with_more_sections_than_the_header_can_count(bench):
    source = "".join(f'asm(".section .s{n}; .byte 0; .text");' for n in range(66000)) + BLAS
    bench.compile("lib/large.o", source)
    bench.passes(elf("lib/large.o", exports=["gemm"]))


def test_every_match_is_held_to_the_check(bench):
    demo(bench)
    (bench.kit / "lib/libdemo.so.1").symlink_to("libdemo.so")
    assert bench.passes(elf("**/*.so*")).summary == f"2 files: {HOST}"
    assert bench.fails(elf("lib/*", exports=["answer"])).problems == ["lib/libblas.so does not export answer"]
    bench.fails(elf("lib64/*"), "no binary in the kit matches 'lib64/*'")


def test_files_that_are_no_binaries(bench):
    whole = demo(bench).read_bytes()
    contents = [
        b"",
        b"INPUT(-lfoo)",
        b"!<arch>\n",
        b"!<arch>\nrubbish",
        whole[:20],
        whole[:200],
        whole[:5000],
    ]
    for content in contents:
        write(bench.kit, {"lib/libdemo.so": content})
        bench.fails(elf(exports=["answer"]), "lib/libdemo.so is ")
        assert checks.leaks(bench.kit, [str(bench.work)]) == []


def test_a_link_out_of_the_kit_proves_nothing(bench):
    (bench.kit / "lib/libdemo.so").symlink_to(bench.compile(bench.work / "libdemo.so", BLAS))
    bench.fails(elf(), "is a link to no file of the kit")


@pytest.mark.parametrize(
    ("flags", "field"),
    [
        ("-Wl,--enable-new-dtags,-rpath,$ORIGIN:{work}/build", "RUNPATH"),
        ("-Wl,--disable-new-dtags,-rpath,/usr/..{work}", "RPATH"),
        ("{work}/libblas.so", "needed library"),
        ("-Wl,--dynamic-linker={work}/ld.so", "interpreter"),
    ],
)
def test_paths_into_the_work_folder(bench, flags, field):
    bench.compile(bench.work / "libblas.so", BLAS)
    program = bench.compile("tests/main", "int main() {}", flags.format(work=bench.work))
    bench.fails(elf("tests/main"), f"tests/main has the {field} /")
    with zipfile.ZipFile(bench.kit / "demo.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(program, "demo/no_suffix")
    leaking = [leak.split()[0] for leak in checks.leaks(bench.kit, [str(bench.work)])]
    assert sorted(leaking) == ["demo.whl/demo/no_suffix", "tests/main"]


def test_other_run_paths_are_no_leaks(bench):
    demo(bench, f"-Wl,-rpath,$ORIGIN/../lib:/usr/local/kml/lib:{bench.work}shop")
    bench.passes(elf())
    assert checks.leaks(bench.kit, [str(bench.work)]) == []


def test_host_libraries(any_bench):
    bench, vendor = any_bench, any_bench.root / "vendor"
    assert checks.host_libraries(bench.kit, bench.context()) == []
    fortran = bench.compile(vendor / "rt/libfortran.so", "")
    blas = bench.compile(vendor / "libblas.so", BLAS, f"-L{vendor}/rt -lfortran -Wl,-rpath,$ORIGIN/rt")
    bench.compile(bench.work / "libgone.so", "")
    bench.compile("lib/libown.so", "")
    bench.compile(
        "lib/libdemo.so", DEMO, f"-L{vendor} -L{bench.work} -lblas -lgone -lown -Wl,-rpath,{vendor}"
    )
    found = {library["name"]: library for library in checks.host_libraries(bench.kit, bench.context())}
    assert found["libblas.so"] == {"name": "libblas.so", "path": str(blas), "sha256": sha256_file(blas)}
    assert found["libfortran.so"]["path"] == str(fortran)
    assert found["libgone.so"] == {"name": "libgone.so", "path": None, "sha256": None}
    assert "libown.so" not in found
    assert (FOREIGN in found["libc.so.6"]["path"]) == bool(bench.env["RUNNER"])
