"""A check proves nothing if it ran the host's copy of a library. zlib stands for any that the host has."""

import pytest

CALLS = {"function": "zlibVersion", "library": "libz"}
CHECK = {"run": "$OUT/bin/main", "expect": "^ok"}
PROGRAM = "$CC src/user.c -o $OUT/bin/main"


@pytest.fixture
def audited(audited):
    audited.write(
        {
            "z.c": "void abort(void);\nconst char *zlibVersion(void) { BODY; }\n",
            "user.c": 'int puts(char *); char *zlibVersion(void); int main() { zlibVersion(); puts("ok"); }',
        }
    )
    return audited


def library(body, place="lib/libz.so"):
    return f"$CC -shared -fPIC -DBODY='{body}' src/z.c -Wl,-soname,libz.so.1 -o $OUT/{place}\n"


def test_a_library_that_aborts_fails_although_it_lacks_its_soname_link(audited):
    script = f"{library('abort()')}{PROGRAM} -L$OUT/lib -lz"
    assert "1 of 1 checks failed" in audited.refused(script, verify=[{**CHECK, "calls": CALLS}])


def test_calls_names_the_file_that_ran(audited):
    script = library('return "own"') + f"{PROGRAM} -L$OUT/lib -lz"
    audited.build(script, verify=[{**CHECK, "calls": {**CALLS, "from": "kit"}}])
    assert "($OUT/lib/libz.so.1)" in audited.report["checks"][0]["summary"]


def test_calls_from_the_kit_rejects_the_hosts_library(audited):
    script = f"{PROGRAM} -l:libz.so.1"
    assert "/libz.so.1" in audited.refused(script, verify=[{**CHECK, "calls": {**CALLS, "from": "kit"}}])
    audited.build(script, verify=[{**CHECK, "calls": CALLS}])


def test_a_check_that_loads_another_copy_by_its_path_is_refused(audited, tmp_path):
    other = library('return "other"', "lib/libz.so.1") + f"mv $OUT/lib/libz.so.1 {tmp_path}\n"
    check = {"run": f"python3 -c \"import ctypes; ctypes.CDLL('{tmp_path}/libz.so.1').zlibVersion()\""}
    message = audited.refused(other + library("abort()", "lib/libz.so.1"), verify=[check])
    assert f"which loaded {tmp_path}/libz.so.1 instead" in message


def test_a_rule_that_is_turned_off_is_recorded(audited):
    script = "mkdir $OUT/opt\n" + library("abort()", "opt/libz.so.1")
    verify = [{"run": "python3 -c \"import ctypes; ctypes.CDLL('libz.so.1')\""}]
    assert "[identity]" in audited.refused(script, verify=verify)
    assert audited.build(script, verify=verify, audit={"allow": ["identity"]}) == set()
    assert audited.manifest["audit"]["allowed"] == ["identity"]
    assert "turns off rules of the audit: identity" in audited.project.run("verify", audited.kit).stderr


def test_a_mistyped_rule_is_a_recipe_error(project):
    project.recipe("audit: {allow: [identiy]}")
    assert "'identity'" in project.build(status=2)["error"]["hint"]
