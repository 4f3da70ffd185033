"""Text files and links must work after the kit has moved and the cache is gone."""

import pytest

from kitbuild.commands.audit import audit as audit_path
from kitbuild.trees.disk import CHUNK
from tests.support import write

LIBRARY = "$CC -shared -fPIC src/answer.c -o $OUT/lib/libanswer.so\n"
PC = "Name: answer\nDescription: d\nVersion: 1\nLibs: -L${libdir} -lanswer\n"
LINK_WITH_PC = """
export PKG_CONFIG_PATH=$KIT/lib/pkgconfig
cc caller.c $(pkg-config --libs answer) -o user; LD_LIBRARY_PATH=$KIT/lib ./user
"""


@pytest.mark.parametrize(
    "start",
    [
        "prefix=$OUT\nlibdir=\\${prefix}/lib",
        "prefix=$OUT/\nlibdir=$OUT/lib",
        "prefix=/usr/local\nlibdir=/usr/local/lib",  # as after `make install DESTDIR=...`
        "prefix = /usr/local\nlibdir = \\${prefix}/lib",
        "prefix=/\nlibdir=/lib",
        "libdir=/usr/local/lib",
        "libdir=/usr/local/lib\nextralib=-lm -lpthread",  # as OpenBLAS's
        "prefix=/usr\nlibdir=\\${prefix}/lib/other-linux-gnu",
        "prefix=/usr/local\r\nlibdir=/usr/local/lib\r",
    ],
)
def test_a_pkg_config_file(audited, start):
    audited.write({"rest.pc": PC})
    script = f'mkdir $OUT/lib/pkgconfig; echo "{start}" | cat - src/rest.pc >$OUT/lib/pkgconfig/answer.pc'
    assert audited.build(LIBRARY + script) == {"repaired paths lib/pkgconfig/answer.pc"}
    assert audited.elsewhere(LINK_WITH_PC) == "42"


@pytest.mark.parametrize("libdir", ["/usr/local/lib", "/usr/local/lib64"])
def test_flags_with_the_prefix_written_out(audited, libdir):
    flags = "Cflags: -I/usr/local/include/other\n" + PC.replace("${libdir}", libdir)
    audited.write({"answer.pc": f"prefix=/usr/local\nlibdir={libdir}\n{flags}"})
    audited.build(f"{LIBRARY}mkdir $OUT/lib/pkgconfig; cp src/answer.pc $OUT/lib/pkgconfig")
    assert audited.elsewhere(LINK_WITH_PC) == "42"
    assert "-I/usr/local/include/other" in audited.elsewhere("cat $KIT/lib/pkgconfig/answer.pc")


def test_a_library_below_libdir(audited):
    audited.write({"answer.pc": "prefix=/usr\nlibdir=/usr/lib\n" + PC.replace("${libdir}", "${libdir}/sub")})
    script = "cd $OUT/lib; mkdir pkgconfig sub; mv libanswer.so sub; cp $WORK/src/answer.pc pkgconfig"
    audited.build(LIBRARY + script)
    assert audited.elsewhere(LINK_WITH_PC.replace("$KIT/lib ", "$KIT/lib/sub ")) == "42"


def test_the_directory_of_another_library_is_no_prefix(audited):
    audited.write(
        {"answer.pc": "libdir=${pcfiledir}/..\n" + PC.replace("-lanswer", "-lanswer -L/opt/a/lib -la")}
    )
    assert audited.build(f"{LIBRARY}mkdir $OUT/lib/pkgconfig; cp src/answer.pc $OUT/lib/pkgconfig") == set()


