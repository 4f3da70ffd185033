"""No kit without proof, and the user's files are theirs."""

import json
import os
import shutil
import subprocess

import pytest

import kitbuild
from kitbuild.kit import output
from tests.support import commit, write


def test_the_last_good_kit_outlives_a_failed_check(built):
    built.patch("wrong")
    error = built.fail(6)
    assert [check["passed"] for check in error.details["checks"]] == [False]
    assert built.result == "patched\nplain\n"
    assert kitbuild.verify(built.kit)["ok"]


def test_checks_cannot_reach_the_work_directory(demo):
    demo.recipe("""
        build: [{run: 'touch secret; echo "$WORK" > "$OUT/where"'}]
        verify: [{run: 'test -e "$(cat "$OUT/where")/secret"'}]
    """)
    demo.fail(6)
    assert (demo.work / "secret").exists()


def test_a_check_may_not_change_the_kit(demo):
    demo.edit('echo "$suite"', 'echo more >> "$OUT/share/second"')
    assert "wrote into the kit (share/second)" in demo.fail(6).message


@pytest.mark.parametrize(
    ("artifacts", "cause"),
    [
        ("[{copy: nothing*}]", "matches no file"),
        ("[{copy: a/x}, {copy: b/x}]", "two artifacts would both be x"),
        ("[{copy: a/x}, {copy: b/x, to: x}]", "x is not a directory"),
        ("[{copy: a/x, rename: manifest.json}]", "cannot be named manifest.json"),
        ("[{copy: '*/x', rename: y}]", "it has 2 matches"),
        ("[{copy: dangling}]", "broken symlink"),
    ],
)
def test_bad_artifacts(demo, artifacts, cause):
    demo.recipe(f"build: [{{run: mkdir a b; touch a/x b/x; ln -s gone dangling}}]\nartifacts: {artifacts}")
    assert cause in demo.fail(1).message


def test_artifacts_keep_paths_modes_and_inner_links(demo):
    demo.recipe("""
        build:
          - run: |
              mkdir -p lib inc/deep real
              echo so > lib/libx.so.1; chmod +x lib/libx.so.1; ln -s libx.so.1 lib/libx.so
              echo far > real/far; ln -s "$WORK/real/far" lib/libfar.so; ln -s "$WORK/real" bazel-bin
              touch inc/deep/a.h inc/b.h inc/skip.h inc/c.txt "inc/说明 1.h"
        artifacts:
          - {copy: lib/*, to: lib}
          - {copy: "${WORK}/inc/**/*.h", to: "${OUT}/include", exclude: skip.h}
          - {copy: bazel-bin/far, rename: near}
          - {copy: lib/libx.so, to: alone}
          - {copy: "i*/deep/a.h", rename: one.h}
          - {copy: "i*/deep", rename: other}
    """)
    assert demo.make()["artifacts"] == [
        *("alone/libx.so", "include/b.h", "include/deep/a.h", "include/说明 1.h"),
        *("lib/libfar.so", "lib/libx.so", "lib/libx.so.1", "near", "one.h", "other/a.h"),
    ]
    links = {
        str(path.relative_to(demo.kit)): os.readlink(path)
        for path in demo.kit.rglob("*")
        if path.is_symlink()
    }
    assert links == {"lib/libx.so": "libx.so.1"}
    assert (demo.kit / "alone/libx.so").stat().st_mode & 0o777 == 0o755
    assert all(path.lstat().st_nlink == 1 for path in demo.kit.rglob("*") if not path.is_dir())


@pytest.mark.parametrize("files", [{"notes.txt": "mine"}, {"manifest.json": '{"name": "a web app"}'}])
def test_a_directory_of_the_users_is_refused_before_building(demo, tmp_path, files):
    mine = write(tmp_path / "mine", files)
    demo.fail(2, out=mine)
    assert (demo.ran(), {path.name: path.read_text() for path in mine.iterdir()}) == ([], files)


