"""`kitbuild audit`."""

import subprocess
import sys

import pytest

from kitbuild.kit.manifest import describe_files
from tests.support.check_harness import make_wheel


def test_a_directory_is_reported_on_and_not_changed(project, tmp_path):
    work = tmp_path / "another-cache/work/demo-0123abcd-0123abcd/live/work"
    project.write({"folder/a.pc": f"prefix={work}\n", "main.c": "int main() {}"})
    subprocess.run(["cc", "main.c", f"-Wl,-rpath,{work}", "-o", "folder/main"], cwd=project.root, check=True)
    before = describe_files(project.root / "folder")
    findings = project.run("audit", "folder", "--json", status=6).json["findings"]
    assert [(each["file"], each["level"]) for each in findings] == [("a.pc", "warning"), ("main", "error")]
    assert describe_files(project.root / "folder") == before

    wheel = make_wheel(tmp_path, files={"demo/no_suffix": (project.root / "folder/main").read_bytes()})
    assert "demo/no_suffix has the R" in project.run("audit", wheel, status=6).stdout


def test_a_kit_has_nothing_left_to_repair(audited):
    assert audited.build('echo "prefix=$OUT" >$OUT/a.pc; $CC src/main.c -Wl,-rpath,$WORK -o $OUT/bin/main')
    assert audited.project.run("audit", audited.kit, "--json").json["findings"] == []


@pytest.mark.parametrize(("name", "status"), [("missing", 2), ("text", 2), ("page.whl", 6)])
def test_bad_input(project, name, status):
    project.write({"text": "", "page.whl": "<html>"})
    assert name in project.run("audit", name, status=status).stderr


@pytest.mark.full
@pytest.mark.parametrize("package", ["numpy", "scipy-openblas32", "tensorflow-cpu==2.15.0"])
def test_published_wheels_pass(project, package):
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", package]
    subprocess.run([*download, "--python-version=3.11"], cwd=project.root, check=True)
    report = project.run("audit", *project.root.glob("*.whl"), "--json").json
    assert report["files"] > 10 and report["floor"]["glibc"]
