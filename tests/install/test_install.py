import os
import shutil
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

import kitbuild
from kitbuild.commands.install import prefix as installs
from kitbuild.core.errors import HostError, UsageError, VerifyError
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from kitbuild.kit.kit import Kit
from tests.support import write
from tests.support.images import AWKWARD


@pytest.fixture
def prefix(tmp_path):
    return tmp_path / "opt" / AWKWARD.replace(";", "")


def install(kit, prefix, name="", waive=(), **flags):
    return installs.install(kit, prefix, Request(name, waive=waive), Reporter(), **flags)


def current(prefix):
    return Kit.open(prefix / "demo/current").manifest.options["answer"]


def test_versions_stay_and_a_rollback_goes_back_step_by_step(project, answer, prefix):
    def roll_back(status=0):
        return project.run("install", "demo", "--prefix", prefix, "--rollback", status=status)

    assert "is not installed" in roll_back(2).stderr
    versions = [install(answer(value), prefix)["version"] for value in (1, 2, 3, 3)]
    assert (current(prefix), len(set(versions))) == ("3", 3)
    roll_back()
    assert current(prefix) == "2"
    assert install(answer(4), prefix)["previous"] == versions[1]
    assert [(roll_back(), current(prefix))[1] for _ in range(2)] == ["2", "1"]
    assert "no version before" in roll_back(2).stderr
    assert versions[0] in (prefix / "modulefiles/demo/.version").read_text()
    assert all((prefix / "demo" / each).is_dir() for each in versions)
    assert kitbuild.verify(prefix / "demo/current")["checks"]


def test_a_tarball_is_installed_for_everybody_and_env_makes_it_usable(project, answer, prefix, tmp_path):
    project.run("pack", answer(7), "--as", "tar", "--to", "kit.tar.gz")
    process = project.start("install", "kit.tar.gz", "--prefix", prefix, umask=0o077)
    assert "module load demo" in process.communicate()[0]
    private = [each for each in (tmp_path / "opt").rglob("*") if not each.stat().st_mode & 0o004]
    assert [each.name for each in private] == [".kitbuild-lock"]

    lines = project.run("env", prefix / "demo/current").stdout
    write(tmp_path, {"a.c": "int answer(void); int main(void) { return answer(); }"})
    script = (
        f'set -eu; unset LD_LIBRARY_PATH\n{lines}\ncc a.c -lanswer; printf %s "$LD_LIBRARY_PATH"; ./a.out'
    )
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, f"{prefix}/demo/current/lib")


def test_a_rollback_leaves_what_was_added(answer, prefix):
    old = install(answer(1), prefix)["version"]
    write(prefix, {f"demo/{old}/lib/__pycache__/a.pyc": "", f"modulefiles/demo/{old}": "edited"})
    install(answer(2), prefix)
    installs.roll_back("demo", prefix, Reporter())
    assert (current(prefix), (prefix / f"modulefiles/demo/{old}").read_text()) == ("1", "edited")


def test_a_path_of_this_host_reaches_the_modulefile_and_env(project, prefix):
    project.recipe("""
        options: {vendor: {default: /usr, path: true}}
        env: {LD_LIBRARY_PATH: "${vendor}/lib"}
    """)
    project.run("install", project.build()["kit"], "--prefix", prefix, "-o", "vendor=/moved")
    assert '"/moved/lib"' in next(prefix.glob("modulefiles/demo/*.lua")).read_text()
    assert "=/moved/lib" in project.run("env", prefix / "demo/current", "-o", "vendor=/moved").stdout


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_env_gives_each_script_its_own_arguments(project, tmp_path, shell):
    write(tmp_path, {"set up.sh": 'SEEN="$SEEN($*)"\n'})
    script = tmp_path / "set up.sh"
    project.recipe(f"activate: [{{script: {script}, args: [$x, a b]}}, {{script: {script}}}]")
    lines = project.run("env", project.build()["kit"]).stdout
    done = subprocess.run([shell, "-c", f'{lines}echo "$SEEN $1"', shell, "mine"], capture_output=True)
    assert done.stdout == b"($x a b)() mine\n"