@pytest.mark.parametrize("name", ["share/second", "added", "manifest.json", "sbom.cdx.json", "SHA256SUMS"])
def test_a_modified_kit_is_never_replaced_and_never_verifies(built, name):
    with open(built.kit / name, "a") as file:
        file.write(" ")
    assert name in built.fail(2).message
    with pytest.raises(kitbuild.KitbuildError, match=name) as caught:
        kitbuild.verify(built.kit)
    assert (caught.value.exit_code, built.ran()) == (6, [])


def test_a_file_added_during_the_build_is_kept(built):
    built.edit("echo two", f"echo mine > {built.kit}/mine; echo two")
    built.fail(2)
    (built.kit / "mine").unlink()
    assert built.make()["action"] == "restore"


def test_a_default_kit_that_lost_a_file_is_restored(built):
    (built.kit / "share/second").unlink()
    built.fail(2, out=built.kit)
    assert (built.make()["action"], built.result) == ("restore", "patched\nplain\n")


def test_a_damaged_cached_kit_is_not_used(built):
    [cached] = built.cache.glob("kits/*/share/second")
    cached.write_text("patched but wrong\n")
    shutil.rmtree(built.kit)
    assert (built.make()["action"], built.result) == ("collect", "patched\nplain\n")


def test_out_may_be_the_current_directory_or_a_link(demo, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "link").symlink_to("here")
    monkeypatch.chdir(tmp_path / "here")
    for line, out in (("patched 1", "."), ("patched 2", tmp_path / "link")):
        demo.patch(line)
        demo.make(out=out)
        with open("share/second") as file:
            assert file.read() == f"{line}\nplain\n"
    assert kitbuild.verify(tmp_path / "link")["files"] == 1


