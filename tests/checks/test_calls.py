import shutil

import pytest

from kitbuild.checks.calls import PROBE
from kitbuild.checks.script import ScriptKind
from kitbuild.core.errors import BuildError
from kitbuild.recipe.model import Call, RunCheck
from tests.support.check_harness import CheckHarness

BLAS = "int gemm(int x) { return x + 1; }"
CALLER = "int gemm(int); int main(int n, char **v) { int x = 0; while (--n) x = gemm(x); return x == 9; }"
PLUGIN = "int gemm(int); int entry(int x) { return gemm(x); }"
LOADER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int n, char **v) {
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(v[1], (i ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL);
        if (!library) return puts(dlerror()), 1;
        printf("%d\\n", ((int (*)(int))dlsym(library, v[2]))(41));
        dlclose(library);
    }
}"""


def calling(arguments="", function="gemm", library="libblas", least=1, **fields):
    calls = [Call(function=function, library=library, min=least)]
    return RunCheck(run=f'$RUNNER "$OUT/tests/main" {arguments}', calls=calls, **fields)


def count(outcome):
    return outcome.details["calls"][0]["count"]


@pytest.mark.parametrize("flags", ["", "-Wl,-z,now -Wl,-z,relro", "-fno-plt", "-fno-pic -no-pie"])
def test_calls_are_counted_and_binding_is_not(any_harness, flags):
    any_harness.compile("lib/libblas.so", BLAS)
    any_harness.compile("tests/main", CALLER, f"{flags} -lblas")
    summary = any_harness.passes(calling("a b c", least=3)).summary
    assert summary == "gemm of libblas.so called 3 times ($OUT/lib/libblas.so)"
    assert any_harness.log.read_text() == ""
    any_harness.fails(calling("a b", least=3), "called 2 times; expected at least 3")
    any_harness.fails(calling(), "gemm of libblas was never called: libblas.so was only loaded")


def test_another_librarys_copy_does_not_count(any_harness):
    any_harness.compile("lib/libblas.so", BLAS)
    any_harness.compile("lib/libother.so", BLAS)
    any_harness.compile("tests/main", CALLER, "-lother -lblas")
    any_harness.fails(calling("a"), "never called", "libother.so has a function of that name")
    any_harness.passes(calling("a", library="libother"))


def test_the_cause_of_no_call_is_named(harness):
    harness.compile("lib/libblas.so", BLAS)
    harness.compile("tests/main", CALLER, "-lblas")
    harness.fails(calling("a", library="libkblas"), "no such library was loaded")
    harness.fails(calling("a", function="gem"), "libblas.so exports no such function")
    harness.compile("tests/main", BLAS + CALLER, "-lblas")
    harness.fails(calling("a"), "the program itself has a function of that name")


@pytest.mark.parametrize(("library", "entry"), [("libplugin.so", "entry"), ("libblas.so", "gemm")])
def test_libraries_opened_locally_through_the_programs_own_run_path(any_harness, library, entry):
    any_harness.compile("private/libblas.so", BLAS, "-Wl,--hash-style=sysv")
    any_harness.compile(
        "private/libplugin.so", PLUGIN, f"-L{any_harness.kit}/private -lblas -Wl,-rpath,$ORIGIN"
    )
    any_harness.compile("tests/main", LOADER, "-ldl -Wl,--enable-new-dtags,-rpath,$ORIGIN/../private")
    assert count(any_harness.passes(calling(f"{library} {entry}", expect=[r"\A42\n42\n\Z"]))) == 2


def test_python_with_ctypes(harness):
    harness.compile("lib/libblas-1a2b3c.so", BLAS)
    script = """python3 -c 'import ctypes; print(ctypes.CDLL("libblas-1a2b3c.so").gemm(1))'"""
    check = RunCheck(run=script, expect=["^2$"], calls=[Call(function="gemm", library="libblas")])
    assert count(harness.passes(check)) == 1


def test_a_library_goes_by_its_links_name_and_its_own(harness):
    harness.compile("lib/libreal-r0.3.so", BLAS)
    (harness.kit / "lib/libblas.so").symlink_to("libreal-r0.3.so")
    harness.compile("tests/main", CALLER, "-lblas")
    calls = [Call(function="gemm", library=name) for name in ("libblas", "libreal", "lib*al-r?.3.so")]
    outcome = harness.passes(RunCheck(run='"$OUT/tests/main" a b', calls=calls))
    assert [call["count"] for call in outcome.details["calls"]] == [2, 2, 2]


def test_threads_children_and_constructors(any_harness):
    any_harness.compile("lib/libblas.so", BLAS)
    early = "int gemm(int); int (*kept)(int) = gemm; __attribute__((constructor)) void early() { kept(0); }"
    any_harness.compile("lib/libearly.so", early, "-lblas")
    program = """
    #include <pthread.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int gemm(int);
    void *work(void *unused) { for (int i = 0; i < 500; i++) gemm(i); return 0; }
    int main(void) {
        sigset_t all; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, 0);
        int child = fork();
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, work, 0);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
        if (!child) raise(SIGKILL);
        wait(0);
        return system("true");
    }"""
    any_harness.compile("tests/main", program, "-pthread -learly -lblas")
    assert count(any_harness.passes(calling(least=4001))) == 4001
    assert any_harness.log.read_text() == ""


def test_any_signature_and_exceptions_pass_through(any_harness):
    declaration = """
    struct Big { double v[5]; };
    namespace vendor { Big Gemm(long, long, long, long, long, long, long, long, long, ...); }
    """
    library = """
    #include <stdarg.h>
    Big vendor::Gemm(long a, long b, long c, long d, long e, long f, long g, long h, long i, ...) {
        if (!a) throw 7;
        va_list rest; va_start(rest, i);
        return {{double(a + 2*b + 3*c + 4*d + 5*e + 6*f + 7*g + 8*h + 9*i), va_arg(rest, double)}};
    }"""
    program = """
    #include <stdio.h>
    int main() {
        Big big = vendor::Gemm(1, 2, 3, 4, 5, 6, 7, 8, 9, 0.5);
        try { vendor::Gemm(0, 0, 0, 0, 0, 0, 0, 0, 0); }
        catch (int n) { printf("%g %g %d", big.v[0], big.v[1], n); }
    }"""
    any_harness.compile("lib/libblas.so", declaration + library, cxx=True)
    any_harness.compile("tests/main", declaration + program, "-lblas", cxx=True)
    assert count(any_harness.passes(calling(function="*vendor*Gemm*", expect=["^285 0.5 7$"]))) == 2


def test_a_function_chosen_for_the_cpu(any_harness):
    chooser = """
    static int fast(int x) { return x + 1; }
    static void *choose(void) { return fast; }
    int gemm(int) __attribute__((ifunc("choose")));"""
    any_harness.compile("lib/libblas.so", chooser)
    any_harness.compile("tests/main", CALLER, "-fno-plt -lblas")
    assert count(any_harness.passes(calling("a b"))) == 2
    any_harness.fails(calling())


def test_counting_stops_after_enough(harness):
    harness.compile("lib/libblas.so", BLAS)
    harness.compile("tests/main", CALLER, "-lblas")
    assert "at least 10000 times" in harness.passes(calling("$(seq 20000)")).summary
    harness.passes(calling("$(seq 20000)", least=20000))
    harness.fails(calling("$(seq 20000)", least=20001))


@pytest.mark.parametrize("emulated", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_moved_kit_with_an_awkward_path_needs_no_compiler(tmp_path, emulated):
    built = CheckHarness(tmp_path, emulated)
    built.compile("lib/libblas.so", BLAS)
    built.compile("tests/main", CALLER, "-lblas")
    ScriptKind().add_to_kit(calling(), built.kit, built.context())
    moved = CheckHarness(tmp_path, emulated, kit="my kit, 套件")
    shutil.copytree(built.kit, moved.kit, dirs_exist_ok=True)
    moved.env["CC"] = "false"
    assert ScriptKind().run(calling("a"), moved.kit, moved.context()).passed
    assert moved.log.read_text() == ""
    (moved.kit / PROBE).unlink()
    assert PROBE in ScriptKind().run(calling("a"), moved.kit, moved.context()).summary


def test_the_recipes_own_preload_stays_in_force(harness):
    harness.compile("lib/libblas.so", BLAS)
    harness.compile("tests/main", CALLER, "-lblas")
    harness.env["LD_PRELOAD"] = str(harness.compile("lib/libshim.so", BLAS))
    harness.fails(calling("a"), "libshim.so has a function of that name")


def test_the_probe_is_the_same_wherever_it_is_built(tmp_path):
    benches = [CheckHarness(tmp_path / name) for name in ("one", "another")]
    for harness in benches:
        ScriptKind().add_to_kit(calling(), harness.kit, harness.context())
    assert len({(harness.kit / PROBE).read_bytes() for harness in benches}) == 1


def test_only_calls_need_the_compiler(harness):
    harness.env["CC"] = "false"
    harness.passes(RunCheck(run="true"))
    with pytest.raises(BuildError, match="cannot compile the probe"):
        harness.run(calling())
