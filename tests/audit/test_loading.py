"""Each ELF file must load the kit's libraries, with no help from the environment."""

import pytest

from kitbuild.core.files import sha256_file
from tests.support import write

LIBRARY = "$CC -shared -fPIC src/answer.c -o $OUT/lib/libanswer.so\n"
PROGRAM = "$CC src/caller.c -o $OUT/bin/main"


@pytest.mark.parametrize(
    "flags",
    [
        "-L$OUT/lib -lanswer",
        "-L$OUT/lib -lanswer -Wl,-rpath,$OUT/lib",
        "-L$OUT/lib -lanswer -Wl,--disable-new-dtags,-rpath,/usr/..$WORK",
        "-L$OUT/lib -lanswer -Wl,-rpath,RIGIN/../lib",  # after make
        "-L$OUT/lib -lanswer -Wl,-rpath,/../lib",  # after a shell
        "-L$OUT/lib -lanswer -Wl,-rpath,.",
        "$OUT/lib/libanswer.so",
    ],
)
def test_a_program_starts_after_the_repair(audited, flags):
    assert audited.build(f"{LIBRARY}{PROGRAM} {flags}") == {"repaired loading bin/main"}
    assert audited.elsewhere("$KIT/bin/main") == "42"
    assert audited.elsewhere("readelf -d $KIT/bin/main | grep PATH").endswith("[$ORIGIN/../lib]")


def test_right_run_paths_are_kept(audited):
    flags = "-L$OUT/lib -lanswer -Wl,-rpath,'$ORIGIN/../lib':/usr/local/kml/lib"
    assert audited.build(f"{LIBRARY}{PROGRAM} {flags}") == set()


def test_a_run_path_to_another_copy_does_not_hide_the_kits(audited, tmp_path):
    audited.write({"other.c": "int answer(void) { return 0; }\n"})
    script = f"$CC -shared -fPIC src/other.c -o {tmp_path}/libanswer.so\n{LIBRARY}"
    script += f"{PROGRAM} -L$OUT/lib -lanswer -Wl,--disable-new-dtags,-rpath,{tmp_path}"
    audited.build(script, verify=[{"run": "$OUT/bin/main", "expect": "42"}])
    assert audited.elsewhere("$KIT/bin/main") == "42"


def test_a_lost_soname_link_is_made(audited):
    script = "$CC -shared -fPIC src/answer.c -Wl,-soname,libanswer.so.1 -o a.1.2; ln -s a.1.2 libanswer.so"
    audited.build(script, artifacts=[{"copy": "libanswer.so", "to": "lib"}])
    assert (
        audited.elsewhere("cc caller.c -L$KIT/lib -lanswer -o user; LD_LIBRARY_PATH=$KIT/lib ./user") == "42"
    )


@pytest.mark.parametrize(
    ("flags", "field"),
    [("$WORK/libanswer.so", "needed library"), ("src/answer.c -Wl,-I,$WORK/ld.so", "interpreter")],
)
def test_a_file_that_needs_the_work_directory_is_refused(audited, flags, field):
    message = audited.refused(f"$CC -shared -fPIC src/answer.c -o libanswer.so; {PROGRAM} {flags}")
    assert f"bin/main has the {field} $WORK/" in message


def test_a_failed_repair_names_its_cause(audited, tmp_path, monkeypatch):
    host = write(tmp_path / "host", {"patchelf": "#!/bin/sh\necho too old; exit 1\n"})
    monkeypatch.setenv("PATH", str(host), prepend=":")
    assert "(too old)" in audited.refused(f"{PROGRAM} src/answer.c -Wl,-rpath,$WORK")


def test_a_host_library_must_be_declared(audited, tmp_path):
    script = f"$CC -shared -fPIC src/answer.c -o {tmp_path}/libanswer.so\n"
    script += f"{PROGRAM} -L{tmp_path} -lanswer -Wl,-rpath,{tmp_path}"
    assert audited.build(script) == {"warning loading bin/main"}
    assert audited.build(script, requires=[{"file": f"{tmp_path}/libanswer.so", "runtime": True}]) == set()


def test_the_manifest_lists_the_host_libraries(audited, tmp_path):
    (tmp_path / "rt").mkdir()
    script = f"""
        shared() {{ $CC -shared -fPIC -Wl,--no-as-needed src/answer.c -o "$@"; }}
        shared {tmp_path}/rt/libfortran.so; shared libgone.so; shared $OUT/lib/libown.so
        shared {tmp_path}/libblas.so -L{tmp_path}/rt -lfortran -Wl,-rpath,'$ORIGIN/rt'
        shared $OUT/lib/libdemo.so -L{tmp_path} -L. -L$OUT/lib -lblas -lgone -lown -Wl,-rpath,{tmp_path}
    """
    audited.build(script)
    assert "cannot find libgone.so" in audited.messages
    found = {each["name"]: (each["path"], each["sha256"]) for each in audited.manifest["host_libraries"]}
    assert found["libblas.so"] == (f"{tmp_path}/libblas.so", sha256_file(tmp_path / "libblas.so"))
    assert found["libfortran.so"][0] == f"{tmp_path}/rt/libfortran.so"
    assert found["libgone.so"] == (None, None)
    assert "libown.so" not in found and "libc.so.6" in found
