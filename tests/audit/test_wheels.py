"""A wheel must work when it is installed alone."""

import subprocess
import sys

import pytest

from tests.support.check_harness import HOST, make_wheel

CODE = "import ctypes; print(ctypes.CDLL(__path__[0] + '/module.so').value())\n"
LIBRARY = "$CC -shared -fPIC src/answer.c -o $OUT/lib/libanswer.so; cp src/*.whl $OUT"


def wheel(audited, code, *flags, tag=f"py3-none-linux_{HOST}", bundled=False):
    source = audited.project.root / "recipes/demo/src"
    subprocess.run(["cc", "-shared", "-fPIC", "answer.c", "-o", "libanswer.so"], cwd=source, check=True)
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-L.", *flags, "-o", "module.so"]
    subprocess.run(command, cwd=source, input=code, text=True, check=True)
    files = {"demo/__init__.py": CODE, "demo/module.so": (source / "module.so").read_bytes()}
    files |= {"demo.libs/libanswer.so": (source / "libanswer.so").read_bytes()} if bundled else {}
    return make_wheel(source, files=files, tag=tag)


@pytest.mark.parametrize("bundled", [False, True])
def test_a_wheel_that_borrows_a_library_from_the_kit(audited, bundled):
    name = wheel(audited, "int answer(); int value() { return answer(); }", "-lanswer", bundled=bundled).name
    found = audited.build(LIBRARY, verify=[{"wheel": {"file": "*.whl"}}])  # which also tests RECORD
    assert f"repaired loading {name}/demo/module.so" in found
    use = f"{sys.executable} -m zipfile -e $KIT/*.whl site; rm -r $KIT; cd site"
    assert audited.elsewhere(f"{use}; {sys.executable} -c 'import demo'") == "42"


def test_a_tag_that_promises_too_old_a_glibc(audited):
    code = "#include <sys/random.h>\nint value(void *p) { return getrandom(p, 1, 0); }"
    old = wheel(audited, code, tag=f"py3-none-manylinux_2_17_{HOST}.manylinux2014_{HOST}")
    assert "needs GLIBC_2.25, which is newer than the tag" in audited.refused("cp src/*.whl $OUT")
    old.unlink()
    wheel(audited, code, tag=f"py3-none-manylinux_2_28_{HOST}")
    assert audited.build("cp src/*.whl $OUT") == set()


def test_a_pure_tag_on_a_wheel_with_a_library(audited):
    name = wheel(audited, "", tag="py3-none-any", bundled=True).name
    assert audited.build("cp src/*.whl $OUT") == {f"warning wheels {name}"}


def test_files_that_only_look_like_wheels_or_binaries(audited):
    script = """
        echo '<html>' >$OUT/a.whl; echo 'INPUT(-lfoo)' >$OUT/lib/libscript.so
        printf '!<arch>\\nx' >$OUT/lib/liba.a
        for size in 0 20 200 5000; do head -c $size /bin/sh >$OUT/lib/lib$size.so; done
    """
    assert audited.build(script) == set()


def test_the_kits_library_runs_although_python_has_loaded_the_hosts(audited):
    wheel(audited, "int answer(); int value() { return answer(); }", "-Wl,--no-as-needed", "-l:libz.so.1")
    audited.build(LIBRARY.replace("-o $OUT/lib/libanswer.so", "-Wl,-soname,libz.so.1 -o $OUT/lib/libz.so.1"))
    use = f"{sys.executable} -m zipfile -e $KIT/*.whl site; cd site; {sys.executable} -c 'import zlib, demo'"
    assert audited.elsewhere(use) == "42"
