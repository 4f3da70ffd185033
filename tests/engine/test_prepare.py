import os

import pytest

from tests.support import diff, write


def prepared(demo, prepare):
    demo.recipe(f"sources: {{app: {{path: ../../app}}, kdnn: {{path: ../../kdnn}}}}\nprepare: {prepare}")
    demo.make()
    files = (path for path in (demo.work / "app").rglob("*") if path.is_symlink() or path.is_file())
    return {str(path.relative_to(demo.work / "app")): path for path in files}


@pytest.fixture
def vendor(demo):
    root = write(demo.root / "kdnn", {"inc/a.hpp": "a\n", "inc/sub/b.hpp": "b\n", "sve/libk.a": "#!lib"})
    (root / "inc/alias.hpp").symlink_to("a.hpp")
    (root / "lib").mkdir()
    (root / "lib/libk.a").symlink_to("../sve/libk.a")
    (root / "short").symlink_to("sve")
    return root


@pytest.mark.parametrize("from_host", [False, True])
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("**/*.hpp", ["inc/a.hpp", "inc/alias.hpp@", "inc/sub/b.hpp"]),
        ("inc/*.hpp", ["a.hpp", "alias.hpp@"]),
        ("inc/[!a].hpp", None),
        ("inc/sub", ["sub/b.hpp"]),
        ("inc/alias.hpp", ["alias.hpp"]),
        ("lib/libk.a", ["libk.a*"]),
        ("short/libk.?", ["libk.a*"]),
        ("short", ["short/libk.a*"]),
    ],
)
def test_copy(demo, vendor, from_host, pattern, expected):
    prepare = f"[{{copy: '{vendor if from_host else 'kdnn'}/{pattern}', to: app/third}}]"
    if expected is None:
        demo.recipe(f"sources: {{kdnn: {{path: ../../kdnn}}}}\nprepare: {prepare}")
        assert "matches no file" in demo.fail(5).message
        return
    files = prepared(demo, prepare)
    marks = {
        name: "@" if path.is_symlink() else "*" * os.access(path, os.X_OK) for name, path in files.items()
    }
    assert sorted(name[6:] + mark for name, mark in marks.items() if name != "text") == expected


def test_a_copy_is_patched_and_its_original_is_not(demo, vendor):
    write(vendor, {"fix.patch": diff("a.hpp", "a\n", "fixed\n")})
    files = prepared(demo, "[{copy: kdnn/inc/*, to: app}, {patch: kdnn/fix.patch, in: app}]")
    assert (files["a.hpp"].read_text(), (demo.work / "kdnn/inc/a.hpp").read_text()) == ("fixed\n", "a\n")


def test_a_patch_may_lie_beside_the_recipe(demo, vendor):
    for line in ("first", "second"):
        demo.write({"recipes/demo/own.patch": diff("text", "original\n", f"{line}\n")})
        assert prepared(demo, "[{patch: own.patch, in: app}]")["text"].read_text() == f"{line}\n"


@pytest.mark.parametrize(
    ("entry", "code", "cause"),
    [
        ("{series: demo, in: ap}", 5, "Did you mean 'app'"),
        ("{series: demos, in: app}", 2, "Did you mean 'demo'"),
        ("{patch: app/none.patch, in: app}", 5, "'app' has no 'none.patch'"),
        ("{copy: app/text, to: app/text}", 5, "app/text is not a directory"),
        ("{copy: ../x, to: app}", 5, "must stay in the work directory"),
        ("{copy: app/text, to: ../outside}", 2, "stays in its directory"),
        ("{copy: app/text, to: /tmp}", 2, "stays in its directory"),
        ("{copy: app/text, to: app/escape}", 5, "leads out of the work directory"),
    ],
)
def test_bad_preparation_stops_before_any_step(demo, tmp_path, entry, code, cause):
    (demo.root / "app/escape").symlink_to(tmp_path / "not-there-yet")
    demo.edit("- series: demo\n    in: app", f"- {entry}")
    error = demo.fail(code)
    assert cause in f"{error.message} {error.hint}"
    assert demo.ran() == []
    assert not (tmp_path / "not-there-yet").exists()


def test_an_empty_source_is_an_empty_directory(demo):
    (demo.root / "nothing").mkdir()
    demo.recipe("sources: {app: {path: ../../nothing}}\nbuild: [{in: app, run: ls -A > $OUT/listing}]")
    demo.make()
    assert (demo.kit / "listing").read_text() == ""