def test_a_link_to_a_pkg_config_file_in_another_directory(audited):
    audited.write({"rest.pc": PC})
    script = """
        mkdir -p $OUT/lib/pkgconfig $OUT/lib/a/b; ln -s ../a/b/real.pc $OUT/lib/pkgconfig/answer.pc
        echo "libdir=$OUT/lib" | cat - src/rest.pc >$OUT/lib/a/b/real.pc
    """
    repaired = {"repaired paths lib/pkgconfig/answer.pc", "repaired paths lib/a/b/real.pc"}
    assert audited.build(LIBRARY + script) == repaired
    assert audited.elsewhere(LINK_WITH_PC) == "42"
    assert audited.elsewhere("ls $(pkg-config --variable=libdir $KIT/lib/a/b/real.pc)/*.so").endswith(
        "answer.so"
    )


def test_a_pkg_config_file_that_is_copied_from_a_staging_directory(audited):
    audited.write({"rest.pc": PC})
    script = """
        mkdir -p stage/lib/pkgconfig; $CC -shared -fPIC src/answer.c -o stage/lib/libanswer.so
        echo "libdir=$WORK/stage/lib" | cat - src/rest.pc >stage/lib/pkgconfig/answer.pc
    """
    audited.build(script, artifacts=[{"copy": "stage/lib"}])
    assert audited.elsewhere(LINK_WITH_PC) == "42"


def test_a_pkg_config_file_of_a_host_library_is_left_alone(audited):
    audited.write({"host.pc": f"prefix=/usr\nlibdir=/usr/lib\n{PC}"})
    assert audited.build("mkdir $OUT/lib/pkgconfig; cp src/host.pc $OUT/lib/pkgconfig") == set()


def test_a_cmake_package(audited):
    lists = """cmake_minimum_required(VERSION 3.15)
        project(user C)
        find_package(answer REQUIRED)
        add_executable(user caller.c)
        target_link_libraries(user ${ANSWER})
    """
    audited.write({"CMakeLists.txt": lists})
    script = """mkdir -p $OUT/lib/cmake/answer
echo "set(ANSWER \\"$OUT/lib/libanswer.so\\")" >$OUT/lib/cmake/answer/answer-config.cmake"""
    audited.build(LIBRARY + script)
    use = "cmake -S . -B b -DCMAKE_PREFIX_PATH=$KIT >&2; cmake --build b >&2; b/user"
    assert audited.elsewhere(use) == "42"


@pytest.mark.full
def test_what_libtool_installs(audited):
    audited.write(
        {
            "configure.ac": "AC_INIT(a,1)\nAM_INIT_AUTOMAKE(foreign)\nLT_INIT\nAC_OUTPUT(Makefile)\n",
            "Makefile.am": "lib_LTLIBRARIES = libbase.la libanswer.la plugin.la\n"
            "libbase_la_SOURCES = base.c\nplugin_la_SOURCES = base.c\nplugin_la_LDFLAGS = -module\n"
            "libanswer_la_SOURCES = answer.c\nlibanswer_la_LIBADD = libbase.la\n",
            "base.c": "int base(void) { return 41; }\n",
            "answer.c": "int base(void);\nint answer(void) { return base() + 1; }\n",
        }
    )
    found = audited.build(
        "cd src; autoreconf -i; ./configure --prefix=$OUT; make install; cp libtool $OUT/bin"
    )
    assert {"repaired paths lib/libanswer.la", "repaired loading lib/libanswer.so.0.0.0"} <= found
    use = "$KIT/bin/libtool --tag=CC --mode=link cc caller.c -L$KIT/lib -lanswer -o user"
    assert audited.elsewhere(f"{use} >&2; LD_LIBRARY_PATH=$KIT/lib ./user") == "42"
    assert [file.name for file in audited.moved.glob("lib/*.la")] == ["plugin.la"]
    assert str(audited.cache) not in (audited.moved / "lib/plugin.la").read_text()


def test_a_script_that_prints_its_prefix(audited):
    script = (
        """printf '#!/bin/sh\\nprefix="%s"\\necho "$prefix"\\n' $OUT >$OUT/bin/config; chmod +x $OUT/bin/*"""
    )
    assert audited.build(script) == {"repaired paths bin/config"}
    assert audited.elsewhere("ln -s $KIT/bin/config link; ./link") == str(audited.moved)