def test_without_tests_the_files_are_still_verified(project, answer, prefix):
    whole = answer()
    kit = Path(install(whole, prefix, tests=False)["kit"])
    assert not (kit / "tests").exists()
    subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=kit, check=True)
    done = project.run("verify", kit, "--json")
    assert "its checks cannot run" in done.stderr
    assert (done.json["checks"], len(done.json["checks_not_run"])) == ([], 2)
    assert "without its tests" in project.run("compare", whole, kit, status=2).stderr
    write(kit, {"lib/libanswer.so": "altered"})
    with pytest.raises(VerifyError, match="libanswer"):
        kitbuild.verify(kit)
    shutil.rmtree(whole / "tests")
    with pytest.raises(VerifyError, match="missing"):
        kitbuild.verify(whole)


def test_a_signature_holds_without_the_tests(fleet, prefix):
    first = fleet.host("first")
    first.build("--push")
    first.run("install", first.kit, "--prefix", prefix, "--signed", status=6)
    first.run("install", fleet.tarballs()[0], "--prefix", prefix, "--signed", "--no-tests")
    assert first.json("verify", prefix / "demo/current", "--signed")["signer"] == "builder@fleet"


def test_a_kit_whose_floor_is_not_met_is_refused(project, prefix, tmp_path):
    project.recipe("""
        build:
          - run: |
              echo 'GLIBC_2.99 { global: future; };' >map
              echo 'int future;' >m.c
              cc -shared -nostdlib m.c -Wl,--version-script=map,-soname=libm.so.6 -o libm.so
              echo 'extern int future; int main() { return future; }' | cc -xc - -L. -lm -o $OUT/main
    """)
    kit = Path(project.build()["kit"])
    with pytest.raises(HostError, match=r"main needs GLIBC_2\.99"):
        install(kit, prefix)
    assert not prefix.exists()
    install(kit, prefix, waive=["library"])


def test_a_kit_for_another_architecture_is_refused(project, prefix):
    project.recipe("build: [{run: touch $OUT/data}]")
    other = {"x86_64": "aarch64", "aarch64": "x86_64"}[os.uname().machine]
    kit = Kit.open(Path(project.build()["kit"]))
    Kit(kit.path, replace(kit.manifest, arch=other)).write_documents()
    with pytest.raises(HostError, match=f"is for {other}"):
        install(kit.path, prefix)
    install(kit.path, prefix, waive=["arch"])


@pytest.mark.parametrize("own", ["demo/notes", "modulefiles/demo/1.0"])
def test_the_users_files_are_left_alone(answer, prefix, own):
    write(prefix, {own: "mine"})
    with pytest.raises(UsageError, match="did not put there"):
        install(answer(), prefix)
    install(answer(), prefix, "other")
    assert (prefix / own).read_text() == "mine"


@pytest.mark.parametrize("step", ["copy", "tcl", "lua", "history", "default", "link"])
def test_an_interruption_leaves_the_old_version(answer, prefix, monkeypatch, step):
    install(answer(1), prefix)
    new, calls = answer(2), iter(["copy", "tcl", "lua", "history", "default", "link"])

    def stop_in_time(original):
        def call(path, target):
            if prefix in Path(target).parents and next(calls) == step:
                raise KeyboardInterrupt
            return original(path, target)

        return call

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("rename", "replace"):
            patch.setattr(Path, name, stop_in_time(getattr(Path, name)))
        install(new, prefix)
    assert (current(prefix), Kit.open(prefix / "demo/current").modifications()) == ("1", {})
    install(new, prefix)
    assert current(prefix) == "2"
    installs.roll_back("demo", prefix, Reporter())
    assert current(prefix) == "1"
