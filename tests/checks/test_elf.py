import subprocess

import pytest

from kitbuild.recipe.model import Elf, ElfCheck
from tests.support import write
from tests.support.check_harness import FOREIGN, HOST

BLAS = "int gemm(void) { return 1; }"
DEMO = """
int gemm(void);
static int own(void) { return 1; }
__attribute__((visibility("hidden"))) int hidden(void) { return own(); }
int answer(void) { return gemm() + hidden(); }
"""


def elf(file="lib/libdemo.so", **fields):
    return ElfCheck(elf=Elf(file=file, **fields))


def demo(harness, flags=""):
    harness.compile("lib/libblas.so", BLAS, "-Wl,-soname,libblas.so.3")
    return harness.compile("lib/libdemo.so", DEMO, f"-s -lblas {flags}")


def test_symbols_and_libraries(any_harness):
    demo(any_harness)
    outcome = any_harness.passes(elf(exports=["answer", "ans*"], imports=["gemm"], needed=["libblas.so.3"]))
    assert outcome.details["files"]["lib/libdemo.so"]["arch"] == any_harness.env["ARCH"]
    wrong = elf(exports=["hidden", "own", "gemm", "ans"], imports=["answer"], needed=["libbla"])
    outcome = any_harness.fails(wrong, "export gemm: it imports it", "import answer: it defines it")
    assert len(outcome.problems) == 6


@pytest.mark.parametrize(
    ("soname", "matches"),
    [("libfoo.so", True), ("libfoo.so.3", True), ("libfoo-1a2b3c.so.3", True)]
    + [(name, False) for name in ("libfoobar.so", "libfoo-extra.so", "libfoo_static.so")],
)
def test_needed_names(harness, soname, matches):
    harness.compile("lib/libblas.so", BLAS, f"-Wl,-soname,{soname}")
    harness.compile("lib/libdemo.so", DEMO, "-lblas")
    assert harness.run(elf(needed=["libfoo"])).passed == matches


def test_architecture(harness):
    demo(harness)
    harness.fails(elf(arch=FOREIGN), f"is built for {HOST}, not {FOREIGN}")
    harness.env["ARCH"] = FOREIGN
    harness.fails(elf())
    harness.passes(elf(arch={"x86_64": "amd64", "aarch64": "ARM64"}[HOST]))


def test_cxx_names(harness):
    harness.compile("lib/libdemo.so", "namespace CatlassKernel { void BasicMatmul(int) {} }", cxx=True)
    harness.passes(elf(exports=["*CatlassKernel*BasicMatmul*"]))
    harness.fails(elf(exports=["BasicMatmul"]), "C++ name _ZN13CatlassKernel11BasicMatmulEi")


def test_static_libraries(harness):
    sources = {"a_member_with_a_long_name.o": DEMO, "b.o": "int lapack(); int gemm() { return lapack(); }"}
    members = [harness.compile(harness.work / name, source) for name, source in sources.items()]
    subprocess.run(["ar", "rcs", harness.kit / "lib/libdemo.a", *members], check=True)
    harness.passes(elf("lib/*.a", exports=["answer", "gemm"], imports=["lapack"]))
    assert len(harness.fails(elf("lib/*.a", exports=["own"], imports=["gemm"])).problems) == 2
    subprocess.run(["ar", "rcsT", harness.kit / "lib/libthin.a", *members], check=True)
    harness.fails(elf("lib/libthin.a"), "thin archive")


def test_an_object_with_more_sections_than_the_header_can_count(harness):
    source = "".join(f'asm(".section .s{n}; .byte 0; .text");' for n in range(66000)) + BLAS
    harness.compile("lib/large.o", source)
    harness.passes(elf("lib/large.o", exports=["gemm"]))


def test_every_match_is_held_to_the_check(harness):
    demo(harness)
    (harness.kit / "lib/libdemo.so.1").symlink_to("libdemo.so")
    assert harness.passes(elf("**/*.so*")).summary == f"2 files: {HOST}"
    assert harness.fails(elf("lib/*", exports=["answer"])).problems == [
        "lib/libblas.so does not export answer"
    ]
    harness.fails(elf("lib64/*"), "no binary in the kit matches 'lib64/*'")


def test_files_that_are_no_binaries(harness):
    whole = demo(harness).read_bytes()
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
        write(harness.kit, {"lib/libdemo.so": content})
        harness.fails(elf(exports=["answer"]), "lib/libdemo.so is ")


def test_a_link_out_of_the_kit_proves_nothing(harness):
    (harness.kit / "lib/libdemo.so").symlink_to(harness.compile(harness.work / "libdemo.so", BLAS))
    harness.fails(elf(), "is a link that does not point to a file in the kit")