@pytest.mark.parametrize(
    ("interpreter", "code"),
    [("$OUT/bin/shell -e", "echo ran $1"), ("$WORK/venv/bin/python", "print('ran x')")],
)
def test_an_interpreter_line(audited, interpreter, code):
    audited.write({"code": f"{code}\n"})
    script = f'cp /bin/sh $OUT/bin/shell; echo "#!{interpreter}" | cat - src/code >$OUT/bin/tool'
    assert audited.build(f"{script}; chmod +x $OUT/bin/tool") == {"repaired paths bin/tool"}
    assert audited.elsewhere("$KIT/bin/tool x") == "ran x"


def test_an_absolute_link(audited):
    audited.build("echo text >$OUT/lib/file; ln -s $OUT/lib/file $OUT/bin/link")
    assert audited.elsewhere("readlink $KIT/bin/link; cat $KIT/bin/link").split() == ["../lib/file", "text"]


def test_a_path_with_no_right_repair_is_named_and_kept(audited):
    assert audited.build('printf "a\\ndata=$WORK/src\\n" >$OUT/settings') == {"warning paths settings"}
    assert "line 2" in audited.messages
    assert str(audited.cache) in (audited.kit / "settings").read_text()


def test_a_script_that_was_installed_with_destdir(audited):
    audited.write(
        {"a-config": '#!/bin/sh\nprefix="/usr/local"\nlib=/usr/local/lib\necho -L$lib "-lanswer"\n'}
    )
    assert audited.build(f"{LIBRARY}cp src/a-config $OUT/bin") == {"repaired paths bin/a-config"}
    assert audited.elsewhere("$KIT/bin/a-config") == f"-L{audited.moved}/lib -lanswer"


def test_a_staging_directory_that_is_compiled_in(audited):
    audited.write({"data.c": "const char *data = DATA;\n"})
    script = """
        mkdir -p stage/share; touch stage/share/table.bin
        $CC -shared -fPIC src/data.c -DDATA=\\"$WORK/stage/share/table\\" -o $OUT/lib/libdata.so
    """
    assert audited.build(script, artifacts=[{"copy": "stage/*"}]) == {"warning paths lib/libdata.so"}
    assert "$WORK/stage/share/table compiled in" in audited.messages


def test_a_prefix_that_is_compiled_in(audited):
    audited.write({"data.c": "const char *data = DATA;\n"})
    script = '$CC -g -shared -fPIC src/data.c -DDATA=\\"$OUT/share\\" -o $OUT/lib/libdata.so'
    assert audited.build(script) == {"warning paths lib/libdata.so"}


def test_debug_information_is_no_finding(audited):
    assert audited.build("/usr/bin/gcc -g $WORK/src/main.c -o $OUT/bin/main") == set()


@pytest.mark.parametrize("shift", [5, 30, 45])
def test_a_path_is_found_across_two_pieces_of_a_large_file(tmp_path, shift):
    path = "/cache/work/a-01234567-89abcdef/live/out/share/data"
    write(tmp_path, {"kit/large": bytes(CHUNK - shift) + path.encode() + bytes(10)})
    (finding,) = audit_path(tmp_path / "kit")["findings"]
    assert f"has the path {path} compiled in" in finding["message"]


@pytest.mark.parametrize("text", ['function(f)\n  set(A "PATH")\nendfunction()', "set(A [=[PATH]=])"])
def test_a_cmake_path_that_has_no_relative_form_is_left_and_reported(audited, text):
    audited.write({"a.cmake": f'{text}\nset(B "PATH")\n'})
    found = audited.build(LIBRARY + 'sed "s,PATH,$OUT/lib," src/a.cmake >$OUT/a.cmake')
    assert found == {"repaired paths a.cmake", "warning paths a.cmake"}
    before, last = (audited.kit / "a.cmake").read_text().split("set(B")
    assert "CMAKE_CURRENT_LIST_DIR" in last and "CMAKE_CURRENT_LIST_DIR" not in before