def test_a_kit_is_replaced_where_directories_cannot_be_exchanged(built, monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", lambda name: None)
    built.patch("patched anew")
    built.make()
    assert (built.result, os.listdir(built.kit.parent)) == ("patched anew\nplain\n", ["demo"])


def test_an_interrupted_copy_leaves_the_old_kit(built, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(output, "_exchange", interrupt)
    built.patch("patched anew")
    with pytest.raises(KeyboardInterrupt):
        built.make()
    assert (built.result, os.listdir(built.kit.parent)) == ("patched\nplain\n", ["demo"])


def test_a_step_cannot_write_to_a_path_source_through_a_link(demo, tmp_path):
    outside = write(tmp_path / "outside", {"file": "mine\n"})
    (demo.root / "app/outward").symlink_to(outside)
    (demo.root / "app/absolute").symlink_to(demo.root / "app/text")
    demo.edit("cp first second", "cp first second; echo x | tee app/outward/file app/absolute app/text")
    demo.make()
    assert ((outside / "file").read_text(), (demo.root / "app/text").read_text()) == ("mine\n", "original\n")


def test_a_moved_kit_verifies_with_no_cache_and_no_project(built, tmp_path):
    built.make(options={"suite": "long"})
    moved = (built.root / "out/demo-suite-long").rename(tmp_path / "别处 with space")
    shutil.rmtree(built.cache)
    shutil.rmtree(built.root)
    built.ran()
    assert [check["passed"] for check in kitbuild.verify(moved)["checks"]] == [True]
    assert built.ran() == ["check"]
    assert not built.cache.exists()


def test_verify_asks_only_for_what_the_kit_needs(demo, tmp_path):
    host = write(tmp_path / "host", {"to-build": "", "to-run": "", "env.sh": "export A=1\n"})
    needs = f"[{{file: {host}/to-build}}, {{file: {host}/to-run, runtime: true}}]"
    demo.edit("sources:", f"requires: {needs}\nactivate: {host}/env.sh\nsources:")
    demo.make()
    write(host, {"to-build": None, "env.sh": None})
    assert kitbuild.verify(demo.kit)["ok"]
    write(host, {"to-run": None})
    with pytest.raises(kitbuild.KitbuildError, match="to-run") as caught:
        kitbuild.verify(demo.kit)
    assert caught.value.exit_code == 3


def test_the_records_of_a_kit(demo, tmp_path):
    from cyclonedx.schema import SchemaVersion
    from cyclonedx.validation.json import JsonStrictValidator

    head = commit(tmp_path / "upstream", {"text": "original\n"}, tag="v1")
    demo.edit(
        "{path: ../../app}", f"{{git: 'file://{tmp_path}/upstream', ref: v1}}\n  more: {{path: ../../app}}"
    )
    program = "echo 'int main(){}' | $CC -x c - -o \"$OUT/odd\\\\name\""
    demo.edit("artifacts:", f"  - run: {program}\nartifacts:")
    demo.make(waive=["arch"], refs={"app": "main"})
    manifest = demo.manifest()
    assert manifest["overrides"] == {"sources": {}, "refs": {"app": "main"}, "waived": ["arch"]}
    assert (manifest["format"], manifest["options"]) == (1, {"word": "plain", "suite": "short"})
    assert (manifest["sources"][0]["commit"], manifest["patches"][0]["name"]) == (head, "fix.patch")
    assert next(tool for tool in manifest["tools"] if tool["name"] == "cc")["version"]
    assert "libc.so.6" in [library["name"] for library in manifest["host_libraries"]]
    listed = subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=demo.kit, capture_output=True, check=True)
    assert listed.stdout.count(b": OK") == 5

    bom = (demo.kit / "sbom.cdx.json").read_text()
    validator = JsonStrictValidator(SchemaVersion.V1_6)
    assert validator.validate_str(bom) is None
    assert validator.validate_str(bom.replace("unofficial", "other")) is not None
    [patch] = json.loads(bom)["components"][0]["pedigree"]["patches"]
    assert manifest["patches"][0]["sha256"] in patch["diff"]["url"]

    statement = json.loads((demo.kit / "provenance.json").read_text())
    subjects = {each["name"]: each["digest"]["sha256"] for each in statement["subject"]}
    assert subjects == {name: each["sha256"] for name, each in manifest["files"].items()}
    assert statement["predicate"]["buildDefinition"]["resolvedDependencies"][0]["digest"] == {
        "gitCommit": head
    }


def test_no_credential_is_written_or_printed(demo, tmp_path):
    demo.recipe("""
        options: {index: none, api_token: none}
        build:
          - run: env; echo "$index $api_token"; printf '%65530s%s\\n' x "$https_proxy"; test ! -e BROKEN
        verify: [{run: 'echo "$https_proxy $index"'}]
    """)
    env = {"https_proxy": "http://me:hunter2-proxy@127.0.0.1:9", "GITHUB_TOKEN": "hunter2-token"}
    options = ["-o", "index=https://me:hunter2-url@127.0.0.1/simple", "-o", "api_token=hunter2-option"]
    demo.broken.touch()
    runs = [demo.run("build", "demo", "--json", *options, env=env, status=1)]
    demo.broken.unlink()
    runs.append(demo.run("build", "demo", "--json", *options, env=env))
    assert not any("hunter2" in run.stdout + run.stderr for run in runs)
    written = [path for root in (demo.cache, demo.root / "out") for path in root.rglob("*") if path.is_file()]
    assert any(b"https_proxy=http://me:***@" in path.read_bytes() for path in written)
    assert [path for path in written if b"hunter2" in path.read_bytes() or "hunter2" in str(path)] == []


def test_a_link_to_a_file_of_the_host_becomes_a_copy_with_a_warning(project, tmp_path):
    (tmp_path / "conf").write_text("host")
    project.recipe(f"build: [run: 'touch f; ln -s $PWD/f $OUT/own; ln -s {tmp_path}/conf $OUT/conf']")
    assert f"the kit has copies: conf ({tmp_path}/conf)\n" in project.run("build", "demo").stderr
    assert not (project.root / "out/demo/conf").is_symlink()
